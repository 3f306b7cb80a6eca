package hops

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// suspect is a place with the flows that point to it.
type suspect struct {
	finding.Suspect
	failing []evidence.Route
	// loose says that the loss may as well lie further on.
	loose bool
}

// newSuspect counts some flows that fail after one router.
func (m routeMap) newSuspect(after netip.Addr, failing []evidence.Route) suspect {
	s := suspect{failing: failing, Suspect: finding.Suspect{After: after, Hop: ttlOf(failing[0], after), FailingFlows: len(failing)}}
	s.Last = s.Hop == m.routers[subnetsOf(failing[0])]
	s.PassingFlows = each.Count(m.through(after), evidence.Route.Clean)
	for _, r := range failing {
		s.Sent += int(r.Trace.GetSent())
		s.Lost += r.Lost()
	}
	return s
}

func (m routeMap) through(router netip.Addr) []evidence.Route {
	return each.Where(m.routes, func(r evidence.Route) bool { return ttlOf(r, router) > 0 })
}

func receiverOf(r evidence.Route) netip.Prefix { return subnetsOf(r).to }

// deadEnds has each of a fault's dead flows vote for the last router that answered it.
func (m routeMap) deadEnds(f fault, lossy []lossyLink) []suspect {
	dead := each.Where(m.routes, func(r evidence.Route) bool {
		unlucky := slices.ContainsFunc(lossy, func(l lossyLink) bool { return l.ttlOn(r) > 0 })
		return f.owns(r) && r.Dead() && r.LastAnswer() > 0 && !unlucky
	})
	end := func(r evidence.Route) netip.Addr { return r.Router(r.LastAnswer()) }
	// If a like flow dies further on, this one's end may be only an answer that was withheld or lost.
	votes := each.Where(dead, func(r evidence.Route) bool {
		return !slices.ContainsFunc(dead, func(other evidence.Route) bool {
			return receiverOf(other) == receiverOf(r) && ttlOf(other, end(r)) > 0 && end(other) != end(r)
		})
	})

	var suspects []suspect
	for _, ended := range each.GroupBy(votes, end) {
		s := m.newSuspect(ended.Key, ended.Items)
		m.lookBeyond(&s)
		// One flow among many is no vote, unless its own small packets show the way on.
		if len(ended.Items) > 1 || len(votes) <= failingPerSender || ended.Items[0].Padded() && s.Next.IsValid() {
			suspects = append(suspects, s)
		}
	}
	return each.Where(suspects, func(s suspect) bool { return !s.loose || standsAlone(s, suspects) })
}

// lookBeyond learns from the flows that get past a dead end what follows it.
func (m routeMap) lookBeyond(s *suspect) {
	if s.Last {
		return
	}
	passing := each.Where(m.through(s.After), func(r evidence.Route) bool { return !r.Dead() && r.Routers() > ttlOf(r, s.After) })
	next := func(r evidence.Route) netip.Addr { return r.Router(ttlOf(r, s.After) + 1) }
	sharing := func(shares func(a, b evidence.Route) bool) []evidence.Route {
		return each.Where(passing, func(r evidence.Route) bool {
			return slices.ContainsFunc(s.failing, func(failing evidence.Route) bool { return shares(r, failing) })
		})
	}
	if twins := each.Distinct(sharing(func(a, b evidence.Route) bool { return a.HalfFlow == b.HalfFlow && b.Padded() }), next); len(twins) == 1 {
		s.Next = twins[0]
		s.SilentNext, s.loose = !s.Next.IsValid(), !s.Next.IsValid()
		return
	}

	s.SilentNext = slices.ContainsFunc(passing, func(r evidence.Route) bool { return !next(r).IsValid() })
	// Flows that reach the same subnet show the next router only if the way does not fork here. It may
	// fork into a dead link, which no flow shows, unless the next router is the last.
	onward := sharing(func(a, b evidence.Route) bool { return receiverOf(a) == receiverOf(b) })
	oneLeft := s.Hop+1 == m.routers[subnetsOf(s.failing[0])]
	if routers := each.Distinct(onward, next); oneLeft && len(routers) == 1 {
		s.Next = routers[0]
	}
	s.loose = s.SilentNext || len(onward) > 0 && !oneLeft
}

// standsAlone reports whether a suspect loses packets to a subnet for which there is no other. Dead ends
// that all lead to the same subnets are better explained by one fault beyond a silent router.
func standsAlone(s suspect, all []suspect) bool {
	shared := map[netip.Prefix]bool{}
	for _, other := range each.Where(all, func(other suspect) bool { return other.After != s.After }) {
		for _, r := range other.failing {
			shared[receiverOf(r)] = true
		}
	}
	return slices.ContainsFunc(s.failing, func(r evidence.Route) bool { return !shared[receiverOf(r)] })
}

// refusals returns the routers that have turned a fault's packets away themselves. That needs no tracing.
func refusals(f fault) (suspects []suspect) {
	refuser := func(l evidence.Leg) (router netip.Addr) {
		seen := l.Probe.Trace.GetAtSource()
		router, _ = netip.ParseAddr(seen.GetErrorFrom())
		refused := seen.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_PROHIBITED || seen.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_UNREACHABLE ||
			seen.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_PORT_UNREACHABLE
		if !refused || l.Reply || router == l.To.Addr() || l.From.Node.Host.LinkOf(router) != nil {
			return netip.Addr{}
		}
		return router.WithZone("")
	}
	for _, refused := range each.GroupBy(f.lost, refuser) {
		if refused.Key.IsValid() {
			suspects = append(suspects, suspect{Suspect: finding.Suspect{
				After: refused.Key, Refuses: true, FailingFlows: len(each.Distinct(refused.Items, evidence.Leg.HalfFlow)),
				Sent: len(refused.Items), Lost: len(refused.Items),
			}})
		}
	}
	return suspects
}
