package syntax

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// field is what an operand is called, and how its values are written.
type field struct {
	name string
	format
}

var metaFields = map[rules.Meta]field{
	unix.NFT_META_LEN:      {"meta length", hostOrder(decimal)},
	unix.NFT_META_PROTOCOL: {"meta protocol", etherType},
	unix.NFT_META_PRIORITY: {"meta priority", hostOrder(hexadecimal)},
	unix.NFT_META_MARK:     {"meta mark", hostOrder(hexadecimal)},
	unix.NFT_META_IIF:      {"iif", hostOrder(decimal)},
	unix.NFT_META_OIF:      {"oif", hostOrder(decimal)},
	unix.NFT_META_IIFNAME:  {"iifname", deviceName},
	unix.NFT_META_OIFNAME:  {"oifname", deviceName},
	unix.NFT_META_IIFTYPE:  {"meta iiftype", linkType},
	unix.NFT_META_OIFTYPE:  {"meta oiftype", linkType},
	unix.NFT_META_SKUID:    {"meta skuid", hostOrder(decimal)},
	unix.NFT_META_SKGID:    {"meta skgid", hostOrder(decimal)},
	unix.NFT_META_NFPROTO:  {"meta nfproto", ipVersion},
	unix.NFT_META_L4PROTO:  {"meta l4proto", protocol},
	unix.NFT_META_PKTTYPE:  {"meta pkttype", packetType},
	unix.NFT_META_CPU:      {"meta cpu", hostOrder(decimal)},
	unix.NFT_META_IIFGROUP: {"iifgroup", hostOrder(decimal)},
	unix.NFT_META_OIFGROUP: {"oifgroup", hostOrder(decimal)},
	unix.NFT_META_CGROUP:   {"meta cgroup", hostOrder(decimal)},
	unix.NFT_META_PRANDOM:  {"meta random", hostOrder(decimal)},
}

var connectionFields = map[uint32]field{
	unix.NFT_CT_STATE:      {"state", ctState},
	unix.NFT_CT_DIRECTION:  {"direction", listed("original", "reply")},
	unix.NFT_CT_STATUS:     {"status", ctStatus},
	unix.NFT_CT_MARK:       {"mark", hostOrder(hexadecimal)},
	unix.NFT_CT_HELPER:     {"helper", deviceName},
	unix.NFT_CT_L3PROTOCOL: {"l3proto", ipVersion},
	unix.NFT_CT_PROTOCOL:   {"protocol", protocol},
	unix.NFT_CT_LABELS:     {"label", hexadecimal},
	unix.NFT_CT_ZONE:       {"zone", hostOrder(decimal)},
}

// tupleFields are the parts of a connection that each direction has for itself.
var tupleFields = map[uint32]field{
	unix.NFT_CT_SRC_IP:    {"ip saddr", address},
	unix.NFT_CT_DST_IP:    {"ip daddr", address},
	unix.NFT_CT_SRC_IP6:   {"ip6 saddr", address},
	unix.NFT_CT_DST_IP6:   {"ip6 daddr", address},
	unix.NFT_CT_PROTO_SRC: {"proto-src", decimal},
	unix.NFT_CT_PROTO_DST: {"proto-dst", decimal},
}

var extensionName = named(map[uint64]string{
	unix.IPPROTO_HOPOPTS: "hbh", unix.IPPROTO_ROUTING: "rt", unix.IPPROTO_FRAGMENT: "frag", unix.IPPROTO_DSTOPTS: "dst",
})

func (p *printer) field(operand rules.Operand) field {
	switch o := operand.(type) {
	case rules.Payload:
		return p.payload(o)
	case rules.Meta:
		if known, ok := metaFields[o]; ok {
			return known
		}
		return field{fmt.Sprint("meta ", uint32(o)), hexadecimal}
	case rules.Conntrack:
		return conntrack(o)
	case rules.FIB:
		return fib(o)
	case rules.Extension:
		if o.Presence {
			return field{"exthdr " + extensionName.write([]byte{o.Protocol}), presence}
		}
		return field{"exthdr " + extensionName.write([]byte{o.Protocol}), decimal}
	case rules.Masked:
		return p.masked(o)
	case rules.Xor:
		left := p.field(o.Left)
		return field{left.name + " ^ " + p.field(o.Right).name, left.format}
	case rules.Swapped:
		inner := p.field(o.Operand)
		return field{inner.name, hostOrder(inner.format)}
	case rules.Concat:
		var names []string
		for _, part := range o {
			names = append(names, p.field(part).name)
		}
		return field{strings.Join(names, " . "), hexadecimal}
	case rules.Opaque:
		return field{o.Text, decimal}
	default:
		return field{p.value(operand, hexadecimal), hexadecimal}
	}
}

func (p *printer) masked(m rules.Masked) field {
	f := p.field(m.Operand)
	cleared := slices.Clone(m.Mask)
	for i := range cleared {
		cleared[i] = ^cleared[i]
	}
	if !isZero(m.Xor) && slices.Equal(cleared, m.Xor) { // Clearing bits and then flipping them sets them.
		f.name += " | " + f.write(m.Xor)
		return f
	}
	if !isZero(cleared) {
		f.name += " & " + f.write(m.Mask)
	}
	if !isZero(m.Xor) {
		f.name += " ^ " + f.write(m.Xor)
	}
	return f
}

func conntrack(c rules.Conntrack) field {
	if known, ok := connectionFields[c.Key]; ok {
		return field{"ct " + known.name, known.format}
	}
	known, ok := tupleFields[c.Key]
	switch {
	case !ok:
		return field{fmt.Sprint("ct ", c.Key), hexadecimal}
	case c.Reply:
		return field{"ct reply " + known.name, known.format}
	default:
		return field{"ct original " + known.name, known.format}
	}
}

func fib(lookup rules.FIB) field {
	var keys []string
	for bit, key := range []string{"saddr", "daddr", "mark", "iif", "oif"} {
		if lookup.Has(1 << bit) {
			keys = append(keys, key)
		}
	}
	result := field{"oif", hostOrder(decimal)}
	switch lookup.Result {
	case unix.NFT_FIB_RESULT_ADDRTYPE:
		result = field{"type", addressType}
	case unix.NFT_FIB_RESULT_OIFNAME:
		result = field{"oifname", deviceName}
	}
	if lookup.Has(unix.NFTA_FIB_F_PRESENT) {
		result.format = presence
	}
	return field{"fib " + strings.Join(keys, " . ") + " " + result.name, result.format}
}
