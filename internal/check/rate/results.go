package rate

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Results returns what the transfers show of each card and slave, by network.
func Results(c *check.Case) (rates []*pb.LinkRate) {
	for _, n := range newSurvey(c.Evidence).networks {
		lanes := each.Where(n.lanes(), func(l *lane) bool { return l.measured() || !l.side.measuredWhole() })
		slices.SortStableFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.side.Position, b.side.Position) })
		for _, link := range each.GroupBy(lanes, func(l *lane) evidence.Device { return l.Device }) {
			rate := &pb.LinkRate{Node: link.Key.Node.GetName(), Interface: link.Key.Link.GetName(), Network: n.name}
			for _, l := range each.Where(link.Items, (*lane).measured) {
				figure := &pb.OneWayRate{
					BitsPerSecond: l.best.GetLoad().GetBitsPerSecond(), ExpectedBitsPerSecond: uint64(l.expected),
					AtLeast: l.best.limit() != "" && !l.slow(), Low: l.low(), Unchecked: words.Clean(l.doubt()),
				}
				if l.side.Inbound {
					rate.Ingress = figure
				} else {
					rate.Egress = figure
				}
			}
			rates = append(rates, rate)
		}
	}
	return rates
}

func caveats(c *check.Case) []check.Caveat {
	if !c.Report.GetRequest().GetThroughput() {
		return nil
	}
	s := newSurvey(c.Evidence)
	return slices.Concat(unmeasuredSides(c, s), doubtfulLanes(s), unusedCables(s), slowMajorities(s))
}

func (s *survey) allSides() (all []*side) {
	for _, n := range s.networks {
		all = append(all, n.sides...)
	}
	return all
}

func (s *side) measured() bool { return slices.ContainsFunc(s.lanes, (*lane).measured) }

// listSides names an interface once if both its directions are meant.
func listSides(sides []*side) string {
	return words.List(each.Map(each.GroupBy(sides, (*side).Device), func(link each.Group[evidence.Device, *side]) string {
		switch {
		case len(each.Distinct(link.Items, func(s *side) bool { return s.Inbound })) > 1:
			return "of " + link.Key.String()
		case link.Items[0].Inbound:
			return "into " + link.Key.String()
		default:
			return "out of " + link.Key.String()
		}
	}))
}

func unmeasuredSides(c *check.Case, s *survey) (notes []check.Caveat) {
	r := newRouter(c)
	why := func(s *side) string { return cmp.Or(s.failure, r.obstacleTo(s)) }
	for _, alike := range each.GroupBy(each.Where(s.allSides(), func(s *side) bool { return !s.measured() }), why) {
		notes = append(notes, check.Unchecked(true, "The rate %s was not measured: %s.", listSides(alike.Items), alike.Key))
	}
	return notes
}

// NoTime is the failure of a transfer that the run's timeout left no room for.
const NoTime = "the run had no time left; raise --timeout"

// obstacleTo says why a side had no transfer.
func (r router) obstacleTo(s *side) string {
	reason := noTCP
	for _, peer := range s.network.members {
		_, obstacle := r.route(s.towards(peer))
		if obstacle == "" {
			return NoTime
		}
		if reason == noTCP {
			reason = obstacle
		}
	}
	return reason
}

func doubtfulLanes(s *survey) (notes []check.Caveat) {
	for _, alike := range each.GroupBy(s.lanes(), (*lane).doubt) {
		if alike.Key != "" {
			// Where only its peers are slow, a finding or their cards say all that there is to say.
			blocking := slices.ContainsFunc(alike.Items, func(l *lane) bool { return !l.heldBackByPeers() })
			notes = append(notes, check.Unchecked(blocking, "The rate %s was low, and is unchecked: %s.", words.List(each.Map(alike.Items, (*lane).String)), alike.Key))
		}
	}
	return notes
}

func unusedCables(s *survey) (notes []check.Caveat) {
	var unused []*lane
	var whole []*side
	var standbys []string
	for _, own := range each.Where(s.allSides(), (*side).measured) {
		switch missed := each.Where(own.lanes, func(l *lane) bool { return !l.measured() }); {
		case own.measuredWhole():
			whole = append(whole, own)
		case len(missed) > 0 && own.failure != "":
			notes = append(notes, check.Unchecked(true, "The rate %s was not measured: %s.", words.List(each.Map(missed, (*lane).String)), own.failure))
		default:
			unused = append(unused, missed...)
		}
		for _, slave := range each.Where(own.Stack.Slaves, own.Stack.Standby) {
			standbys = append(standbys, evidence.Device{Node: own.Node, Link: slave}.String())
		}
	}
	if len(unused) > 0 {
		notes = append(notes, check.Note("The rate %s was not measured: no connection took that way.", words.List(each.Map(unused, (*lane).String))))
	}
	if len(whole) > 0 {
		notes = append(notes, check.Note("The rate %s is that of all its cables together: no connection was seen to keep to one.", listSides(whole)))
	}
	if len(standbys) > 0 {
		notes = append(notes, check.Note("The rate of %s was not measured: a standby carries no connection.", words.List(each.Unique(standbys))))
	}
	return notes
}

// slowMajorities points out networks in which the fast links are the few, so that no other is at fault for differing.
func slowMajorities(s *survey) (notes []check.Caveat) {
	for _, n := range s.networks {
		lagging := each.Where(n.lanes(), func(l *lane) bool { return l.lags() && !l.low() && l.best.limit() == "" })
		if len(lagging) > 0 {
			notes = append(notes, check.Note("On %s a few links carry up to %s, and most far less, such as %s %s. Only a link that is slower than most is reported.",
				n.name, say.Bits(n.fastest), say.Bits(lagging[0].carried()), lagging[0]))
		}
	}
	return notes
}
