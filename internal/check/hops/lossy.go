package hops

import (
	"math"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// An account of the losses is scored by the logarithm of how much likelier it makes them than a sound network would.
const (
	// soundLoss is what a sound network may lose, and soundSilence how many of its "time exceeded" may stay out.
	soundLoss    = 0.002
	soundSilence = 0.1
	// linkCost is what each faulty link costs an account.
	linkCost = 6.0
	// clearLead is a hundred to one: by so much an account must beat the best that does without a link.
	clearLead = 4.6
)

// link is the way into a router or a receiver. An invalid address in to is a silent router.
// Most routers answer from the interface that a packet came in by, so to alone names the link, and
// from is invalid. Where they answer from a loopback address, it takes both.
type link struct {
	from, to netip.Addr
	// subnet, in place of to, stands for the last router before it, under any of its addresses. Some
	// routers answer from the interface that leads back, which differs from sender to sender.
	subnet netip.Prefix
}

// stop returns the address at a distance from a flow's sender.
func stop(r evidence.Route, ttl int) netip.Addr {
	switch {
	case ttl == 0:
		return r.Way().From.Addr()
	case !r.Dead() && ttl == r.Routers()+1:
		return r.Way().To.Addr()
	default:
		return r.Router(ttl)
	}
}

// ttlOn returns the least TTL with which a flow's packets cross the link, or zero if they do not.
func (l link) ttlOn(r evidence.Route) int {
	if l.subnet.IsValid() {
		if ttl := r.Routers(); receiverOf(r) == l.subnet && ttl > 1 && r.Router(ttl-1) == l.from {
			return ttl
		}
		return 0
	}
	end := r.Routers() + 1
	if r.Dead() {
		end = r.LastAnswer()
	}
	for ttl := 1; ttl <= end; ttl++ {
		if stop(r, ttl) == l.to && (!l.from.IsValid() || stop(r, ttl-1) == l.from) {
			return ttl
		}
	}
	return 0
}

// lossyLink is a link with the lossy flows that it accounts for.
type lossyLink struct {
	link
	flows []evidence.Route
	score float64
	// rivals is the links that would account for them nearly as well.
	rivals []link
	lead   float64
}

func (l lossyLink) singledOut() bool { return l.lead >= clearLead }

// decidingTTL returns the TTL of a flow whose answers tell the link from a rival, or zero.
func (l lossyLink) decidingTTL(r evidence.Route) int {
	for _, rival := range l.rivals {
		if ttl := min(l.ttlOn(r), rival.ttlOn(r)); !r.Dead() && r.Router(ttl).IsValid() {
			return ttl
		}
	}
	return 0
}

// tomography finds the fewest links that account for the flows which lose some of their packets.
type tomography struct {
	lossy, clean []evidence.Route
	candidates   []link
}

// lossyLinks returns the best account.
func (m routeMap) lossyLinks() []lossyLink {
	arriving := each.Where(m.routes, func(r evidence.Route) bool { return !r.Dead() && !r.Padded() })
	lossy := each.Where(arriving, func(r evidence.Route) bool { return !r.Clean() })
	t := tomography{clean: each.Where(arriving, evidence.Route.Clean), lossy: each.Where(lossy, func(r evidence.Route) bool { return !missesAHop(r, lossy) })}
	for _, r := range t.lossy {
		for ttl := 1; ttl <= r.Routers()+1; ttl++ {
			t.candidates = append(t.candidates, link{to: stop(r, ttl)}, link{from: stop(r, ttl-1), to: stop(r, ttl)})
		}
		if from := r.Router(r.Routers() - 1); from.IsValid() {
			t.candidates = append(t.candidates, link{from: from, subnet: receiverOf(r)})
		}
	}
	t.candidates = each.Where(each.Unique(t.candidates), func(l link) bool { return l != link{} && !t.acquits(l) })

	// Taking the best link first need not give the best account, so each is also left out in turn.
	best, score := t.account(t.candidates)
	for i := 0; i < len(best); i++ {
		others := each.Where(t.candidates, func(l link) bool { return !best[i].sameAs(l) })
		other, otherScore := t.account(others)
		if otherScore > score {
			t.candidates, best, score, i = others, other, otherScore, -1
			continue
		}
		best[i].lead = score - otherScore
		for _, rival := range other {
			if slices.ContainsFunc(best[i].flows, func(r evidence.Route) bool { return rival.ttlOn(r) > 0 }) {
				best[i].rivals = append(best[i].rivals, rival.link)
			}
		}
	}
	// One flow's losses may be chance.
	return each.Where(best, func(l lossyLink) bool { return len(l.flows) > 1 })
}

// missesAHop reports whether a flow has a gap where a like one has a router. Its probes may all have
// been lost there, and it would speak against the very link that lost them.
func missesAHop(r evidence.Route, lossy []evidence.Route) bool {
	for ttl := 1; ttl <= r.Routers(); ttl++ {
		fills := func(other evidence.Route) bool {
			return other.Router(ttl).IsValid() && stop(other, ttl-1) == stop(r, ttl-1)
		}
		if !r.Router(ttl).IsValid() && slices.ContainsFunc(lossy, fills) {
			return true
		}
	}
	return false
}

// sameAs reports whether another link is only another name for the same place on some of the flows.
func (l lossyLink) sameAs(other link) bool {
	return slices.ContainsFunc(l.flows, func(r evidence.Route) bool { return other.ttlOn(r) == l.ttlOn(r) })
}

func (l link) among(routes []evidence.Route) []evidence.Route {
	return each.Where(routes, func(r evidence.Route) bool { return l.ttlOn(r) > 0 })
}

func lossOf(routes []evidence.Route) (loss stats.Rate) {
	for _, r := range routes {
		loss.Hits += r.Lost()
		loss.Trials += int(r.Trace.GetSent())
	}
	return loss
}

// acquits reports whether too many flows cross a link without a loss for it to be what the others share.
func (t tomography) acquits(l link) bool {
	lossy, clean := l.among(t.lossy), l.among(t.clean)
	if len(clean) == 0 {
		return false
	}
	spared := math.Pow(1-lossOf(slices.Concat(lossy, clean)).Share(), float64(clean[0].Trace.GetSent()))
	return stats.ChanceOfAtLeast(stats.Rate{Hits: len(clean), Trials: len(clean) + len(lossy)}, spared) < stats.Conviction
}

// account takes the link that explains most, and again for the flows that are left.
func (t tomography) account(candidates []link) (links []lossyLink, score float64) {
	for left := t.lossy; ; {
		var best lossyLink
		for _, l := range candidates {
			if flows := l.among(left); len(flows) > 0 {
				if gain := t.gain(l, flows) - linkCost; gain > best.score {
					best = lossyLink{link: l, flows: flows, score: gain}
				}
			}
		}
		if best.flows == nil {
			return links, score
		}
		links, score = append(links, best), score+best.score
		left = each.Where(left, func(r evidence.Route) bool { return best.ttlOn(r) == 0 })
	}
}

// gain scores one steady rate of loss on a link. Probes that expire beyond the link count too, and
// they alone tell apart two links that the same flows cross.
func (t tomography) gain(l link, lossy []evidence.Route) float64 {
	flows := slices.Concat(lossy, l.among(t.clean))
	loss := lossOf(flows)
	gain := logOdds(loss, loss.Share(), soundLoss)
	for _, r := range flows {
		for ttl := l.ttlOn(r); ttl <= r.LastAnswer(); ttl++ {
			if r.Router(ttl).IsValid() {
				usual := t.silenceAt(ttl)
				gain += logOdds(silence(r, ttl), usual+(1-usual)*loss.Share(), usual)
			}
		}
	}
	return gain
}

func silence(r evidence.Route, ttl int) stats.Rate {
	asked := int(r.Hop(ttl).GetAsked())
	return stats.Rate{Hits: max(asked-int(r.Hop(ttl).GetAnswered()), 0), Trials: max(asked, 1)}
}

// silenceAt returns how often the routers at a distance leave a clean flow's probe unanswered. Some have tight limits.
func (t tomography) silenceAt(ttl int) float64 {
	var all stats.Rate
	for _, r := range t.clean {
		if r.Router(ttl).IsValid() {
			all.Hits += silence(r, ttl).Hits
			all.Trials += silence(r, ttl).Trials
		}
	}
	return min(max(all.Share(), soundSilence), 1-soundSilence)
}

// logOdds says how much likelier some losses are at one rate than at another.
func logOdds(loss stats.Rate, faulty, sound float64) float64 {
	return float64(loss.Hits)*math.Log(faulty/sound) + float64(loss.Misses())*math.Log((1-faulty)/(1-sound))
}

// lossySuspects names the routers before the links that are singled out, and that a fault's flows cross.
func (m routeMap) lossySuspects(f fault, links []lossyLink) (suspects []suspect) {
	for _, l := range each.Where(links, lossyLink.singledOut) {
		before := func(r evidence.Route) netip.Addr { return r.Router(l.ttlOn(r) - 1) }
		for _, flows := range each.GroupBy(each.Where(l.flows, f.owns), before) {
			if !flows.Key.IsValid() { // It is the sender, or silent.
				continue
			}
			s := m.newSuspect(flows.Key, flows.Items)
			if s.SilentNext = !l.to.IsValid() && !l.subnet.IsValid(); !s.Last {
				s.Next = l.to
			}
			suspects = append(suspects, s)
		}
	}
	return suspects
}
