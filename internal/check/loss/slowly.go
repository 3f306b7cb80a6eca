package loss

import (
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// Slow probes stay under the five a second that strict hosts allow.
	slowProbes = 12
	slowGap    = 220 * time.Millisecond
	// mostSlowlySized bounds the pairs that get their full-size packet slowly, and so the time that it takes.
	mostSlowlySized = 8
	smallPadding    = 128
)

// LastRank is that of the last rule which may ask for slow probes.
const LastRank = check.ErraticLoss

// sendSlowly serves where the loss may be a rate limit that the run itself has run into. It takes
// seconds, so it has a round of its own.
func (s *seeker) sendSlowly() {
	if !slices.ContainsFunc(s.Probes, mayBeLimited) {
		return
	}
	for _, f := range s.Diagnose() {
		if len(f.RetrySlowly) == 0 {
			continue
		}
		var orders []check.Order
		for i := range slowProbes {
			orders = append(orders, check.Order{Flow: evidence.Flow{Path: f.RetrySlowly[i%len(f.RetrySlowly)]}, Method: pb.Method_METHOD_SOCKET})
		}
		for i, order := range append(orders, s.sizesInDoubt(f.RetrySlowly)...) {
			order.Purpose, order.Delay = pb.Purpose_PURPOSE_PACED, time.Duration(i+2)*slowGap // The limit has to recover from the last round first.
			s.Add(order)
		}
	}
}

// mayBeLimited spares a run the diagnosis if all that it lost was dropped on hosts, and by no rule with a limit.
func mayBeLimited(p *evidence.Probe) bool {
	return p.Lost() && p.Firewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_LIMIT || slices.ContainsFunc(p.Legs(), evidence.Leg.IsLost)
}

// sizesInDoubt returns full-size packets for the pairs that have carried none. The first gets enough to show a black hole.
func (s *seeker) sizesInDoubt(lossy []evidence.Path) (orders []check.Order) {
	troubled, carried := map[*evidence.Endpoint]bool{}, map[evidence.Pair]int{}
	for _, path := range lossy {
		troubled[path.Destination] = true
	}
	for _, p := range each.Where(s.Probes, (*evidence.Probe).Carried) {
		carried[p.Pair()] = max(carried[p.Pair()], p.Size())
	}
	lost := each.Where(s.Probes, func(p *evidence.Probe) bool {
		return p.Vanished() && !p.Framed() && troubled[p.Destination] && p.Size() > max(carried[p.Pair()], p.Pair().ProvedSize())
	})
	for i, pair := range each.AtMost(mostSlowlySized, each.GroupBy(lost, (*evidence.Probe).Pair)) {
		flow, full := evidence.Flow{Path: pair.Items[0].Path}, pair.Items[0].Size()
		sizes := []int{full}
		if i == 0 {
			// What common encapsulations leave, and then Ethernet's and IPv6's least.
			likely := each.Where([]int{full - 50, full - 100, 1500, 1280, smallPadding}, func(size int) bool { return smallPadding <= size && size < full })
			sizes = append(slices.Repeat(sizes, evidence.ConvincingLosses), likely...)
		}
		for _, size := range sizes {
			orders = append(orders, check.Padded(flow, size))
		}
	}
	return orders
}
