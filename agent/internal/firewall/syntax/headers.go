package syntax

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// headerField is a field and its place in a packet.
type headerField struct {
	field
	at rules.Payload
}

func at(header rules.Header, offset, length int, name string, f format) headerField {
	return headerField{field{name, f}, rules.Payload{Header: header, Offset: offset, Length: length}}
}

func ports(protocol string) []headerField {
	return []headerField{at(rules.Transport, 0, 2, protocol+" sport", decimal), at(rules.Transport, 2, 2, protocol+" dport", decimal)}
}

var (
	ipProtocol = rules.Payload{Header: rules.Network, Offset: 9, Length: 1}

	ethernetLayout = []headerField{
		at(rules.Link, 0, 6, "ether daddr", mac),
		at(rules.Link, 6, 6, "ether saddr", mac),
		at(rules.Link, 12, 2, "ether type", etherType),
	}
	networkLayouts = map[rules.Family][]headerField{
		rules.IPv4: {
			at(rules.Network, 2, 2, "ip length", decimal),
			at(rules.Network, 4, 2, "ip id", decimal),
			at(rules.Network, 6, 2, "ip frag-off", hexadecimal),
			at(rules.Network, 8, 1, "ip ttl", decimal),
			at(rules.Network, 9, 1, "ip protocol", protocol),
			at(rules.Network, 12, 4, "ip saddr", address),
			at(rules.Network, 16, 4, "ip daddr", address),
		},
		rules.ARP: {
			at(rules.Network, 0, 2, "arp htype", decimal),
			at(rules.Network, 2, 2, "arp ptype", etherType),
			at(rules.Network, 4, 1, "arp hlen", decimal),
			at(rules.Network, 5, 1, "arp plen", decimal),
			at(rules.Network, 6, 2, "arp operation", listed("0", "request", "reply")),
			at(rules.Network, 8, 6, "arp saddr ether", mac),
			at(rules.Network, 14, 4, "arp saddr ip", address),
			at(rules.Network, 18, 6, "arp daddr ether", mac),
			at(rules.Network, 24, 4, "arp daddr ip", address),
		},
		rules.IPv6: {
			at(rules.Network, 4, 2, "ip6 length", decimal),
			at(rules.Network, 6, 1, "ip6 nexthdr", protocol),
			at(rules.Network, 7, 1, "ip6 hoplimit", decimal),
			at(rules.Network, 8, 16, "ip6 saddr", address),
			at(rules.Network, 24, 16, "ip6 daddr", address),
		},
	}
	transportLayouts = map[uint8][]headerField{
		0:                 ports("th"),
		unix.IPPROTO_SCTP: ports("sctp"),
		unix.IPPROTO_TCP: append(ports("tcp"), at(rules.Transport, 13, 1, "tcp flags", tcpFlags),
			at(rules.Transport, 14, 2, "tcp window", decimal)),
		unix.IPPROTO_UDP:    append(ports("udp"), at(rules.Transport, 4, 2, "udp length", decimal)),
		unix.IPPROTO_ICMP:   {at(rules.Transport, 0, 1, "icmp type", icmpType), at(rules.Transport, 1, 1, "icmp code", decimal)},
		unix.IPPROTO_ICMPV6: {at(rules.Transport, 0, 1, "icmpv6 type", icmpv6Type), at(rules.Transport, 1, 1, "icmpv6 code", decimal)},
	}
)

func (p *printer) layout(header rules.Header) []headerField {
	switch header {
	case rules.Link:
		return ethernetLayout
	case rules.Network:
		return networkLayouts[p.version]
	case rules.Transport:
		return transportLayouts[p.protocol]
	default:
		return nil
	}
}

func (p *printer) payload(load rules.Payload) field {
	for _, known := range p.layout(load.Header) {
		if known.at != load {
			continue
		}
		if load.Header == rules.Link {
			p.omit(slices.Index(p.phrases, "meta iiftype ether"))
		}
		if load.Header == rules.Transport {
			p.omit(p.protocolAt)
		}
		if load.Header == rules.Network || load.Header == rules.Transport &&
			(p.protocol == unix.IPPROTO_ICMP || p.protocol == unix.IPPROTO_ICMPV6) {
			p.omit(p.versionAt)
		}
		return known.field
	}
	base := listed("ll", "nh", "th", "ih").write([]byte{byte(load.Header)})
	return field{fmt.Sprintf("@%s,%d,%d", base, 8*load.Offset, 8*load.Length), hexadecimal}
}
