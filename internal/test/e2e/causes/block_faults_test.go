package causes

import (
	"fmt"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const networkBlock = "network-block"

var blockKinds = []kind{
	onPair("block: a pair's port", anywhere, func(w *network, p path) *fault {
		rules := forEach(w.familiesFor(p), func(f family) string { return p.ends(f) + " " + p.port.requests(f) + " drop" })
		return onCable(w, p.to, toHost, rules, p, atSender(p, networkBlock).on(p.port))
	}),
	onPair("block: a pair's replies", anywhere, func(w *network, p path) *fault {
		if p.port.protocol == udp {
			return nil
		}
		p.from.serve(p.port)
		rules := forEach(w.familiesFor(p), func(f family) string { return p.ends(f) + " " + p.port.replies(f) + " drop" })
		return onCable(w, p.from, fromHost, rules, p.reversed(), atSender(p, networkBlock).on(p.port))
	}),
	onPair("block: a pair one way", anywhere, func(w *network, p path) *fault {
		rules := forEach(w.familiesFor(p), func(f family) string { return p.ends(f) + " drop" })
		return onCable(w, p.to, toHost, rules, p, atSender(p, networkBlock))
	}),
	onPair("block: a pair both ways", anywhere, func(w *network, p path) *fault {
		families, want := w.familiesFor(p), atSender(p, networkBlock).going(lab.Both)
		want.nodes = names(p.from, p.to)
		what := func(family) string { return "" }
		if w.oneIn(2) {
			what, want = p.port.requests, want.on(p.port)
		}
		rules := func(along path) []string {
			return forEach(families, func(f family) string { return along.ends(f) + " " + what(f) + " drop" })
		}
		return &fault{
			detail: strings.Join(rules(p), "; ") + ", and back",
			plant: func() {
				filterCable(w.Lab, p.from.cable(), fromHost, rules(p)...)
				filterCable(w.Lab, p.from.cable(), toHost, rules(p.reversed())...)
			},
			want: want,
		}
	}),
	onPair("block: the router rejects a pair", awayFrom, func(w *network, p path) *fault {
		rules := forEach(w.familiesFor(p), func(f family) string {
			return p.ends(f) + " " + p.port.requests(f) + " reject with icmpx admin-prohibited"
		})
		return onRouter(p.from.rack, rules, p, atSender(p, networkBlock).on(p.port))
	}),
	onHost("block: a port towards a host", anywhere, func(w *network, p path) *fault {
		rules := forEach(w.familiesFor(p), func(f family) string { return f.onWire() + " " + p.port.requests(f) + " drop" })
		return onCable(w, p.from, toHost, rules, p.reversed(), at(p.from, networkBlock).going(lab.Ingress).on(p.port))
	}),
	onHost("block: a port from a host", anywhere, func(w *network, p path) *fault {
		rules := forEach(w.familiesFor(p), func(f family) string { return f.onWire() + " " + p.port.requests(f) + " drop" })
		return onCable(w, p.from, fromHost, rules, p, at(p.from, networkBlock).going(lab.Egress).on(p.port))
	}),
	onHost("block: one family of a host", anywhere, func(w *network, p path) *fault {
		if len(w.families) == 1 {
			return nil
		}
		return onCable(w, p.from, fromHost, []string{p.family.onWire() + " drop"}, p, at(p.from, networkBlock))
	}),
	{name: "block: rack to rack", group: true, draw: func(w *network) *fault {
		group, other := w.castGroup()
		if other == nil || !w.routed() {
			return nil
		}
		p := w.path(group[0], other)
		if w.oneIn(2) {
			p = p.reversed()
		}
		rules := forEach(w.familiesFor(p), func(f family) string {
			return fmt.Sprintf("%s saddr %s %[1]s daddr %[3]s %s drop", f, f.subnet(p.from.rack.number), f.subnet(p.to.rack.number), p.port.requests(f))
		})
		return onRouter(p.from.rack, rules, p, expectation{codes: []string{networkBlock}, named: append(names(group...), other.Name)}.on(p.port))
	}},
}

func onCable(w *network, n *node, going way, rules []string, shows path, want expectation) *fault {
	return &fault{
		detail: fmt.Sprintf("%s of %s's switch port: %s", going, n.Name, strings.Join(rules, "; ")),
		plant:  func() { filterCable(w.Lab, n.cable(), going, rules...) },
		shows:  shows,
		want:   want,
	}
}

func onRouter(r *rack, rules []string, shows path, want expectation) *fault {
	return &fault{
		detail: strings.Join(rules, "; "),
		plant:  func() { filter(r.router, lab.Forward, rules...) },
		shows:  shows,
		want:   want,
	}
}
