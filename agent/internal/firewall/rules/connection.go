package rules

import (
	"encoding/binary"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Tuple is one direction of a tracked connection. A protocol without ports has zeros.
type Tuple struct {
	Protocol            uint8
	Source, Destination netip.AddrPort
}

// FindConnection returns both directions of the connection that has a tuple as either.
func FindConnection(kernel Kernel, t Tuple) (original, reply Tuple, err error) {
	family, source, destination := IPv4, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	if t.Source.Addr().Is6() {
		family, source, destination = IPv6, nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	}
	tuple := nl.NewRtAttr(nl.CTA_TUPLE_ORIG|unix.NLA_F_NESTED, nil)
	addresses := tuple.AddRtAttr(nl.CTA_TUPLE_IP|unix.NLA_F_NESTED, nil)
	addresses.AddRtAttr(source, t.Source.Addr().AsSlice())
	addresses.AddRtAttr(destination, t.Destination.Addr().AsSlice())
	ports := tuple.AddRtAttr(nl.CTA_TUPLE_PROTO|unix.NLA_F_NESTED, nil)
	ports.AddRtAttr(nl.CTA_PROTO_NUM, []byte{t.Protocol})
	ports.AddRtAttr(nl.CTA_PROTO_SRC_PORT, binary.BigEndian.AppendUint16(nil, t.Source.Port()))
	ports.AddRtAttr(nl.CTA_PROTO_DST_PORT, binary.BigEndian.AppendUint16(nil, t.Destination.Port()))

	replies, err := collect(kernel, newQuestion(unix.NFNL_SUBSYS_CTNETLINK, nl.IPCTNL_MSG_CT_GET, forOne, family, tuple))
	if err != nil || len(replies) == 0 {
		return original, reply, err
	}
	_, attrs := replies[0].parts()
	decode := func(tuple attributes) Tuple {
		ports := tuple.get(nl.CTA_TUPLE_PROTO)
		end := func(address int, port uint16) netip.AddrPort {
			addr, _ := netip.AddrFromSlice(tuple.get(nl.CTA_TUPLE_IP).get(uint16(address)))
			return netip.AddrPortFrom(addr, uint16(ports.number(port)))
		}
		return Tuple{uint8(ports.number(nl.CTA_PROTO_NUM)), end(source, nl.CTA_PROTO_SRC_PORT), end(destination, nl.CTA_PROTO_DST_PORT)}
	}
	return decode(attrs.get(nl.CTA_TUPLE_ORIG)), decode(attrs.get(nl.CTA_TUPLE_REPLY)), nil
}
