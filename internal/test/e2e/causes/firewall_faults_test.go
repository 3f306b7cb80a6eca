package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	drop   = "drop"
	reject = "reject"
	reset  = "reject with tcp reset"
)

var firewallKinds = []kind{
	requestsStopped("firewall: input drops", lab.Input, drop),
	requestsStopped("firewall: input rejects", lab.Input, reject),
	requestsStopped("firewall: input resets", lab.Input, reset),
	requestsStopped("firewall: output drops", lab.Output, drop),
	requestsStopped("firewall: output rejects", lab.Output, reject),
	requestsStopped("firewall: output resets", lab.Output, reset),
	repliesStopped("firewall: input drops replies", lab.Input),
	repliesStopped("firewall: output drops replies", lab.Output),
	onHost("firewall: every port", anywhere, func(w *network, p path) *fault {
		n, hook, verdict := p.from, pick(w.dice, lab.Input, lab.Output), pick(w.dice, drop, reject)
		if hook == lab.Input {
			p = p.reversed()
		}
		rules := forEach(w.familiesFor(p), func(f family) string { return onDevice(hook, n) + " " + f.match() + " " + verdict })
		return filtered(n, hook, rules, p, at(n, "firewall-block"))
	}),
	onHost("firewall: port missing from the allowed", anywhere, func(w *network, p path) *fault {
		if !p.from.denying {
			return nil
		}
		return &fault{
			plant: func() {
				p.from.Nft("delete table inet baseline")
				denyByDefault(p.from.Host, slices.DeleteFunc(slices.Clone(w.ports), func(open port) bool { return open == p.port }))
			},
			shows: p.reversed(),
			want:  at(p.from, "firewall-block").going(lab.Ingress).on(p.port),
		}
	}),
}

func requestsStopped(name string, hook lab.Hook, verdict string) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		if verdict == reset && p.port.protocol != tcp {
			return nil
		}
		n := p.from
		if hook == lab.Input {
			p = p.reversed()
		}
		scope := w.ruleScope(hook, n, p)
		rules := forEach(w.familiesFor(p), func(f family) string { return scope(f) + " " + p.port.requests(f) + " " + verdict })
		return filtered(n, hook, rules, p, at(n, "firewall-block").on(p.port))
	})
}

func repliesStopped(name string, hook lab.Hook) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		if p.port.protocol == udp { // A datagram needs no reply.
			return nil
		}
		n := p.from
		if hook == lab.Output {
			p = p.reversed()
		}
		p.to.serve(p.port) // A joined node with no service owes no reply either.
		scope := w.ruleScope(hook, n, p.reversed())
		rules := forEach(w.familiesFor(p), func(f family) string { return scope(f) + " " + p.port.replies(f) + " drop" })
		return filtered(n, hook, rules, p, at(n, "firewall-block").on(p.port))
	})
}

// ruleScope has a rule of n's apply to every peer, to the data network or only along a path.
func (w *network) ruleScope(hook lab.Hook, n *node, along path) func(family) string {
	return pick(w.dice, family.match, along.ends, func(f family) string { return onDevice(hook, n) + " " + f.match() })
}

func onDevice(hook lab.Hook, n *node) string {
	if hook == lab.Input {
		return "iifname " + n.device
	}
	return "oifname " + n.device
}

func filtered(n *node, hook lab.Hook, rules []string, shows path, want expectation) *fault {
	want.direction = lab.Egress
	if hook == lab.Input {
		want.direction = lab.Ingress
	}
	return &fault{
		detail: fmt.Sprintf("%s: %s", hook, strings.Join(rules, "; ")),
		plant:  func() { filter(n.Host, hook, rules...) },
		shows:  shows,
		want:   want,
	}
}
