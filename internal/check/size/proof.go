package size

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// proveSize leaves open the paths of a pair that has lost a full-size packet and carried none as
// large, or that was due one and has none on record. Where none could be sent, a note says so.
func proveSize(c *check.Case) check.Question {
	vanished, _ := sortVanished(c)
	inDoubt := map[evidence.Pair]bool{}
	for _, p := range vanished {
		if !p.Framed() && p.Size() > c.Largest(p.Pair()) && !toleratesLoss(c, p) {
			inDoubt[p.Pair()] = true
		}
	}
	missed := missedPairs(c)
	return func(path evidence.Path) check.Answer {
		switch {
		case needsOneOf(missed, path):
			return check.Open("no capture shows whether a full-size packet arrived; run again")
		case !needsOneOf(inDoubt, path):
			return check.NotAsked
		case path.Counted() && inDoubt[path.Pair()]:
			return check.Open(fmt.Sprintf("a full-size packet was lost, and %s counts connections to %s, so it was not repeated; add a port that it does not count",
				path.Destination.Node.GetName(), path.Port))
		default:
			return check.Open("no full-size packet got through, and too few were lost to tell why; run again")
		}
	}
}

// needsOneOf reports whether a path's requests go one of some ways, or its answers do, and no other path stands for that way.
func needsOneOf(ways map[evidence.Pair]bool, path evidence.Path) bool {
	back := path.Pair().Reverse()
	return len(ways) > 0 && (ways[path.Pair()] || ways[back] && path.Port.IsTCP() && back.OnlyAnswers())
}

// missedPairs returns those that could take a full-size packet, and of which none was seen to arrive or to be lost.
func missedPairs(c *check.Case) map[evidence.Pair]bool {
	if !c.SizedEveryPair() {
		return nil
	}
	seen, missed := map[evidence.Pair]bool{}, map[evidence.Pair]bool{}
	for _, p := range c.Probes {
		if p.Padded() && p.LastSeen != evidence.Unsent && p.LastSeen != evidence.Unplaced {
			seen[p.Pair()] = true
		}
	}
	due := func(path evidence.Path) bool { return check.Paddable(c.Evidence, path) && !path.Counted() }
	note := func(way evidence.Pair) {
		if way.ProvedSize() == 0 && !seen[way] && slices.ContainsFunc(c.Between(way), due) {
			missed[way] = true
		}
	}
	for pair := range c.Pairs() {
		note(pair)
	}
	for way := range c.AnswerWays() {
		note(way)
	}
	return missed
}

// toleratesLoss reports whether a warning has shown that a vanished probe's size does no harm.
func toleratesLoss(c *check.Case, p *evidence.Probe) bool {
	switch f := c.Claimant(p); {
	case f == nil || !f.Harmless:
		return false
	case f.Code == finding.RateLimit: // It has crossed the network, and the host has said why it dropped it.
		return p.LastSeen.Arrived()
	default:
		return f.Code == finding.MTUBlackhole
	}
}

func caveats(c *check.Case) (notes []check.Caveat) {
	if _, excused := sortVanished(c); len(excused) > 0 {
		notes = append(notes, check.Caveat{Excuses: excused})
	}
	if unsized := unsizedSources(c); len(unsized) > 0 {
		notes = append(notes, check.Note("Packet size was not checked from %s: a real service is handed no data, and some firewalls refuse a padded SYN. Add icmp or a free UDP port.",
			words.List(each.Distinct(unsized, func(e *evidence.Endpoint) string { return e.Device().String() }))))
	}
	if paths := unsizedAnswers(c); len(paths) > 0 {
		notes = append(notes, check.Note("The size of answers was not checked from %s to %s: no path that way took a full-size packet. Allow icmp that way, or add a rule for a port that is open.",
			say.Destinations(paths), say.Sources(paths)))
	}
	narrow := each.Where(c.Telling, func(p *evidence.Probe) bool { return p.ReportedMTU() > 0 })
	for _, alike := range each.GroupBy(narrow, (*evidence.Probe).ReportedMTU) {
		paths := each.Map(alike.Items, check.PathOf)
		notes = append(notes, check.Note("The path MTU from %s to %s is %d, and a router reports it properly.", say.Sources(paths), say.Destinations(paths), alike.Key))
	}
	return notes
}

// unsizedSources returns the addresses from which small packets passed, and nothing is known of large ones.
func unsizedSources(c *check.Case) []*evidence.Endpoint {
	sized := map[*evidence.Endpoint]bool{}
	for _, p := range c.Telling {
		if p.Padded() && (p.Carried() || c.Claimant(p) != nil) {
			sized[p.Source] = true
		}
	}
	sizable := func(path evidence.Path) bool {
		return path.Witnessed() && !path.Interrupted() && c.Swept(path) && !path.Counted()
	}
	return each.Where(c.Endpoints, func(e *evidence.Endpoint) bool {
		return !sized[e] && slices.ContainsFunc(c.Endpoints, func(peer *evidence.Endpoint) bool {
			pair := evidence.Pair{From: e, To: peer}
			return pair.ProvedSize() == 0 && slices.ContainsFunc(c.Between(pair), sizable)
		})
	})
}

// unsizedAnswers returns a working path for each way that carries only answers, and may not carry full-size ones.
func unsizedAnswers(c *check.Case) (paths []evidence.Path) {
	if !c.SizedEveryPair() {
		return nil
	}
	reported := newReports(c.Losses)
	blamed := each.Set(each.Map(each.Where(c.Losses, func(p *evidence.Probe) bool { return p.Padded() && c.Claimant(p) != nil }), (*evidence.Probe).Pair))
	answered := func(path evidence.Path) bool {
		return path.Port.IsTCP() && path.Witnessed() && !path.Interrupted() && !path.Borrowed() && c.Swept(path)
	}
	for way := range c.AnswerWays() {
		if c.Largest(way) < cmp.Or(reported.mtuFor(way), check.CommonSize(way.On(port.ICMP))) && !blamed[way] {
			paths = append(paths, each.AtMost(1, each.Where(c.Between(way.Reverse()), answered))...)
		}
	}
	return paths
}
