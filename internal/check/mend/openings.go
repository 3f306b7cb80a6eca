package mend

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// mostPeers keeps a rule short enough for one line.
	mostPeers = 32
	// mostRanges fits the 15 numbers of iptables' multiport match, where a range takes two.
	mostRanges = 7
	// fewPeers is how many addresses are easier to review one by one than as prefixes.
	fewPeers = 8
)

// traffic is a kind of packet, as a firewall sees it.
type traffic struct {
	inbound, ipv4 bool
	answers       bool      // They come from the ports, and open no connection.
	carrier       port.Port // without a number
}

// opening is what one rule is to accept. It names no address of the host itself, since the same
// peers also come to its virtual addresses, and VRRP to a group.
type opening struct {
	traffic
	peers  []string // addresses and prefixes
	ranges []port.Range
}

// need is one peer's use of some ports.
type need struct {
	traffic
	peer  netip.Addr
	ports port.Range
}

// pack returns few openings that accept exactly what is needed.
func pack(needs []need) (openings []opening) {
	type use struct {
		traffic
		ports port.Range
	}
	var single []opening
	for _, group := range each.GroupBy(needs, func(n need) use { return use{n.traffic, n.ports} }) {
		peers := prefixesOf(each.Map(group.Items, func(n need) netip.Addr { return n.peer }))
		single = append(single, opening{group.Key.traffic, peers, []port.Range{group.Key.ports}})
	}
	slices.SortStableFunc(single, func(a, b opening) int {
		return cmp.Or(port.Compare(a.carrier, b.carrier), cmp.Compare(a.ranges[0].First, b.ranges[0].First))
	})
	for _, group := range each.GroupBy(single, func(o opening) string { return fmt.Sprint(o.traffic, o.peers) }) {
		ranges := joined(each.Map(group.Items, func(o opening) port.Range { return o.ranges[0] }))
		for peers := range slices.Chunk(group.Items[0].peers, mostPeers) {
			for some := range slices.Chunk(ranges, mostRanges) {
				openings = append(openings, opening{group.Items[0].traffic, peers, some})
			}
		}
	}
	return openings
}

// joined makes one of sorted ranges that touch, since nft refuses a set whose intervals overlap.
func joined(ranges []port.Range) (runs []port.Range) {
	for _, r := range ranges {
		if last := len(runs) - 1; last >= 0 && int(r.First) <= int(runs[last].Last)+1 {
			runs[last].Last = max(runs[last].Last, r.Last)
		} else {
			runs = append(runs, r)
		}
	}
	return runs
}

// prefixesOf writes addresses in order. Many are joined into prefixes that hold no other address.
func prefixesOf(addrs []netip.Addr) []string {
	slices.SortFunc(addrs, netip.Addr.Compare)
	addrs = slices.Compact(addrs)
	var prefixes []netip.Prefix
	for _, addr := range addrs {
		next := netip.PrefixFrom(addr, addr.BitLen()) // This drops a zone, which may be any text.
		for len(addrs) > fewPeers && len(prefixes) > 0 {
			last, both := prefixes[len(prefixes)-1], netip.PrefixFrom(next.Addr(), next.Bits()-1).Masked()
			if last.Bits() != next.Bits() || !both.Contains(last.Addr()) {
				break
			}
			prefixes, next = prefixes[:len(prefixes)-1], both
		}
		prefixes = append(prefixes, next)
	}
	return each.Map(prefixes, func(p netip.Prefix) string {
		if p.IsSingleIP() {
			return p.Addr().String()
		}
		return p.String()
	})
}

// protocol returns "tcp", "udp" or a number, which needs no entry in /etc/protocols.
func (t traffic) protocol() string {
	switch {
	case t.carrier.IsTCP():
		return "tcp"
	case t.carrier.IsUDP():
		return "udp"
	default:
		return fmt.Sprint(t.carrier.IPProtocol(t.ipv4))
	}
}

// echo names the ICMP message, as all the firewalls do.
func (t traffic) echo() string {
	if t.answers {
		return "echo-reply"
	}
	return "echo-request"
}

// ports lists the ranges, with a mark between the ends of each.
func (o opening) ports(through string) []string {
	return each.Map(o.ranges, func(r port.Range) string {
		if r.Len() == 1 {
			return fmt.Sprint(r.First)
		}
		return fmt.Sprintf("%d%s%d", r.First, through, r.Last)
	})
}

// portList is the ports as iptables and ufw take them.
func (o opening) portList() string { return strings.Join(o.ports(":"), ",") }
