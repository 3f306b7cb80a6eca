package rules

import (
	"fmt"

	"golang.org/x/sys/unix"
)

func (d *decompiler) action(name string, a attributes) bool {
	in := func(register uint16) Operand { return d.registers.optional(a.number(register)) }
	switch name {
	case "immediate":
		if register := a.number(unix.NFTA_IMMEDIATE_DREG); register == unix.NFT_REG_VERDICT {
			d.emit(d.verdict(a.get(unix.NFTA_IMMEDIATE_DATA)))
		} else {
			d.registers.store(register, Constant(a.value(unix.NFTA_IMMEDIATE_DATA)))
		}
	case "counter", "last":
	case "log":
		d.emit(logging(a.text(unix.NFTA_LOG_PREFIX)))
	case "dup", "flow_offload":
		d.emit(Remark{name})
	case "notrack":
		d.emit(NoTrack{})
	case "reject":
		d.emit(d.reject(a))
	case "nat":
		kind := SNAT
		if a.number(unix.NFTA_NAT_TYPE) == unix.NFT_NAT_DNAT {
			kind = DNAT
		}
		d.emit(NAT{kind, Family(a.number(unix.NFTA_NAT_FAMILY)), in(unix.NFTA_NAT_REG_ADDR_MIN), in(unix.NFTA_NAT_REG_PROTO_MIN)})
	case "masq":
		d.emit(NAT{Kind: Masquerade})
	case "redir":
		d.emit(NAT{Kind: Redirect, Port: in(unix.NFTA_REDIR_REG_PROTO_MIN)})
	case "tproxy": // It does nothing unless a transparent socket is there to take the packet.
		d.emit(Undecidable{}, NAT{TProxy, Family(a.number(nftaTProxyFamily)), in(nftaTProxyRegAddr), in(nftaTProxyRegPort)})
	case "queue", "synproxy", "fwd":
		d.emit(Handoff{name})
	case "target":
		d.emit(d.xt(a).target())
	default:
		return false
	}
	return true
}

func logging(prefix string) Remark {
	if prefix == "" {
		return Remark{"log"}
	}
	return Remark{`log prefix "` + prefix + `"`}
}

func (d *decompiler) reject(a attributes) Reject {
	code := a.number(unix.NFTA_REJECT_ICMP_CODE)
	switch a.number(unix.NFTA_REJECT_TYPE) {
	case unix.NFT_REJECT_TCP_RST:
		return rejectWithReset
	case unix.NFT_REJECT_ICMPX_UNREACH:
		return rejectWithICMP(Inet, code)
	default:
		return rejectWithICMP(d.version(), code)
	}
}

// version returns the IP version to which the table, or the rule so far, is confined.
func (d *decompiler) version() Family {
	for _, statement := range d.rule.Statements {
		if version := VersionRequiredBy(statement); version != 0 {
			return version
		}
	}
	return d.table.Family
}

// VersionRequiredBy returns the IP version that a statement tests for, or zero.
func VersionRequiredBy(statement Statement) Family {
	c, ok := statement.(Compare)
	if !ok || c.Relation != Equal {
		return 0
	}
	switch c.Operand {
	case Meta(unix.NFT_META_NFPROTO):
		return map[string]Family{string(rune(IPv4)): IPv4, string(rune(IPv6)): IPv6}[string(c.Value)]
	case Meta(unix.NFT_META_PROTOCOL):
		return map[string]Family{"\x08\x00": IPv4, "\x86\xdd": IPv6, "\x08\x06": ARP}[string(c.Value)]
	default:
		return 0
	}
}

var rejectWithReset = Reject{"tcp reset"}

// unreachables are nft's names for the codes of "destination unreachable".
var unreachables = map[Family]struct {
	protocol string
	codes    map[uint32]string
}{
	IPv4: {"icmp", map[uint32]string{
		0: "net-unreachable", 1: "host-unreachable", 2: "prot-unreachable", 3: "port-unreachable",
		9: "net-prohibited", 10: "host-prohibited", 13: "admin-prohibited",
	}},
	IPv6: {"icmpv6", map[uint32]string{
		0: "no-route", 1: "admin-prohibited", 3: "addr-unreachable", 4: "port-unreachable", 5: "policy-fail", 6: "reject-route",
	}},
	Inet: {"icmpx", map[uint32]string{0: "no-route", 1: "port-unreachable", 2: "host-unreachable", 3: "admin-prohibited"}},
}

func rejectWithICMP(family Family, code uint32) Reject {
	switch names := unreachables[family]; names.codes[code] {
	case "port-unreachable": // The default.
		return Reject{}
	case "":
		return Reject{fmt.Sprint("icmp ", code)}
	default:
		return Reject{names.protocol + " " + names.codes[code]}
	}
}
