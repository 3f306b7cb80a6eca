package hosts

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func reversePathFilters(c *check.Case) (found []*finding.Finding) {
	// Where the way back is a dead end, the route is the cause and the filter a symptom.
	discarded := c.Unclaimed(func(p *evidence.Probe) bool { return failsReversePath(p) && hasWayBack(p) })
	for _, group := range each.GroupBy(discarded, arrivalOf) {
		f := reversePathFilter(group.Key, group.Items)
		f.Claims = slices.Concat(group.Items, stalledByFilter(c, group.Items), misroutedBack(c, group.Items))
		found = append(found, f)
	}
	return found
}

// arrivalOf returns the device on which a lost packet came in. Its Link is nil if it was seen on none.
func arrivalOf(p *evidence.Probe) evidence.Device {
	at := evidence.Device{Node: p.Way().To.Node}
	_, seen := p.Receiver()
	for _, name := range seen.GetInterfaces() {
		if link := at.Node.Host.Link(name); link.GetVrfTable() == 0 {
			at.Link = link
		}
	}
	return at
}

// wayBack returns the receiver's route to the sender of a lost packet.
func wayBack(p *evidence.Probe) *pb.Hop {
	receiver, _ := p.Receiver()
	return receiver.GetHop()
}

func hasWayBack(p *evidence.Probe) bool {
	n := p.Way().To.Node
	return isUplink(n, n.Host.Link(wayBack(p).GetNextHop().GetInterface()))
}

// failsReversePath reports whether rp_filter discards a packet where it arrived.
func failsReversePath(p *evidence.Probe) bool {
	if !p.LastSeen.DiscardedOnArrival() || !p.Source.Addr().Is4() || wayBack(p) == nil {
		return false
	}
	switch arrival, back := arrivalOf(p).Link, wayBack(p).GetNextHop(); arrival.GetReversePathFilter() {
	case pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT:
		// Any next hop of a route that has several will do.
		route := p.Way().To.Node.Host.RouteIn(wayBack(p).GetTable(), p.Way().From.Addr())
		return back.GetInterface() != arrival.GetName() && (len(route.GetNextHops()) < 2 || !topology.LeadsBy(route, arrival))
	case pb.ReversePathFilter_REVERSE_PATH_FILTER_LOOSE:
		return back == nil
	default:
		return false
	}
}

// stalledByFilter returns the probes whose senders are still waiting for a MAC: the filter discards ARP too.
func stalledByFilter(c *check.Case, discarded []*evidence.Probe) []*evidence.Probe {
	ways := each.Set(each.Map(discarded, (*evidence.Probe).Way))
	return c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && ways[p.Way()] && !p.WaitsForGateway() })
}

// misroutedBack returns the host's own packets that the same route sends astray.
func misroutedBack(c *check.Case, discarded []*evidence.Probe) []*evidence.Probe {
	ways := each.Set(each.Map(discarded, (*evidence.Probe).Way))
	return c.Unclaimed(func(p *evidence.Probe) bool { return ways[p.Way().Reverse()] && judgeRoute(c, p) != soundRoute })
}

func reversePathFilter(at evidence.Device, discarded []*evidence.Probe) *finding.Finding {
	link, sender := at.Link.GetName(), discarded[0].Way().From.Addr()
	return &finding.Finding{
		Code: finding.ReversePathFilter, Where: finding.On(at).Ingress(),
		Message: fmt.Sprintf("%s: strict rp_filter discards what arrives from %s", at, say.Peers(at.Node, discarded)),
		Evidence: []string{
			fmt.Sprintf("%s arrived on %s and were not admitted.", words.Count(len(discarded), "probe"), link),
			fmt.Sprintf("The way back to %s is %s.", sender, say.Route(at.Node.Host, wayBack(discarded[0]), sender)),
			describeWayBack(discarded[0]),
		},
		Remedy: fmt.Sprintf("Route the answers through %s. If the asymmetry is meant, run %s.", shell.Quote(link), say.LoosenReversePath(link)),
	}
}
