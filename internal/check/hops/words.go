package hops

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// mostPlaces is how many places a finding puts in words. Its suspects list them all.
const mostPlaces = 3

// whereLines has a sentence for each place. A router answers from the interface that a packet came in
// by, so suspects that differ in nothing but their address are told together.
func whereLines(suspects []suspect) []string {
	type place struct {
		hop                   int
		next                  netip.Addr
		silent, last, refuses bool
		receivers             string
	}
	places := each.GroupBy(suspects, func(s suspect) place {
		p := place{hop: s.Hop, next: s.Next, silent: s.SilentNext, last: s.Last, refuses: s.Refuses}
		if !s.Next.IsValid() {
			p.receivers = fmt.Sprint(slices.SortedFunc(slices.Values(each.Distinct(s.failing, receiverOf)), netip.Prefix.Compare))
		}
		return p
	})
	return each.Map(each.AtMost(mostPlaces, places), func(alike each.Group[place, suspect]) string { return whereLine(alike.Items) })
}

func whereLine(alike []suspect) string {
	s, addresses := alike[0], words.List(each.Map(alike, func(s suspect) string { return s.After.String() }))
	if s.Refuses {
		return fmt.Sprintf("They get as far as %s, which %s them.", addresses, words.Agree(len(alike), "refuses", "refuse"))
	}
	var failing []evidence.Route
	for _, s := range alike {
		failing = append(failing, s.failing...)
	}
	receivers := say.Nodes(each.Map(failing, func(r evidence.Route) *evidence.Node { return r.Way().To.Node }))
	onward := "on the way to " + receivers
	switch {
	case s.Next.IsValid():
		onward = "before " + s.Next.String()
	case s.Last:
		onward = "the last router before " + receivers
	}
	loss := lossOf(failing)
	line := fmt.Sprintf("They are lost after hop %d (%s), %s: %s lost %d of %d packets there.",
		s.Hop, addresses, onward, words.Count(len(failing), "traced flow"), loss.Hits, loss.Trials)
	if s.SilentNext {
		line += " A router that does not answer comes next, so the fault may lie beyond that."
	}
	return line
}

// whyNone says what the tracing showed of a fault that has no suspect, or "" if there was none.
func whyNone(c *check.Case, f fault, m routeMap, lossy []lossyLink) string {
	traced := each.Where(c.Routes, f.owns)
	failing := each.Where(traced, func(r evidence.Route) bool { return !r.Clean() })
	answered := func(r evidence.Route) bool { return r.LastAnswer() > 0 }
	switch {
	case !slices.ContainsFunc(f.lost, func(l evidence.Leg) bool { return !l.Probe.Counted() }):
		return "The hop was not sought, since a host may ban a source that connects to this port often."
	case len(traced) == 0:
		return ""
	case len(failing) == 0:
		return "No hop is named: the flows lost nothing when they were traced."
	case !slices.ContainsFunc(c.Routes, answered):
		return `No hop is named: no router on the way sends ICMP "time exceeded".`
	case !slices.ContainsFunc(failing, answered):
		return "No router answers for the lost flows, so they may not get past the first."
	}
	for _, l := range lossy {
		if !slices.ContainsFunc(l.flows, f.owns) {
			continue
		}
		r := l.flows[0]
		switch ttl := l.ttlOn(r); {
		case !l.singledOut():
			return fmt.Sprintf("No hop is named: the lossy flows share more than one link, as in %s.", routeText(r))
		case ttl == 1:
			return "They are lost on the way from the sender to its first router."
		default:
			return fmt.Sprintf("They are lost on the way to %s, after a router that does not answer.", l.to)
		}
	}
	if !slices.ContainsFunc(m.routes, func(r evidence.Route) bool { return f.owns(r) && !r.Clean() }) {
		return "No hop is named: no lost flow could be followed to its end."
	}
	return fmt.Sprintf("No hop is named: %s single out none. Routers that do not answer can hide one.", words.Count(len(traced), "traced flow"))
}

// routeText writes the routers of a flow, with a star for a silent one as traceroute does.
func routeText(r evidence.Route) string {
	steps := []string{r.Way().From.Addr().String()}
	for ttl := 1; ttl <= min(max(r.LastAnswer(), r.Routers()), longestRoute); ttl++ {
		if router := r.Router(ttl); router.IsValid() {
			steps = append(steps, router.String())
		} else {
			steps = append(steps, "*")
		}
	}
	text := strings.Join(steps, " > ")
	if r.Dead() {
		return text + " > lost"
	}
	return text + " > " + r.Way().To.Addr().String()
}
