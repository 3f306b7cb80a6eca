package hosts

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func linksDown(c *check.Case) (found []*finding.Finding) {
	for _, group := range each.GroupBy(c.Endpoints, lowestDown) {
		if group.Key.Link != nil {
			found = append(found, linkDown(c, group.Key, group.Items))
		}
	}
	return found
}

// lowestDown returns the device that takes those above it along, or the zero one if all are running.
func lowestDown(e *evidence.Endpoint) evidence.Device {
	for _, link := range slices.Backward(e.Stack.Links) {
		if !topology.Running(link) && (!link.GetUp() || len(e.Uplinks) == 0) { // A link that only holds addresses needs no carrier.
			return evidence.Device{Node: e.Node, Link: link}
		}
	}
	return evidence.Device{}
}

func linkDown(c *check.Case, down evidence.Device, carried []*evidence.Endpoint) *finding.Finding {
	f := &finding.Finding{
		Code: finding.LinkDown, Where: finding.On(down), Claims: lossesAt(c, carried...),
		Evidence: []string{"It carries " + say.Addresses(carried) + "."},
	}
	if !down.Link.GetUp() {
		f.Message = fmt.Sprintf("%s is administratively down", down)
		f.Remedy = "Bring it up, and find out why its configuration did not."
		return f
	}
	f.Message = fmt.Sprintf("%s has no carrier", down)
	f.Remedy = "Check the cable and " + say.SwitchPort(carried[0].Cables()...) + "."
	if topology.IsTunnel(down.Link) {
		f.Remedy = say.CheckTunnel(down.Link)
	}
	if drawn := drawnInto(c, down, carried); len(drawn) > 0 {
		f.Claims = slices.Concat(f.Claims, drawn, discardedInReturn(c, drawn))
		f.Evidence = append(f.Evidence, "Its route still comes first, and takes the packets of the host's other addresses too.", describeRoute(drawn[0]))
		f.Remedy += " If it is not meant to be in use, take it down. " + skipDeadRoutes(drawn[0])
	}
	if down.Link.GetBond() != nil {
		f.Evidence = append(f.Evidence, each.Map(down.Node.Host.Members(down.Link), say.SlaveState)...)
	}
	return f
}
