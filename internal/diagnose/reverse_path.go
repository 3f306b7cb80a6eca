package diagnose

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
)

// reversePath returns the device on which a packet arrived, if rp_filter there discards it.
func reversePath(p *probe) (arrival *pb.Link, discarded bool) {
	receiver, seen := p.Receiver()

	if !inbound(p) || !p.Source.Addr().Is4() || len(seen.GetInterfaces()) == 0 || receiver.GetHop() == nil {
		return nil, false
	}
	arrival = p.Way().To.Node.Host.Link(seen.GetInterfaces()[len(seen.GetInterfaces())-1])
	back := receiver.GetHop().GetNextHop()
	switch arrival.GetReversePathFilter() {
	case pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT:
		return arrival, back.GetInterface() != arrival.GetName()
	case pb.ReversePathFilter_REVERSE_PATH_FILTER_LOOSE:
		return arrival, back == nil
	default:
		return nil, false
	}
}

func reversePathFilters(d *diagnosis) {
	// Where the way back is a dead end, the route is the cause and the filter a symptom.
	discarded := d.openWhere(func(p *probe) bool {
		_, discarded := reversePath(p)
		return discarded && d.hasWayBack(p)
	})
	arrivalOf := func(p *probe) device {
		arrival, _ := reversePath(p)
		return device{p.Way().To.Node, arrival}
	}
	for _, group := range each.GroupBy(discarded, arrivalOf) {
		at, sample := group.Key, group.Items[0]
		receiver, _ := sample.Receiver()
		finding := at.finding()
		finding.Direction = pb.Direction_DIRECTION_INGRESS
		finding.Message = fmt.Sprintf("%s: strict rp_filter discards what arrives from %s", at, peersOf(at.node, group.Items))
		finding.Evidence = []string{
			fmt.Sprintf("%s arrived on %s and were not admitted.", words.Count(len(group.Items), "probe"), at.link.GetName()),
			fmt.Sprintf("The way back to %s is %s.", sample.Way().From.Addr(),
				routeTaken(at.node.Host, receiver.GetHop(), sample.Way().From.Addr())),
		}
		finding.Remedy = fmt.Sprintf("Route the answers through %s. If the asymmetry is meant, run %s.",
			shell.Quote(at.link.GetName()), loosenReversePath(at.link.GetName()))
		c := d.explainDiscards(d.fail(ReversePathFilter, finding), group.Items)

		// The same route sends the host's own packets astray.
		ways := each.Distinct(group.Items, func(p *probe) pair { return p.Way().Reverse() })
		d.explain(c, d.openWhere(func(p *probe) bool { return slices.Contains(ways, p.Way()) && d.judgeRoute(p) != soundRoute }))
	}
}

// explainDiscards includes the senders that are still waiting for a MAC: the filter discards ARP too.
func (d *diagnosis) explainDiscards(c *cause, discarded []*probe) *cause {
	ways := setOf(each.Map(discarded, (*probe).Way))
	stalled := d.openWhere(func(p *probe) bool { return p.Place.Stalled() && ways[p.Way()] && !waitsForGateway(p) })
	return d.explain(c, slices.Concat(discarded, stalled))
}

func (d *diagnosis) hasWayBack(p *probe) bool {
	receiver, _ := p.Receiver()
	n := p.Way().To.Node
	return d.isUplink(n, n.Host.Link(receiver.GetHop().GetNextHop().GetInterface()))
}

// addUnroutableArrivals gives a bad route the packets that rp_filter discarded because of it.
func (d *diagnosis) addUnroutableArrivals(c *cause, n *node) {
	discarded := d.openWhere(func(p *probe) bool {
		_, discarded := reversePath(p)
		return discarded && p.Way().To.Node == n
	})
	if len(discarded) > 0 {
		d.explainDiscards(c, discarded)
		c.Evidence = append(c.Evidence, "With no way back, rp_filter also discards what arrives from them.")
	}
}
