package rules

import (
	"cmp"
	"encoding/binary"
	"math"
	"net"
	"slices"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// IPSet is a set of the ipset program. With neither Set nor Members, only its name is known.
type IPSet struct {
	Name    string
	Set     *Set
	Members []*IPSet // Of a list of sets. It is not nil for an empty one.

	version    Family
	dimensions []string // "ip", "net", "port" or "iface", as in its type.
}

// decodeIPSet reads the kernel's list of one set. member reads a set that this one names.
func decodeIPSet(messages []Message, member func(name string) *IPSet) *IPSet {
	if len(messages) == 0 {
		return nil
	}
	var elements []attributes
	for _, message := range messages {
		_, attrs := message.parts()
		for _, element := range attrs.get(nl.IPSET_ATTR_ADT).all() {
			elements = append(elements, element)
		}
	}
	_, attrs := messages[0].parts()
	method, kinds, _ := strings.Cut(attrs.text(nl.IPSET_ATTR_TYPENAME), ":")
	s := &IPSet{Name: attrs.text(nl.IPSET_ATTR_SETNAME), version: Family(attrs.number(nl.IPSET_ATTR_FAMILY)), dimensions: strings.Split(kinds, ",")}
	options := attrs.get(nl.IPSET_ATTR_DATA)
	isUnknown := func(kind string) bool { return !slices.Contains([]string{"ip", "net", "port", "iface"}, kind) }
	switch {
	case method == "list":
		s.Members = []*IPSet{}
		for _, element := range elements {
			s.Members = append(s.Members, member(element.text(nl.IPSET_ATTR_NAME)))
		}
	case !slices.ContainsFunc(s.dimensions, isUnknown) && !options.has(ipsetAttrBitmask):
		s.fill(elements, options)
	}
	return s
}

// key returns what a rule looks up, given a bit for each dimension that takes the source's side.
func (s *IPSet) key(sources uint8) Operand {
	var key Concat
	for i, kind := range s.dimensions {
		source, destination := Addresses(s.version)
		sides := []Operand{destination, source}
		switch kind {
		case "port":
			key, sides = append(key, Meta(unix.NFT_META_L4PROTO)), []Operand{DestinationPort, SourcePort}
		case "iface":
			sides = []Operand{Meta(unix.NFT_META_OIFNAME), Meta(unix.NFT_META_IIFNAME)}
		}
		key = append(key, sides[sources>>i&1])
	}
	if len(key) == 1 {
		return key[0]
	}
	return key
}

func (s *IPSet) fill(elements []attributes, options attributes) {
	s.Set = &Set{Name: s.Name, KeySize: s.key(0).Size(), OfIPSet: true}
	for _, attrs := range elements {
		protocols := []uint8{uint8(attrs.number(nl.IPSET_ATTR_PROTO))}
		if slices.Equal(s.dimensions, []string{"port"}) { // A bitmap of ports has them in both.
			protocols = []uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP}
		}
		for _, protocol := range protocols {
			s.Set.Elements = append(s.Set.Elements, s.element(attrs, options, protocol))
		}
	}
	// The kernel tries the longest prefix first. Of two nested ones, it starts later or ends sooner.
	if slices.ContainsFunc(s.Set.Elements, func(e Element) bool { return e.Excepted }) {
		s.Set.sort(func(a, b *Element) int { return cmp.Or(slices.Compare(b.From, a.From), slices.Compare(a.To, b.To)) })
	}
}

func (s *IPSet) element(attrs, options attributes, protocol uint8) Element {
	flags := attrs.number(nl.IPSET_ATTR_CADT_FLAGS)
	element := Element{Excepted: flags&nl.IPSET_FLAG_NOMATCH != 0}
	add := func(from, to []byte) {
		element.From = append(element.From, resized(from, Padded(len(from)))...)
		element.To = append(element.To, resized(to, Padded(len(from)))...)
	}
	address, length := uint16(nl.IPSET_ATTR_IP), uint16(nl.IPSET_ATTR_CIDR)
	for _, kind := range s.dimensions {
		switch kind {
		case "port":
			first := uint16(attrs.number(nl.IPSET_ATTR_PORT))
			last := first
			if !slices.Contains([]uint8{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP, unix.IPPROTO_UDPLITE}, protocol) {
				// ICMP has its type here, and other protocols nothing.
				element.Conditional, first, last = protocol == unix.IPPROTO_ICMP || protocol == unix.IPPROTO_ICMPV6, 0, math.MaxUint16
			}
			add([]byte{protocol}, []byte{protocol})
			add(binary.BigEndian.AppendUint16(nil, first), binary.BigEndian.AppendUint16(nil, last))
		case "iface":
			name := attrs.text(nl.IPSET_ATTR_IFACE)
			last := name
			const physical, wildcard = 1 << 1, 1 << 7 // A bridge's port, and the start of a name.
			if flags&physical != 0 {
				element.Conditional, name, last = true, "", ""
			}
			if flags&(physical|wildcard) != 0 {
				last += strings.Repeat("\xff", unix.IFNAMSIZ)
			}
			add(resized([]byte(name), unix.IFNAMSIZ), resized([]byte(last), unix.IFNAMSIZ))
		default:
			field, _ := Addresses(s.version)
			bits := 8 * field.Length
			if attrs.has(length) {
				bits = min(bits, int(attrs.number(length)))
			} else if options.has(nl.IPSET_ATTR_NETMASK) && address == nl.IPSET_ATTR_IP {
				bits = min(bits, int(options.number(nl.IPSET_ATTR_NETMASK)))
			}
			const ipv4, ipv6 = 1, 2 // IPSET_ATTR_IPADDR_*
			first := resized(slices.Concat(attrs.get(address).get(ipv4), attrs.get(address).get(ipv6)), field.Length)
			last := slices.Clone(first)
			for i, mask := range net.CIDRMask(bits, 8*field.Length) {
				last[i] |= ^mask
			}
			add(first, last)
			address, length = nl.IPSET_ATTR_IP2, nl.IPSET_ATTR_CIDR2
		}
	}
	return element
}

// ipSet reads struct xt_set_info_match_v1, v3 and v4.
func (x xt) ipSet() []Statement {
	const invert, returnsExceptions = 0x01, 0x80
	dimensions, flags := int(x.u8(2)), x.u8(3)
	set := x.sets(x.u16(0))
	if set == nil {
		return []Statement{x.undecidable()}
	}
	comparesCounters := x.revision == 3 && x.u8(8)|x.u8(24) != 0 || x.revision == 4 && x.u8(16)|x.u8(32) != 0
	if comparesCounters || flags&returnsExceptions != 0 {
		set = &IPSet{Name: set.Name}
	}
	return []Statement{set.condition(x.version, dimensions, flags>>1, flags&invert != 0)}
}

func (s *IPSet) condition(version Family, dimensions int, sources uint8, inverted bool) Statement {
	switch {
	case s.Members != nil:
		either := AnyOf{Inverted: inverted}
		for _, member := range s.Members {
			if member != nil {
				either.Conditions = append(either.Conditions, member.condition(version, dimensions, sources, false))
			}
		}
		return either
	case s.Set == nil:
		return Undecidable{`xt match "set" @` + s.Name}
	case dimensions < len(s.dimensions), s.version != version && s.version != unix.NFPROTO_UNSPEC:
		return AnyOf{Inverted: inverted} // The kernel finds nothing in it.
	default:
		return Lookup{s.key(sources), s.Set, inverted}
	}
}
