package firewall

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The bounds of one walk.
const (
	maxDepth = 32        // The kernel allows 16 jumps.
	maxPaths = 64        // Only marks that are set under undecided conditions multiply paths.
	maxSteps = 5_000_000 // Statements and set elements. kube-proxy takes a few for each service.
	maxStops = 1_000
)

// walk follows one packet through a ruleset, along every path that it may take.
type walk struct {
	ruleset            *Ruleset
	packet             Packet
	network, transport bits            // The packet's headers.
	counts             *supposedCounts // Nil leaves each source's counts unknown.
	reversed           *lookup         // A search that is supposed to have the other result.
	start              paths

	stage     stage
	passed    paths // Those that the current stage has accepted. In the end, those that all have.
	stops     []stop
	taken     []site // The rules whose verdicts apply with nothing supposed.
	lookups   []lookup
	steps     int
	abandoned bool // A bound was reached, so the results are incomplete.
}

// stop is where a path ends, short of its destination.
type stop struct {
	site   site
	action pb.FirewallAction // Unspecified for a handoff.
	path   path
	target netip.AddrPort // Of a redirection, if it can be told.
}

func (r *Ruleset) walk(packet Packet, start paths) *walk { return r.walkSupposing(packet, start, nil) }

func (r *Ruleset) walkSupposing(packet Packet, start paths, counts *supposedCounts) *walk {
	w := r.newWalk(packet)
	w.counts = counts
	w.run(start)
	return w
}

func (r *Ruleset) newWalk(packet Packet) *walk {
	w := &walk{ruleset: r, packet: packet, abandoned: r.unread != nil}
	w.network, w.transport = packet.headers()
	return w
}

func (w *walk) run(start paths) { w.runThrough(w.ruleset.stages(w.packet), start) }

func (w *walk) runThrough(stages []stage, start paths) {
	w.start, w.passed = start, start
	for _, w.stage = range stages {
		arriving := w.passed
		w.passed = nil
		for _, p := range arriving {
			w.baseChain(p)
		}
	}
}

func (w *walk) baseChain(p path) {
	// NAT is decided once, on a connection's first packet.
	if w.stage.Base.NAT && (w.packet.isEstablished() || p.untracked || p.mayHave(w.stage.translation())) {
		w.passed.add(p)
		return
	}
	if w.stage.Base.NAT && !w.surelyTracks() { // The NAT engine sees only tracked packets.
		w.passed.add(p)
		p = p.guessing()
	}
	for _, p := range w.chain(w.stage.Chain, nil, p) {
		if w.stage.Base.DropsByDefault {
			w.stop(site{chain: w.stage.Chain}, pb.FirewallAction_FIREWALL_ACTION_DROP, p)
		} else {
			w.passed.add(p)
		}
	}
}

// exits is how paths leave a rule without a final verdict.
type exits struct{ next, returned paths }

// chain returns the paths that come back from a chain without a final verdict.
func (w *walk) chain(chain *rules.Chain, via []*rules.Chain, p path) paths {
	if chain == nil || len(via) > maxDepth {
		w.abandoned = true
		return nil
	}
	out := exits{next: paths{p}}
	list, whole := w.rulesOf(chain, p)
	for i := 0; i < len(list); i++ {
		rule := list[i]
		if w.passesBy(rule, out.next) {
			w.steps++
			continue
		}
		arriving := out.next
		out.next = nil
		for _, p := range arriving {
			w.rule(site{chain, rule, via}, p, &out)
		}
		if max(len(out.next), len(out.returned), len(w.passed)) > maxPaths || w.steps > maxSteps || len(w.stops) > maxStops {
			w.abandoned = true
		}
		if w.abandoned {
			return nil
		}
		if len(out.next) == 0 {
			break
		}
		if !whole && slices.ContainsFunc(out.next, path.isRewritten) { // It may have another destination now.
			list, whole = chain.Rules(), true
			i = slices.Index(list, rule)
		}
	}
	out.returned.add(out.next...)
	return out.returned
}

func (w *walk) rule(at site, p path, out *exits) {
	w.steps++
	// holds sends the path on to the next rule if a condition may fail, and tells whether it may hold.
	holds := func(t truth) bool {
		if t != yes {
			out.next.add(p)
			p = p.guessing()
		}
		return t != no
	}
	for _, statement := range at.rule.Statements {
		w.steps++
		if count, ok := statement.(*rules.SourceCount); ok {
			statement = w.counts.resolve(count)
		}
		switch s := statement.(type) {
		case rules.Remark:
		case rules.Limit:
			missed := p.exceeding(at)
			if s.Over {
				missed, p = p, missed
			}
			out.next.add(missed)
		case rules.Assign:
			value, exists := w.load(s.Value, p.state)
			if !holds(exists) {
				return
			}
			w.assign(s.Target, value, &p.state)
		case rules.NoTrack:
			p.untracked = p.untracked || w.stage.followsConntrack() == no
		case rules.NAT:
			if holds(w.translates(s, p.state)) {
				w.translate(at, s, p)
			}
			return
		case rules.Reject:
			w.take(at, p)
			w.stop(at, pb.FirewallAction_FIREWALL_ACTION_REJECT, p)
			return
		case rules.Handoff:
			w.stop(at, pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED, p.guessing())
			w.passed.add(p.guessing())
			out.next.add(p)
			return
		case rules.Verdict:
			w.verdict(at, s, p, out)
			return
		case rules.VerdictMap:
			elements, found := w.find(s.Key, s.Map, p.state)
			if holds(found) {
				w.verdictAmong(at, elements, p, out)
			}
			return
		default:
			if !holds(w.test(statement, p.state)) {
				return
			}
		}
	}
	out.next.add(p)
}

func (w *walk) verdictAmong(at site, elements []*rules.Element, p path, out *exits) {
	if len(elements) > 1 {
		p = p.guessing()
	}
	for _, element := range elements {
		w.verdict(at, element.Verdict, p, out)
	}
}

func (w *walk) verdict(at site, verdict rules.Verdict, p path, out *exits) {
	if w.abandoned {
		return
	}
	w.take(at, p)
	switch verdict.Code {
	case rules.Accept:
		w.passed.add(p)
	case rules.Drop:
		w.stop(at, pb.FirewallAction_FIREWALL_ACTION_DROP, p)
	case rules.Continue, rules.Break:
		out.next.add(p)
	case rules.Return:
		out.returned.add(p)
	case rules.Jump:
		out.next.add(w.chain(verdict.Chain, append(slices.Clip(at.via), at.chain), p)...)
	case rules.Goto:
		out.returned.add(w.chain(verdict.Chain, append(slices.Clip(at.via), at.chain), p)...)
	default:
		w.stop(at, pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED, p.guessing())
	}
}

func (w *walk) take(at site, p path) {
	if !p.guessed {
		w.taken = append(w.taken, at)
	}
}

func (w *walk) assign(target rules.Operand, value bits, s *state) {
	switch target := target.(type) {
	case rules.Payload:
		s.rewrite(target)
	case rules.Meta:
		if target == rules.Mark {
			s.mark = value.mark()
		}
	case rules.Conntrack:
		if target == rules.ConnectionMark && w.hasConnection(*s) != no {
			s.connectionMark = value.mark()
		}
	}
}

// translates tells whether a NAT statement applies. A map may have no address for the packet.
func (w *walk) translates(nat rules.NAT, s state) truth {
	if (nat.Family == rules.IPv4 || nat.Family == rules.IPv6) && nat.Family != w.packet.version() {
		return no
	}
	applies := yes
	for _, operand := range []rules.Operand{nat.Address, nat.Port} {
		if _, mapped := operand.(rules.Mapped); mapped {
			_, exists := w.load(operand, s)
			applies = min(applies, exists)
		}
	}
	return applies
}

func (w *walk) translate(at site, nat rules.NAT, p path) {
	if nat.Kind != rules.SNAT && nat.Kind != rules.Masquerade {
		w.record(stop{at, pb.FirewallAction_FIREWALL_ACTION_REDIRECT, p, w.target(nat, p.state)})
		return
	}
	source, _ := rules.Addresses(w.packet.version())
	p.rewrite(source)
	if w.packet.port().HasNumber() {
		p.rewrite(rules.SourcePort)
	}
	p.translated = p.translated.bits().xor(hostOrder(0, rules.StatusSNAT)).mark() // The bit stays clear if the source happens not to change.
	w.passed.add(p)
}

func (w *walk) stop(at site, action pb.FirewallAction, p path) {
	w.record(stop{site: at, action: action, path: p})
}

// record keeps the end of a path, unless another that supposes no more has ended at the same rule.
func (w *walk) record(end stop) {
	if !slices.ContainsFunc(w.stops, func(s stop) bool { return s.site.is(end.site) && s.path.supposesNoMoreThan(end.path) }) {
		w.stops = slices.DeleteFunc(w.stops, func(s stop) bool { return s.site.is(end.site) && end.path.supposesNoMoreThan(s.path) })
		w.stops = append(w.stops, end)
	}
}
