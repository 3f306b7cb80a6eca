package hosts

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// routesThroughPorts finds cards that kept their addresses when they were put in a bridge. They ask
// for their neighbours' MACs, and the bridge gets the answers.
func routesThroughPorts(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(each.Where(c.Losses, c.IsUnclaimed), stalledPort) {
		port, lost := group.Key, group.Items
		if port.Link == nil {
			continue
		}
		master := port.Node.Host.Captor(port.Link)
		f := &finding.Finding{
			Code: finding.RouteConflict, Where: finding.On(port),
			Message: fmt.Sprintf("%s routes %s through %s, which is a port of %s", port.Node.GetName(), say.Peers(port.Node, lost), port.Link.GetName(), master.GetName()),
			Evidence: []string{
				describeRoute(lost[0]),
				fmt.Sprintf("Answers to %s go to %s, so %s learns no neighbour's MAC.", say.Resolution(lost[0].Source.Addr()), master.GetName(), port.Link.GetName()),
			},
			Remedy: say.MoveToMaster(port.Link, master),
			Claims: c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return stalledPort(p) == port }),
		}
		c, found = c.With(f), append(found, f)
	}
	return found
}

// stalledPort returns the port on which a lost packet waited for a MAC, or the zero device.
func stalledPort(p *evidence.Probe) evidence.Device {
	if !p.LastSeen.Stalled() {
		return evidence.Device{}
	}
	n := p.Way().From.Node
	if out := n.Host.Link(routedBy(p)); n.Host.Captor(out) != nil {
		return evidence.Device{Node: n, Link: out}
	}
	return evidence.Device{}
}
