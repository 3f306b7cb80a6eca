package kube

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	defaultAPIPort = 6443
	everyNode      = "all"
)

// reader gathers the listing of one file.
type reader struct {
	listing.Listing
	founding   object            // the file's InitConfiguration, if it has one
	shared     map[string]bool   // the host names and MACs that tell no machine apart
	hostNames  map[string]string // the name of a BareMetalHost's record, by what others call that host
	links      []link
	namespaces map[identity]string

	dir       string            // where the files are that this one names
	listed    map[string]string // the origins of an installer's hosts, by name
	byDefault string            // the origin of what the installer does unless told otherwise

	embeddedAt string // while a document inside a string is read, the origin of that string
}

func newReader(objects []object) *reader {
	r := &reader{shared: sharedMarks(objects), hostNames: map[string]string{}, namespaces: map[identity]string{}}
	if i := slices.IndexFunc(objects, func(o object) bool { return o.is("InitConfiguration", kubeadmGroup) }); i >= 0 {
		r.founding = objects[i]
	}
	return r
}

func (r *reader) origin(v yamlfile.Value) string { return cmp.Or(r.embeddedAt, v.Origin()) }

func (r *reader) remark(at yamlfile.Value, format string, args ...any) {
	r.Remarks = append(r.Remarks, r.origin(at)+": "+words.Clean(fmt.Sprintf(format, args...)))
}

func (r *reader) addHost(record *pb.NodeRecord) {
	record.OtherAddresses = slices.DeleteFunc(record.OtherAddresses, func(a string) bool { return slices.Contains(record.Addresses, a) })
	r.Hosts = append(r.Hosts, listing.Host{NodeRecord: record})
}

// addresses returns those of a value's addresses by which other hosts could reach a machine.
// What is no address gets a remark that calls it by the given words.
func (r *reader) addresses(v yamlfile.Value, what string) []string {
	var usable []string
	r.eachWord(v, what+" is not an IP address", func(word string) bool {
		addr, err := netip.ParseAddr(word)
		if prefix, prefixErr := netip.ParsePrefix(word); prefixErr == nil {
			addr, err = prefix.Addr(), nil
		}
		if addr.IsGlobalUnicast() && addr.Zone() == "" {
			usable = appendNew(usable, addr.Unmap().String())
		}
		return err == nil
	})
	return usable
}

func (r *reader) prefixes(v yamlfile.Value, what string) []netip.Prefix {
	var prefixes []netip.Prefix
	r.eachWord(v, what+" is not a prefix such as 192.0.2.0/24", func(word string) bool {
		prefix, err := netip.ParsePrefix(word)
		if err == nil {
			prefixes = append(prefixes, prefix.Masked())
		}
		return err == nil
	})
	return prefixes
}

// eachWord parses a list, or text with commas between its items as dual stacks are written.
func (r *reader) eachWord(v yamlfile.Value, fault string, parse func(string) bool) {
	for _, item := range v.Items() {
		ok := item.IsScalar() || !item.Present()
		for word := range strings.SplitSeq(item.Text(), ",") {
			if word = strings.TrimSpace(word); word != "" && !parse(word) {
				ok = false
			}
		}
		if !ok {
			r.remark(item, "%s, so it is left out", fault)
		}
	}
}

func (r *reader) addRanges(v yamlfile.Value, kind pb.ClusterRangeKind, what string) {
	for _, prefix := range r.prefixes(v, what) {
		r.ClusterRanges = append(r.ClusterRanges, &pb.ClusterRange{Cidr: prefix.String(), Kind: kind, Origin: r.origin(v)})
	}
}

// port returns zero if the value gives none.
func port(v yamlfile.Value) (uint16, error) {
	if !v.Present() {
		return 0, nil
	}
	number, err := strconv.ParseUint(v.Text(), 10, 16)
	if err != nil {
		return 0, v.Errorf("this is not a port; write a number from 1 to 65535")
	}
	return uint16(number), nil
}

func (r *reader) setAPIPort(v yamlfile.Value) error {
	number, err := port(v)
	if r.APIPort = cmp.Or(r.APIPort, number); number != 0 && number != r.APIPort {
		r.remark(v, "the API's port is %d here and %d before, and only %[2]d is checked", number, r.APIPort)
	}
	return err
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// says reports whether a value is one of the words, whatever its letter case or width, and with a full stop or without.
func says(v yamlfile.Value, choices ...string) bool {
	word := wordOf(v)
	return slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(word, choice) })
}

func wordOf(v yamlfile.Value) string {
	return strings.TrimSuffix(norm.NFKC.String(v.Text()), ".")
}

// These tools read YAML 1.1, which has more words for a boolean.
func isTrue(v yamlfile.Value) bool  { return says(v, "true", "yes", "on", "y") }
func isFalse(v yamlfile.Value) bool { return says(v, "false", "no", "off", "n") }
