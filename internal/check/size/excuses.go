package size

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Three things make a padded probe vanish with no black hole: a router that is sparing with its "too
// big" errors, a filter that drops every SYN with data, and a source that lets out only sockets' packets.

// reports is the least MTU that routers have named to each source, on the way to each subnet.
type reports map[way]int

type way struct {
	from *evidence.Endpoint
	to   netip.Prefix
}

func newReports(probes []*evidence.Probe) reports {
	r := reports{}
	for _, p := range probes {
		if mtu, key := p.ReportedMTU(), (way{p.Source, p.Destination.Masked()}); mtu > 0 {
			r[key] = min(cmp.Or(r[key], mtu), mtu)
		}
	}
	return r
}

// mtuFor returns zero if no router has named one.
func (r reports) mtuFor(pair evidence.Pair) int { return r[way{pair.From, pair.To.Masked()}] }

func isPaddedSYN(p *evidence.Probe) bool { return p.Padded() && p.Crafted() && p.Port.IsTCP() }

// refusingEnds returns both ends of the pairs on which even the smallest padded SYN has vanished, and none
// has arrived. A pair that loses bare packets too may have lost those by chance.
func refusingEnds(probes []*evidence.Probe) map[*evidence.Endpoint]bool {
	ends := map[*evidence.Endpoint]bool{}
	lossy := each.Set(each.Map(each.Where(probes, lostBare(probes)), (*evidence.Probe).Pair))
	for _, pair := range each.GroupBy(each.Where(probes, isPaddedSYN), (*evidence.Probe).Pair) {
		smallVanished := slices.ContainsFunc(pair.Items, func(p *evidence.Probe) bool { return p.Size() <= bottomRung && p.Vanished() })
		if smallVanished && !lossy[pair.Key] && !slices.ContainsFunc(pair.Items, (*evidence.Probe).Carried) {
			ends[pair.Key.From], ends[pair.Key.To] = true, true
		}
	}
	return ends
}

// lostBare accepts the small requests that were lost on paths where padding was tried.
func lostBare(probes []*evidence.Probe) func(*evidence.Probe) bool {
	tried := each.Set(each.Map(each.Where(probes, isPaddedSYN), check.PathOf))
	return func(p *evidence.Probe) bool { return tried[p.Path] && !p.Padded() && p.LastSeen == evidence.WireOut }
}

// strictSources returns those that have discarded even the smallest padded probe on a path that works,
// as a rule on a socket's owner does, or an IPsec policy that goes by protocol.
func strictSources(c *check.Case) map[*evidence.Endpoint]bool {
	small := each.Where(c.Losses, func(p *evidence.Probe) bool {
		return p.Padded() && p.Size() <= bottomRung && p.LastSeen == evidence.SourceFilter && c.Works(p.Path)
	})
	return each.Set(each.Map(small, func(p *evidence.Probe) *evidence.Endpoint { return p.Source }))
}

// sortVanished parts the padded probes that vanished into those that may show a black hole, and the excused.
func sortVanished(c *check.Case) (telling, excused []*evidence.Probe) {
	reported, refusing, strict := newReports(c.Losses), refusingEnds(c.Telling), strictSources(c)
	carriedSYN := each.Set(each.Map(each.Where(c.Telling, func(p *evidence.Probe) bool { return isPaddedSYN(p) && p.Carried() }), (*evidence.Probe).Pair))
	for _, p := range each.Where(c.Losses, (*evidence.Probe).Vanished) {
		mtu := reported.mtuFor(p.Pair())
		// The error may have been sent, and lost with everything else for this source.
		deaf := !p.Source.OnLinkWith(p.Destination) && c.Found(p.Source.Device(), finding.LinkLoss) != nil
		refused := isPaddedSYN(p) && refusing[p.Source] && refusing[p.Destination] && !carriedSYN[p.Pair()]
		keptIn := strict[p.Source] && (p.LastSeen == evidence.SourceFilter || p.LastSeen == evidence.FollowUpHeld) && c.Largest(p.Pair()) == 0
		if 0 < mtu && mtu < p.Size() || deaf || refused || keptIn {
			excused = append(excused, p)
		} else {
			telling = append(telling, p)
		}
	}
	return telling, excused
}

func unclaimed(c *check.Case, probes []*evidence.Probe) []*evidence.Probe {
	return each.Where(probes, func(p *evidence.Probe) bool { return c.Claimant(p) == nil })
}
