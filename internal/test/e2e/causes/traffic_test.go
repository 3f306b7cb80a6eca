package causes

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// family is an IP version, by the name of its header in nft's language.
type family string

const (
	v4 family = "ip"
	v6 family = "ip6"
)

func (f family) choose(for4, for6 string) string {
	if f == v4 {
		return for4
	}
	return for6
}

func (f family) match() string        { return "meta nfproto " + f.choose("ipv4", "ipv6") }
func (f family) onWire() string       { return "meta protocol " + string(f) }
func (f family) subnetLength() string { return f.choose("/24", "/64") }
func (f family) hostLength() string   { return f.choose("/32", "/128") }
func (f family) everywhere() string   { return f.choose("0.0.0.0/0", "::/0") }

// address returns an address of the data network. A flat network is all rack 1.
func (f family) address(rack, host int) string {
	return fmt.Sprintf(f.choose("198.18.%d.%d", "2001:db8:18:%d::%x"), rack, host)
}

func (f family) subnet(rack int) string  { return f.address(rack, 0) + f.subnetLength() }
func (f family) gateway(rack int) string { return f.address(rack, 254) }
func (f family) allRacks() string        { return f.choose(lab.RoutedNetwork, "2001:db8:18::/48") }

type protocol string

const (
	tcp  protocol = "tcp"
	udp  protocol = "udp"
	icmp protocol = "icmp"
)

type port struct {
	protocol protocol
	number   uint16
}

func (p port) String() string {
	if p.protocol == icmp {
		return string(icmp)
	}
	return fmt.Sprintf("%d/%s", p.number, p.protocol)
}

// requests is the nft match for what a client sends to the port.
func (p port) requests(f family) string {
	if p.protocol == icmp {
		return f.choose("icmp", "icmpv6") + " type echo-request"
	}
	return fmt.Sprintf("%s dport %d", p.protocol, p.number)
}

// replies is the nft match for what the port sends back.
func (p port) replies(f family) string {
	if p.protocol == icmp {
		return f.choose("icmp", "icmpv6") + " type echo-reply"
	}
	return fmt.Sprintf("%s sport %d", p.protocol, p.number)
}
