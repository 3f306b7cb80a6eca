package hosts

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// muteUplinks finds one of a routed host's several uplinks by which nothing of a port arrives,
// while the same traffic does by the others.
func muteUplinks(c *check.Case) (found []*finding.Finding) {
	for _, e := range each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return len(e.Uplinks) > 1 }) {
		sent := each.Where(c.LegsFrom[e], func(l evidence.Leg) bool { return l.Small() && c.IsFairSample(l) })
		for _, uplink := range e.Uplinks {
			by := each.Where(sent, func(l evidence.Leg) bool { return leavesBy(l, uplink) })
			var lost []evidence.Leg
			for _, stream := range each.GroupBy(by, streamOf) {
				if each.Count(stream.Items, evidence.Leg.IsLost) == len(stream.Items) {
					lost = append(lost, each.Where(stream.Items, func(l evidence.Leg) bool { return c.Delivers(l.Channel()) })...)
				}
			}
			if len(lost) >= check.ManyFlows {
				found = append(found, muteUplink(c, e, uplink, lost))
			}
		}
	}
	return found
}

func streamOf(l evidence.Leg) evidence.Stream { return l.Channel().Stream }

func leavesBy(l evidence.Leg, link *pb.Link) bool {
	left := l.Probe.Trace.GetAtSource().GetRequest()
	if l.Reply {
		left = l.Probe.Trace.GetAtDestination().GetAnswer()
	}
	return slices.Contains(left.GetInterfaces(), link.GetName())
}

func muteUplink(c *check.Case, e *evidence.Endpoint, uplink *pb.Link, lost []evidence.Leg) *finding.Finding {
	at := evidence.Device{Node: e.Node, Link: uplink}
	streams := each.Set(each.Map(lost, streamOf))
	sendsBy := func(path evidence.Path) bool {
		return path.Source == e && streams[evidence.Stream{Port: path.Port}] || path.Destination == e && streams[evidence.Stream{Port: path.Port, Reply: true}]
	}
	explained := func(l evidence.Leg) bool { return c.IsUnclaimedLeg(l) && leavesBy(l, uplink) && streams[streamOf(l)] }
	return &finding.Finding{
		Code: finding.LinkLoss, Where: finding.On(at).Egress(), Affects: sendsBy, Masks: sendsBy,
		Claims:  check.ProbesOf(each.Where(c.LegsFrom[e], explained)),
		Message: fmt.Sprintf("%s: the flows that %s sends by this uplink never arrive", at, e.Addr()),
		Evidence: []string{fmt.Sprintf("%s left by it on %s, and none arrived. The same traffic arrives by the host's other uplinks.",
			words.Count(len(lost), "packet"), say.Ports(check.ProbesOf(lost)))},
		Remedy: fmt.Sprintf("Check %s, and the routes and ACLs of the router behind it. Until then, withdraw its next hop.", say.SwitchPort(uplink)),
	}
}
