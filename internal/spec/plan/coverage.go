package plan

import (
	"fmt"
	"math"
	"strconv"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// coverage counts what a sampled plan's rows hold. It is nil for all pairs.
func (d *Draft) coverage(plan Plan) *pb.Coverage {
	if d.sample == nil {
		return nil
	}
	pairs, crossed := map[couple]bool{}, map[[2]group]bool{}
	coverage := &pb.Coverage{GroupsSampled: d.sample.groupsSampled}
	groups := each.Map(plan.ordered, groupsOf)
	for _, row := range plan.Rows {
		for position := range spans.Set(row.GetDestinations()).All() {
			pairs[coupleOf(plan.ordered[row.GetSource()].host, plan.ordered[position].host)] = true
			for _, from := range groups[row.GetSource()] {
				for _, to := range groups[position] {
					if from == to || from.link != "" || from.kind() != to.kind() || crossed[[2]group{from, to}] {
						continue
					}
					if crossed[[2]group{from, to}], crossed[[2]group{to, from}] = true, true; from.zone != "" {
						coverage.ZonePairs++
					} else {
						coverage.SubnetPairs++
					}
				}
			}
		}
	}
	coverage.Pairs, coverage.AllPairs = uint64(len(pairs)), d.countPairs()
	return coverage
}

// countPairs returns how many pairs of nodes the rules ask for. It goes by sets, and visits no pair.
func (d *Draft) countPairs() uint64 {
	type address struct {
		party int32
		is4   bool
	}
	addresses := func(n *node) (found []address) {
		for _, e := range n.endpoints {
			for _, party := range d.demands.parts[e.profile].parties {
				found = append(found, address{party, e.Addr().Is4()})
			}
		}
		return found
	}
	holding := map[address][]*roster.Member{}
	for _, n := range d.nodes {
		for _, a := range addresses(n) {
			holding[a] = append(holding[a], n.member)
		}
	}
	holders := map[address]*roster.Set{}
	for a, members := range holding {
		holders[a] = d.policy.SetOf(members...)
	}
	farEnds := map[address][]*roster.Set{}
	for i := range d.policy.Rules {
		for _, is4 := range []bool{true, false} {
			from, to := address{d.parties.from[i], is4}, address{d.parties.to[i], is4}
			farEnds[from] = append(farEnds[from], holders[to])
			farEnds[to] = append(farEnds[to], holders[from])
		}
	}
	peersOf := map[address]*roster.Set{}
	for a, sets := range farEnds {
		peersOf[a] = roster.Union(sets...)
	}
	var ends uint64
	for _, n := range d.nodes {
		peers := roster.Union(each.Map(addresses(n), func(a address) *roster.Set { return peersOf[a] })...)
		if only := d.policy.Only; only != nil && !only.Has(n.member) {
			peers = peers.And(only)
		}
		ends += uint64(peers.Len())
		if peers.Has(n.member) {
			ends--
		}
	}
	return ends / 2
}

// Partial reports whether a sample has left pairs out.
func Partial(coverage *pb.Coverage) bool { return coverage.GetPairs() < coverage.GetAllPairs() }

// Share returns a partial sample's part of all pairs, such as "0.16%". It rounds down.
func Share(coverage *pb.Coverage) string {
	percent, scale := 100*float64(coverage.GetPairs())/float64(coverage.GetAllPairs()), 1.0
	for percent > 0 && percent*scale < 10 {
		scale *= 10
	}
	return strconv.FormatFloat(math.Floor(percent*scale)/scale, 'f', -1, 64) + "%"
}

// FewerPairs names the flags by which a run would check fewer pairs than this one.
func (s *Scope) FewerPairs() string {
	if s.Sample > 0 {
		return "a smaller --sample or --only"
	}
	return "--sample"
}

// CoverageNotes says what a sample holds, and what it could miss.
func (s *Scope) CoverageNotes(coverage *pb.Coverage) []string {
	switch {
	case coverage == nil:
		return nil
	case !Partial(coverage):
		return []string{fmt.Sprintf("--sample %d leaves no pair of nodes out.", s.Sample)}
	}
	held := fmt.Sprintf("The sample is %d of %d pairs of nodes (%s)", coverage.GetPairs(), coverage.GetAllPairs(), Share(coverage))
	if widened := coverage.GetWidenedPairs(); widened > 0 {
		held += fmt.Sprintf(", %d of them added around failures", widened)
	}
	var spanned []string
	if n := coverage.GetSubnetPairs(); n > 0 {
		spanned = append(spanned, words.Count(n, "pair")+" of subnets")
	}
	if n := coverage.GetZonePairs(); n > 0 {
		spanned = append(spanned, words.Count(n, "pair")+" of zones")
	}
	if spanned != nil {
		held += ", across " + words.List(spanned)
	}
	missed := "A fault on a single pair outside it would be missed"
	if coverage.GetGroupsSampled() {
		missed += ", as would one between two subnets or zones, which are too many to pair them all"
	}
	repeat := fmt.Sprintf("--sample-seed %d repeats it", s.SampleSeed)
	if len(s.Recheck) > 0 {
		repeat += fmt.Sprintf(", but for %s kept for having failed in an earlier run", words.Count(len(s.Recheck), "pair"))
	}
	return []string{fmt.Sprintf("%s. %s. %s.", held, missed, repeat)}
}
