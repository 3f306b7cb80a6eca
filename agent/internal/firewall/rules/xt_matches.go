package rules

import (
	"encoding/binary"
	"fmt"
	"math"

	"golang.org/x/sys/unix"
)

var matches = map[xtKind]func(xt) []Statement{
	{"tcp", 0}:       xt.tcp,
	{"udp", 0}:       func(x xt) []Statement { return x.ports(x.u8(8)) },
	{"multiport", 1}: xt.multiport,
	{"icmp", 0}:      xt.icmp,
	{"icmp6", 0}:     xt.icmp,
	{"iprange", 1}:   xt.ipRange,
	{"length", 0}:    xt.length,
	{"pkttype", 0}:   xt.packetType,
	{"addrtype", 1}:  xt.addressType,
	{"rpfilter", 0}:  xt.reversePath,
	{"mark", 1}:      func(x xt) []Statement { return x.mark(Mark) },
	{"connmark", 1}:  func(x xt) []Statement { return x.mark(ConnectionMark) },
	{"state", 0}:     func(x xt) []Statement { return []Statement{anyBit(connectionState, x.u32(0), false)} },
	{"conntrack", 3}: xt.conntrack,
	{"limit", 0}:     xt.limit,
	{"hashlimit", 2}: xt.hashLimit,
	{"hashlimit", 3}: xt.hashLimit,
	{"connlimit", 1}: xt.connLimit,
	{"recent", 0}:    xt.recent,
	{"recent", 1}:    xt.recent,
	{"set", 1}:       xt.ipSet,
	{"set", 2}:       xt.ipSet,
	{"set", 3}:       xt.ipSet,
	{"set", 4}:       xt.ipSet,
	{"hl", 0}:        xt.hopLimit,
	{"rt", 0}:        needsExtension(unix.IPPROTO_ROUTING),
	{"frag", 0}:      needsExtension(unix.IPPROTO_FRAGMENT),
	{"hbh", 0}:       needsExtension(unix.IPPROTO_HOPOPTS),
	{"dst", 0}:       needsExtension(unix.IPPROTO_DSTOPTS),
}

func (x xt) addToRule() {
	if x.name == "comment" {
		x.rule.Comment = cString(x.info)
	} else {
		x.rule.Statements = append(x.rule.Statements, x.match()...)
	}
}

func (x xt) match() []Statement {
	if translate, ok := matches[xtKind{x.name, x.revision}]; ok {
		return translate(x)
	}
	return []Statement{x.undecidable()}
}

func (x xt) undecidable() Undecidable { return Undecidable{`xt match "` + x.name + `"`} }

// ports reads the two ranges with which struct xt_tcp and struct xt_udp begin.
func (x xt) ports(invert uint8) (conditions []Statement) {
	for i, field := range []Payload{SourcePort, DestinationPort} {
		at, inverted := 4*i, invert&(1<<i) != 0
		if inverted || x.u16(at) != 0 || x.u16(at+2) != math.MaxUint16 {
			conditions = append(conditions, Range{field, x.port(at), x.port(at + 2), inverted})
		}
	}
	return conditions
}

// tcp reads struct xt_tcp.
func (x xt) tcp() []Statement {
	const invertFlags = 0x04
	option, mask, flags, invert := x.u8(8), x.u8(9), x.u8(10), x.u8(11)
	conditions := x.ports(invert)
	if inverted := invert&invertFlags != 0; mask != 0 || inverted {
		conditions = append(conditions, equals(masked(Payload{Transport, 13, 1}, []byte{mask}), []byte{flags}, inverted))
	}
	if option != 0 {
		conditions = append(conditions, Undecidable{fmt.Sprint("tcp option ", option)})
	}
	return conditions
}

// multiport reads struct xt_multiport_v1.
func (x xt) multiport() []Statement {
	const portsAt, opensRangeAt, invertAt, most = 2, 32, 47, 15
	const source, destination = 0, 1
	ports := &Set{KeySize: 2}
	for i := 0; i < min(most, int(x.u8(1))); i++ {
		from := x.port(portsAt + 2*i)
		if x.u8(opensRangeAt+i) != 0 {
			i++
		}
		ports.Elements = append(ports.Elements, Element{From: from, To: x.port(portsAt + 2*i)})
	}
	switch inverted := x.u8(invertAt) != 0; x.u8(0) {
	case source:
		return []Statement{Lookup{SourcePort, ports, inverted}}
	case destination:
		return []Statement{Lookup{DestinationPort, ports, inverted}}
	default:
		return []Statement{AnyOf{[]Statement{Lookup{SourcePort, ports, false}, Lookup{DestinationPort, ports, false}}, inverted}}
	}
}

// icmp reads struct ipt_icmp and struct ip6t_icmp.
func (x xt) icmp() []Statement {
	const anyType = 0xff
	switch kind, firstCode, lastCode, inverted := x.u8(0), x.u8(1), x.u8(2), x.u8(3) != 0; {
	case kind == anyType && x.version == IPv4:
		return []Statement{Range{ICMPType, []byte{0}, []byte{math.MaxUint8}, inverted}}
	case firstCode == 0 && lastCode == math.MaxUint8:
		return []Statement{equals(ICMPType, []byte{kind}, inverted)}
	default:
		return []Statement{Range{Payload{Transport, 0, 2}, []byte{kind, firstCode}, []byte{kind, lastCode}, inverted}}
	}
}

// ipRange reads struct xt_iprange_mtinfo.
func (x xt) ipRange() (conditions []Statement) {
	source, destination := Addresses(x.version)
	for i, field := range []Payload{source, destination} {
		if flags := x.u8(64) >> i; flags&0x01 != 0 {
			conditions = append(conditions, Range{field, x.address(32 * i), x.address(32*i + 16), flags&0x10 != 0})
		}
	}
	return conditions
}

// length reads struct xt_length_info.
func (x xt) length() []Statement {
	bound := func(at int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(x.u16(at))) }
	return []Statement{Range{Swapped{Meta(unix.NFT_META_LEN)}, bound(0), bound(2), x.u8(4) != 0}}
}

// hopLimit reads struct ip6t_hl_info.
func (x xt) hopLimit() []Statement {
	relations := []Relation{Equal, NotEqual, Less, Greater}
	return []Statement{Compare{Payload{Network, 7, 1}, relations[int(x.u8(0))%len(relations)], x.bytes(1, 1)}}
}

// packetType reads struct xt_pkttype_info.
func (x xt) packetType() []Statement {
	return []Statement{equals(Meta(unix.NFT_META_PKTTYPE), []byte{uint8(x.u32(0))}, x.u32(4) != 0)}
}

// addressType reads struct xt_addrtype_info_v1, which has a bit for each RTN_*.
func (x xt) addressType() (conditions []Statement) {
	const limitIn, limitOut = 0x04, 0x08
	flags := x.u32(4)
	for i, address := range []uint32{unix.NFTA_FIB_F_SADDR, unix.NFTA_FIB_F_DADDR} {
		lookup := FIB{address, unix.NFT_FIB_RESULT_ADDRTYPE}
		if flags&limitIn != 0 {
			lookup.Flags |= unix.NFTA_FIB_F_IIF
		} else if flags&limitOut != 0 {
			lookup.Flags |= unix.NFTA_FIB_F_OIF
		}
		types, wanted := &Set{KeySize: 4}, x.u16(2*i)
		if x.version == IPv6 {
			wanted = ipv6AddressTypes(wanted)
		}
		for kind := range uint32(16) {
			if wanted&(1<<kind) != 0 {
				types.Elements = append(types.Elements, Element{From: hostOrder(kind), To: hostOrder(kind)})
			}
		}
		if len(types.Elements) > 0 {
			conditions = append(conditions, Lookup{lookup, types, flags&(1<<i) != 0})
		}
	}
	return conditions
}

// ipv6AddressTypes returns the route types that a list of addrtype comes to in IPv6. There the
// kernel takes the types that an address shows by its form as further conditions, not as
// alternatives, and a local address is unicast too.
func ipv6AddressTypes(types uint16) uint16 {
	const otherForms = 1<<unix.RTN_UNSPEC | 1<<unix.RTN_MULTICAST
	const byRoute = 1<<unix.RTN_LOCAL | 1<<unix.RTN_ANYCAST | 1<<unix.RTN_UNREACHABLE
	switch {
	case types&otherForms != 0:
		return types & otherForms
	case types == 1<<unix.RTN_UNICAST:
		return types | 1<<unix.RTN_LOCAL
	default:
		return types & byRoute
	}
}

// reversePath reads struct xt_rpfilter_info.
func (x xt) reversePath() []Statement {
	const loose, invert = 0x01, 0x08
	lookup := FIB{unix.NFTA_FIB_F_SADDR | unix.NFTA_FIB_F_PRESENT, unix.NFT_FIB_RESULT_OIF}
	if x.u8(0)&loose == 0 {
		lookup.Flags |= unix.NFTA_FIB_F_IIF
	}
	if x.u8(0)&invert != 0 {
		return []Statement{Compare{lookup, Equal, []byte{0}}}
	}
	return []Statement{Compare{lookup, Equal, []byte{1}}}
}

// mark reads struct xt_mark_mtinfo1 and struct xt_connmark_mtinfo1.
func (x xt) mark(mark Operand) []Statement {
	return []Statement{equals(masked(mark, x.bytes(4, 4)), x.bytes(0, 4), x.u8(8) != 0)}
}

// limit reads struct xt_rateinfo.
func (x xt) limit() []Statement {
	return []Statement{rateLimit(false, rateOf(uint64(x.u32(0)), 10_000), uint64(x.u32(4)))}
}

// needsExtension translates a match that fails, even if inverted, where its IPv6 header is missing.
func needsExtension(protocol uint8) func(xt) []Statement {
	return func(x xt) []Statement {
		return []Statement{Compare{Extension{protocol, 1, true}, Equal, []byte{1}}, x.undecidable()}
	}
}
