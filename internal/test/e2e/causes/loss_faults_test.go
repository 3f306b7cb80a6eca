package causes

var lossKinds = []kind{
	flowsLost("flows: lost towards a host", toHost),
	flowsLost("flows: lost from a host", fromHost),
	onPair("flows: lost by a pair", anywhere, func(w *network, p path) *fault {
		if p.port.protocol == icmp {
			return nil
		}
		// A run spreads each host's flows over its peers, so one pair must lose many to be seen.
		rules := forEach(w.families, func(f family) string { return p.ends(f) + " " + oneFlowIn(2, f) + " drop" })
		return onCable(w, p.to, toHost, rules, p, atSender(p, "flow-loss"))
	}),
	packetsLost("random: lost towards a host", toHost),
	packetsLost("random: lost from a host", fromHost),
	onHost("random: lost both ways", anywhere, func(w *network, p path) *fault {
		rules := w.lossyRules()
		return &fault{
			detail: rules[0],
			plant: func() {
				filterCable(w.Lab, p.from.cable(), fromHost, rules...)
				filterCable(w.Lab, p.from.cable(), toHost, rules...)
			},
			want: at(p.from, "packet-loss"),
		}
	}),
}

func flowsLost(name string, going way) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		if p.port.protocol == icmp { // It has no ports to hash.
			return nil
		}
		paths := pick(w.dice, 2, 3, 4, 8)
		rules := forEach(w.families, func(f family) string { return f.onWire() + " " + oneFlowIn(paths, f) + " drop" })
		return onCable(w, p.from, going, rules, p.crossing(going), at(p.from, "flow-loss"))
	})
}

func packetsLost(name string, going way) kind {
	return onHost(name, anywhere, func(w *network, p path) *fault {
		return onCable(w, p.from, going, w.lossyRules(), p.crossing(going), at(p.from, "packet-loss"))
	})
}

func (w *network) lossyRules() []string {
	return []string{"meta protocol { ip, ip6 } " + randomly(w.between(10, 40)) + " drop"}
}

// crossing turns a path so that its requests go one way along the cable of its source.
func (p path) crossing(going way) path {
	if going == toHost {
		return p.reversed()
	}
	return p
}
