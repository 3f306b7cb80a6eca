package listing

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// MostHosts bounds the hosts of all inventories together.
const MostHosts = 10_000

// ErrTooManyHosts is for a listing that exceeds MostHosts.
var ErrTooManyHosts = fmt.Errorf("there are more hosts than the limit of %d; list only the cluster's nodes", MostHosts)

// Remark adds a remark.
func (l *Listing) Remark(origin, format string, args ...any) {
	l.Remarks = append(l.Remarks, origin+": "+fmt.Sprintf(format, args...))
}

// DropRepeats keeps the first of the remarks, and of the facts, that say the same. Looking for each
// as it is added would take time by the square of the hosts.
func (l *Listing) DropRepeats() {
	l.Remarks = AddBy(nil, l.Remarks, strings.ToLower)
	l.Facts = AddBy(nil, l.Facts, func(f *pb.Fact) string { return f.GetSubject() + "\n" + f.GetValue() })
}

// AddBy appends the items whose key the list lacks.
func AddBy[T any](list, items []T, key func(T) string) []T {
	have := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(list, items), func(item T) bool {
		k := key(item)
		repeated := have[k]
		have[k] = true
		return repeated
	})
}

// Add appends the items that are not empty and that a list lacks in any letter case.
func Add(list []string, items ...string) []string {
	for _, item := range items {
		if item != "" && !slices.ContainsFunc(list, func(have string) bool { return strings.EqualFold(have, item) }) {
			list = append(list, item)
		}
	}
	return list
}

var hostName = regexp.MustCompile(`^[\pL\pN_]([\pL\pN_.-]*[\pL\pN_])?$`)

// IsName reports whether text can name a host. A mistyped IPv4 address cannot.
func IsName(text string) bool {
	return len(text) <= 253 && hostName.MatchString(text) && strings.Trim(text, "0123456789.") != ""
}

// ParseAddress reads an address, with or without a prefix length.
func ParseAddress(text string) (netip.Addr, bool) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Addr().Unmap(), true
	}
	address, err := netip.ParseAddr(text)
	return address.Unmap().WithZone(""), err == nil
}

// ParsePort reads a port number.
func ParsePort(text string) (uint16, bool) {
	number, err := strconv.ParseUint(text, 10, 16)
	return uint16(number), err == nil && number != 0
}

// IsLocal reports whether a name or address means whichever machine uses it.
func IsLocal(text string) bool {
	address, _ := ParseAddress(text)
	label, _, _ := strings.Cut(strings.ToLower(text), ".")
	return address.IsLoopback() || address.IsUnspecified() || label == "localhost"
}

// AlsoKnownAs adds a name or an address by which the host may be recognised.
func (h Host) AlsoKnownAs(text string) {
	switch address, ok := ParseAddress(text); {
	case IsLocal(text):
	case ok && !slices.Contains(h.Addresses, address.String()):
		h.OtherAddresses = Add(h.OtherAddresses, address.String())
	case IsName(text) && !strings.EqualFold(text, h.Name):
		h.Aliases = Add(h.Aliases, text)
	}
}

// DropSharedHints removes the aliases and other addresses that several hosts have, such as the one
// through which a hypervisor forwards SSH. They would recognise the wrong host.
func DropSharedHints(hosts []Host) {
	holders, several := map[string]string{}, map[string]bool{}
	for _, host := range hosts {
		for _, text := range slices.Concat([]string{host.Name}, host.Aliases, host.Addresses, host.OtherAddresses) {
			key := strings.ToLower(text)
			if holder, held := holders[key]; held && !strings.EqualFold(holder, host.Name) {
				several[key] = true
			}
			holders[key] = host.Name
		}
	}
	for _, host := range hosts {
		shared := func(text string) bool { return several[strings.ToLower(text)] && text != host.Name }
		host.Aliases = slices.DeleteFunc(host.Aliases, shared)
		host.OtherAddresses = slices.DeleteFunc(host.OtherAddresses, shared)
	}
}

// CheckDistinct refuses hosts that are listed as different machines but share a declared address or a MAC.
func CheckDistinct(hosts []Host) error {
	owners := map[string]Host{}
	for _, host := range hosts {
		owned := slices.Clone(host.Addresses)
		for _, nic := range host.Nics {
			owned = Add(owned, nic.Mac)
		}
		for _, address := range owned {
			if owner, taken := owners[address]; taken && !strings.EqualFold(owner.Name, host.Name) {
				return fmt.Errorf("%s: %s has the address %s, and so has %s (%s); correct one of them, or list the machine under one name",
					host.Origin, host.Name, address, owner.Name, owner.Origin)
			}
			owners[address] = host
		}
	}
	return nil
}

// PassOver remarks on hosts that are no nodes.
func (l *Listing) PassOver(hosts []Host, being string) {
	if len(hosts) == 0 {
		return
	}
	names := make([]string, len(hosts))
	for i, host := range hosts {
		names[i] = host.Name
	}
	l.Remark(hosts[0].Origin, "passed over %s, as %s and no node of the cluster", words.List(names), being)
}
