package pods

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/mend"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Readings returns what to ask the nodes. A node's own packet does not meet the rules for its pods'
// packets, so where it got through, those are read at both ends, for one pod of each.
func Readings(network *evidence.Pods) (readings []*pb.PodReading) {
	asked := map[way]map[*evidence.Node]bool{}
	for path := range network.Paths() {
		from, sender := network.FirstPodOf(path.Source), wayOf(path, true)
		if path.Method() != pb.PodMethod_POD_METHOD_SYN || !path.Destination.IsPod() || from == nil || !network.Works(path) || asked[sender][path.Destination.Node] {
			continue
		}
		if asked[sender] == nil {
			asked[sender] = map[*evidence.Node]bool{}
		}
		asked[sender][path.Destination.Node] = true
		for _, atDestination := range []bool{false, true} {
			if reading := (&pb.PodReading{Source: from.Position, Destination: path.Destination.Position, AtDestination: atDestination}); !network.Reader(reading).Hidden() {
				readings = append(readings, reading)
			}
		}
	}
	return readings
}

// IsTelling reports whether a reading may show a fault.
func IsTelling(network *evidence.Pods, reading *pb.PodReading) bool {
	return stoppingRule(network, reading) != nil || divertingRule(network, reading) != nil
}

func stoppingRule(network *evidence.Pods, reading *pb.PodReading) *pb.FirewallMatch {
	if match := reading.GetPassage().GetFirewall(); evidence.Blocks(match) && !isPolicyRule(match, network.Reader(reading)) {
		return match
	}
	return nil
}

// divertingRule leaves out the rules that take the node's own packets too, which have got through.
func divertingRule(network *evidence.Pods, reading *pb.PodReading) *pb.RoutingRule {
	from, to := network.Ends[reading.GetSource()], network.Ends[reading.GetDestination()]
	if reading.GetAtDestination() || reading.GetPassage().GetHop() == nil {
		return nil
	}
	rule := capturingRule(from.Node, from.Addr, to.Addr, reading.GetPassage())
	if rule == nil || topology.Selects(rule, packetOf(ownAddress(nil, from.Node, to.Addr.Is4()), to.Addr)) {
		return nil
	}
	return rule
}

// foreseenBlocks reports the firewalls that leave pods no way to each other, though their nodes have one.
func (in *inquiry) foreseenBlocks(earlier []*finding.Finding) (found []*finding.Finding) {
	stopped := each.Where(in.Pods.GetReadings(), func(reading *pb.PodReading) bool { return stoppingRule(in.Pods, reading) != nil })
	for _, group := range each.GroupBy(stopped, in.readerOf) {
		node, first := group.Key, group.Items[0]
		match, from, to := first.GetPassage().GetFirewall(), in.Pods.Ends[first.GetSource()], in.Pods.Ends[first.GetDestination()]
		inbound := each.Count(group.Items, (*pb.PodReading).GetAtDestination)
		f := &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{Node: node.GetName()}.Facing(inbound < len(group.Items), inbound > 0), NamesDropper: true,
			Message:  fmt.Sprintf("%s's firewall %s the pod traffic that it should forward", node.GetName(), verbOf(match)),
			Evidence: append(say.Rule(match), fmt.Sprintf("The ruleset leaves %s no way to %s. That was read, and no such packet was sent.", from, to)),
			Commands: mend.Forward(node, match, in.rangeOf(from.Addr)),
		}
		f.Remedy = ruleRemedy(match, "Accept the pod range", f)
		found = append(found, in.affecting(f, group.Items, earlier))
	}
	return found
}

// foreseenDetours reports the routing rules that take only what pods send. A router may still deliver that.
func (in *inquiry) foreseenDetours(earlier []*finding.Finding) (found []*finding.Finding) {
	diverted := each.Where(in.Pods.GetReadings(), func(reading *pb.PodReading) bool { return divertingRule(in.Pods, reading) != nil })
	for _, group := range each.GroupBy(diverted, in.readerOf) {
		first := group.Items[0]
		hop := first.GetPassage().GetHop()
		f := in.ruleTakes(group.Key, divertingRule(in.Pods, first), hop, in.Pods.Ends[first.GetDestination()].Addr)
		f.Where, f.Evidence = finding.Place{Node: group.Key.GetName()}.Egress(), append(f.Evidence, "That was read, and no such packet was sent.")
		f.Harmless = hop.GetNextHop() != nil && !isUnresolved(hop) && group.Key.Host.Reach(group.Key.Host.Link(hop.GetNextHop().GetInterface())) != topology.Internal
		found = append(found, in.affecting(f, group.Items, earlier))
	}
	return found
}

func (in *inquiry) readerOf(reading *pb.PodReading) *evidence.Node {
	return in.Pods.Reader(reading).Node
}

// affecting gives a finding the paths of some readings, or gives them to an earlier one of the same cause.
func (in *inquiry) affecting(f *finding.Finding, readings []*pb.PodReading, earlier []*finding.Finding) *finding.Finding {
	if i := slices.IndexFunc(earlier, func(e *finding.Finding) bool { return e.Code == f.Code && e.Where.Node == f.Where.Node }); i >= 0 {
		f = &finding.Finding{Joins: earlier[i]}
	}
	ways := each.Set(each.Map(readings, func(reading *pb.PodReading) [2]*evidence.PodEnd {
		return [2]*evidence.PodEnd{in.Pods.Ends[reading.GetSource()], in.Pods.Ends[reading.GetDestination()]}
	}))
	for path := range in.Pods.Paths() {
		if ways[[2]*evidence.PodEnd{in.Pods.FirstPodOf(path.Source), path.Destination}] {
			f.PodPaths = append(f.PodPaths, path)
		}
	}
	return f
}
