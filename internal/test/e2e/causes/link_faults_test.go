package causes

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var linkKinds = []kind{
	onHost("link: no carrier", anywhere, func(_ *network, p path) *fault {
		return &fault{plant: p.from.cable().Down, want: atInterface(p.from, "link-down")}
	}),
	onHost("link: set down", anywhere, func(_ *network, p path) *fault {
		return &fault{plant: p.from.Link("eth0").Down, want: atInterface(p.from, "link-down")}
	}),
	onHost("link: dead switch port", anywhere, func(_ *network, p path) *fault {
		return &fault{plant: p.from.cable().Leave, want: deadLink(p.from)}
	}),
	onHost("link: dead one way", anywhere, func(w *network, p path) *fault {
		n, chain := p.from, p.from.cable().FromHost()
		if w.oneIn(2) {
			chain, p = n.cable().ToHost(), p.reversed()
		}
		return &fault{plant: func() { chain.Drop() }, shows: p, want: deadLink(n)}
	}),
	{name: "partition", group: true, draw: func(w *network) *fault {
		group, other := w.castGroup()
		if other == nil {
			return nil
		}
		return &fault{
			detail: fmt.Sprint(names(group...)),
			plant: func() {
				if r := group[0].rack; w.routed() {
					filter(r.router, lab.Forward, "iifname "+r.Name+" drop", "oifname "+r.Name+" drop")
					return
				}
				island := w.NewSwitch("island")
				for _, n := range group {
					n.cable().Join(island.Link)
				}
			},
			shows: w.path(group[0], other),
			want:  expectation{codes: []string{"partition"}, named: append(names(group...), other.Name)},
		}
	}},
	onHost("MTU: small switch port", anywhere, func(w *network, p path) *fault {
		size := w.holeSize()
		return &fault{
			detail: fmt.Sprint(size),
			plant:  func() { p.from.cable().SetMTU(size) },
			shows:  p.datagram(size),
			want:   atInterface(p.from, "mtu-blackhole"),
		}
	}),
	onHost("MTU: large packets lost one way", anywhere, func(w *network, p path) *fault {
		size, n, chain := w.holeSize(), p.from, p.from.cable().FromHost()
		if w.oneIn(2) {
			chain, p = n.cable().ToHost(), p.reversed()
		}
		return &fault{
			detail: fmt.Sprint(size),
			plant:  func() { chain.Drop(lab.LongerThan(uint16(size))) },
			shows:  p.datagram(size),
			want:   atInterface(n, "mtu-blackhole"),
		}
	}),
	onHost("MTU: one host differs", beside, func(w *network, p path) *fault {
		n := p.from
		// It takes a second sound neighbour to tell which host is the odd one.
		if w.cast(bystander, func(other *node) bool { return other != p.to && other.rack == n.rack }) == nil {
			return nil
		}
		mtu := pick(w.dice, 1400, 1500+9000-w.mtu)
		if mtu < w.mtu {
			p = p.reversed()
		}
		want := atInterface(n, "mtu-mismatch")
		// TCP agrees on the smaller size, so none of its packets need be lost.
		want.mayWarn = !slices.ContainsFunc(w.ports, func(p port) bool { return p.protocol != tcp })
		return &fault{
			detail: fmt.Sprint(mtu),
			plant: func() {
				n.Link("eth0").SetMTU(mtu)
				n.link().SetMTU(mtu)
			},
			shows: p.datagram(min(mtu, w.mtu)),
			want:  want,
		}
	}),
}

func deadLink(n *node) expectation {
	want := atInterface(n, "link-loss")
	if len(n.rack.nodes) == 1 { // With only a gateway to ask, a dead port and a dead gateway are alike.
		want.codes = append(want.codes, "route-conflict")
	}
	return want
}

// holeSize is below every MTU on the way, and above the least that IPv6 allows.
func (w *network) holeSize() int {
	if w.narrow {
		return w.between(1290, narrowMTU-60)
	}
	return pick(w.dice, w.between(1290, w.mtu-20), min(1500, w.mtu-50))
}

// castGroup claims a whole rack of several nodes, or two nodes of a flat network, and a bystander
// outside it. That is nil if there is no such group.
func (w *network) castGroup() (group []*node, other *node) {
	first := w.cast(victim, func(n *node) bool { return len(n.rack.nodes) > 1 })
	if first == nil {
		return nil, nil
	}
	size := 2
	if w.routed() {
		size = len(first.rack.nodes)
	}
	for group = []*node{first}; len(group) < size; {
		next := w.cast(victim, beside(first))
		if next == nil {
			return nil, nil
		}
		group = append(group, next)
	}
	return group, w.cast(bystander, anyNode)
}
