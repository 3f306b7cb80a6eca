package hosts

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// routesWithoutCarrier finds routes through a card that is unplugged, and has no checked address
// that would have shown it. The kernel goes on using such a route.
func routesWithoutCarrier(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(each.Where(c.Losses, c.IsUnclaimed), unpluggedWayOut) {
		card, lost := group.Key, group.Items
		if card.Link == nil {
			continue
		}
		showsCard := func(p *evidence.Probe) bool {
			return card.Node.Host.Stack(card.Node.Host.Link(routedBy(p))).Has(card.Link.GetName())
		}
		f := &finding.Finding{
			Code: finding.RouteConflict, Where: finding.On(card).Egress(),
			Claims:   slices.Concat(drawnInto(c, card, nil), discardedInReturn(c, lost)),
			Message:  fmt.Sprintf("%s routes %s through %s, which has no carrier", card.Node.GetName(), say.Peers(card.Node, lost), card.Link.GetName()),
			Evidence: each.AtMost(1, each.Map(each.Where(lost, showsCard), describeRoute)),
			Remedy:   fmt.Sprintf("Check the cable and %s, or remove the route. %s", say.SwitchPort(card.Link), skipDeadRoutes(lost[0])),
		}
		c, found = c.With(f), append(found, f)
	}
	return found
}

// unpluggedWayOut returns the card without carrier that a lost packet was routed to, or the zero device.
func unpluggedWayOut(p *evidence.Probe) evidence.Device {
	if p.Framed() || p.LastSeen.Arrived() || evidence.Blocks(p.Firewall()) || leftAgainstRoute(p) {
		return evidence.Device{}
	}
	n, hop := p.Way().From.Node, p.Sender().GetHop()
	ways := []*pb.NextHop{hop.GetNextHop()}
	// Of several next hops, a look-up need not give the one that a socket took.
	if route := n.Host.RouteIn(hop.GetTable(), p.Way().To.Addr()); p.Departure() == nil && len(route.GetNextHops()) > 1 {
		ways = route.GetNextHops()
	}
	for _, way := range ways {
		out := n.Host.Link(way.GetInterface())
		for _, link := range slices.Backward(n.Host.Stack(out).Links) {
			if !topology.Running(link) && n.Host.Reach(out) == topology.Uplink {
				return evidence.Device{Node: n, Link: link}
			}
		}
	}
	return evidence.Device{}
}

// drawnInto returns the packets that a route gave to a card without carrier, beside those of its own addresses.
func drawnInto(c *check.Case, card evidence.Device, own []*evidence.Endpoint) []*evidence.Probe {
	return c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
		return unpluggedWayOut(p) == card && !slices.ContainsFunc(own, p.Touches)
	})
}

// discardedInReturn returns what rp_filter discards, ARP included, because the way back is that of some lost packets.
func discardedInReturn(c *check.Case, lost []*evidence.Probe) []*evidence.Probe {
	ways := each.Set(each.Map(lost, (*evidence.Probe).Way))
	discarded := c.Unclaimed(func(p *evidence.Probe) bool { return ways[p.Way().Reverse()] && failsReversePath(p) })
	return slices.Concat(discarded, stalledByFilter(c, discarded))
}

func skipDeadRoutes(lost *evidence.Probe) string {
	family := "ipv6"
	if lost.Source.Addr().Is4() {
		family = "ipv4"
	}
	return fmt.Sprintf("%s makes the kernel pass over such routes.", shell.Command{"sysctl", "-w", "net." + family + ".conf.all.ignore_routes_with_linkdown=1"})
}
