package sweep

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// latecomers returns the paths whose probe vanished in the sweep, and that worked afterwards.
func latecomers(c *check.Case) (late []evidence.Path) {
	for doubt := range c.Doubts() {
		unnoted := doubt.Port.IsOneWay() && doubt.Destination.Node.GetTallyIncomplete() // It may have arrived.
		if c.SweptInVain(doubt) && !unnoted {
			late = append(late, doubt.Path)
		}
	}
	return late
}

// outages finds addresses to or from which the whole sweep was lost, and nothing afterwards.
func outages(c *check.Case) (found []*finding.Finding) {
	healed := finding.Paths(healedPaths(c))
	late := each.Where(latecomers(c), func(path evidence.Path) bool {
		witness := path.Destination.Node
		return witness.GetWitnessing() && !witness.GetTallyIncomplete() && !healed(path) && !changesHands(c, path) &&
			!slices.ContainsFunc(c.On(path), (*evidence.Probe).Lost)
	})
	for _, inbound := range []bool{true, false} {
		sideOf := func(path evidence.Path) check.Side {
			if inbound {
				return check.SidesOf(path)[1]
			}
			return check.SidesOf(path)[0]
		}
		for _, group := range each.GroupBy(late, sideOf) {
			enough := len(group.Items) > stats.FewestLosses && len(each.Distinct(group.Items, evidence.Path.Pair)) > 1
			if enough && !anySwept(c, group.Key) {
				found = append(found, describeOutage(group.Key, group.Items))
				late = each.Where(late, func(path evidence.Path) bool { return sideOf(path) != group.Key })
			}
		}
	}
	return found
}

// changesHands reports whether a path's MAC has been found on two hosts, whose packets then come and go.
func changesHands(c *check.Case, path evidence.Path) bool {
	return slices.ContainsFunc(c.Entries(), func(f *finding.Finding) bool {
		return f.Code == finding.MACDuplicate && f.Affects != nil && f.Affects(path)
	})
}

func anySwept(c *check.Case, s check.Side) bool {
	return slices.ContainsFunc(c.Endpoints, func(peer *evidence.Endpoint) bool {
		way := evidence.Pair{From: s.Endpoint, To: peer}
		if s.Inbound {
			way = way.Reverse()
		}
		return slices.ContainsFunc(c.Between(way), c.Swept)
	})
}

func describeOutage(s check.Side, late []evidence.Path) *finding.Finding {
	f := &finding.Finding{
		Code: finding.PacketLoss, Where: finding.On(s.Device()).Facing(!s.Inbound, s.Inbound), Affects: finding.Paths(late),
		Message:  fmt.Sprintf("all packets from %s were lost for a time", s.Device()),
		Evidence: []string{fmt.Sprintf("The first probe of each of %s never arrived. Every later one did.", words.Count(len(late), "path"))},
		Remedy:   "Look in the logs of the switches and routers on that way for what changed as the run began, and run again.",
	}
	if s.Inbound {
		f.Message = fmt.Sprintf("all packets to %s were lost for a time", s.Device())
	}
	if routed := !slices.ContainsFunc(late, func(path evidence.Path) bool { return path.Source.OnLinkWith(path.Destination) }); routed && s.Inbound {
		f.Harmless = true
		f.Remedy = "Nothing, if the next run is clean: some routers drop packets while they seek a host's MAC."
	}
	return f
}

// healedPaths returns the paths that came to work after the sweep had found their ends on two sides
// of a partition. Stray losses leave no such cut.
func healedPaths(c *check.Case) []evidence.Path {
	late := latecomers(c)
	if len(late) <= stats.FewestLosses {
		return nil
	}
	heard := func(path evidence.Path) bool {
		doubt, doubted := c.Doubt(path)
		return !doubted || doubt.Tried() && !doubt.Vanished()
	}
	sides := disjoint.Sets[*evidence.Endpoint]{}
	for way := range c.Pairs() {
		if sides.Root(way.From) != sides.Root(way.To) && slices.ContainsFunc(c.Between(way), heard) {
			sides.Join(way.From, way.To)
		}
	}
	across := each.Where(late, func(path evidence.Path) bool { return sides.Root(path.Source) != sides.Root(path.Destination) })
	if len(across) <= stats.FewestLosses {
		return nil
	}
	return across
}

// healedSplit leaves those paths unchecked: they have not shown that they can be relied on.
func healedSplit(c *check.Case) []check.Caveat {
	healed := healedPaths(c)
	if len(healed) == 0 {
		return nil
	}
	return []check.Caveat{{
		Unchecks: finding.Paths(healed),
		Why:      "the network was split when the run began, and healed or answered late; run again, on a slow network with a longer --probe-timeout",
	}}
}
