package plan

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// mostRows bounds a plan's memory. Destinations share a row unless different rules select them.
const mostRows = 2_000_000

// shareRules is the way out of each limit that many rules can reach.
const shareRules = "give nodes that are asked the same one role and one rule"

// Plan is the paths of a run, in the form that its report takes.
type Plan struct {
	Endpoints  []*pb.Endpoint
	Exclusions []*pb.Exclusion
	Rows       []*pb.Row
	// Ports is every port that the rows have.
	Ports []port.Port
	// StandIns and Binds are, by node, the ports to steer and to bind, if nothing listens on them.
	StandIns, Binds map[string][]port.Port
	// Spoken is those of Ports on which a rule asks for an exchange.
	Spoken []port.Port
	// Coverage is nil unless the pairs are a sample.
	Coverage *pb.Coverage

	policy  *Policy
	draft   *Draft
	ordered []*endpoint // as Endpoints
}

// Finish pairs the addresses, and gives each pair the ports that the rules ask for. Samples of
// ranges avoid the used ports. A Draft can be finished once.
func (d *Draft) Finish(routes Routes, used map[port.Port]bool) (Plan, error) {
	d.pair(routes)
	d.excludeUnpaired(pb.ExclusionReason_EXCLUSION_REASON_NO_PEER)
	d.demands = d.policy.newDemands(d.parties, used)
	d.demands.assignProfiles(d.nodes)
	networks := disjoint.Sets[*endpoint]{}
	for _, source := range d.endpoints {
		for _, destination := range source.destinations {
			networks.Join(source, destination)
		}
		source.destinations = slices.DeleteFunc(source.destinations,
			func(destination *endpoint) bool { return d.demands.between(source, destination) == nil })
	}
	d.excludeUnpaired(pb.ExclusionReason_EXCLUSION_REASON_NO_RULE)

	// With each network's endpoints together, a row's destinations pack into a run or two.
	groups := each.GroupBy(d.endpoints, networks.Root)
	slices.SortFunc(groups, func(a, b each.Group[*endpoint, *endpoint]) int { return a.Items[0].Addr().Compare(b.Items[0].Addr()) })
	plan := Plan{Exclusions: d.exclusions, policy: d.policy, draft: d}
	for _, group := range groups {
		name := d.networkName(group.Items)
		slices.SortStableFunc(group.Items, func(a, b *endpoint) int {
			return cmp.Or(words.CompareNames(a.host.GetName(), b.host.GetName()), a.Addr().Compare(b.Addr()))
		})
		for _, e := range group.Items {
			e.network, e.position = name, uint32(len(plan.ordered))
			plan.ordered, plan.Endpoints = append(plan.ordered, e), append(plan.Endpoints, e.proto())
		}
	}

	if err := d.addRows(&plan); err != nil {
		return plan, err
	}
	plan.Coverage = d.coverage(plan)
	return plan, nil
}

func (d *Draft) excludeUnpaired(reason pb.ExclusionReason) {
	for _, e := range d.endpoints {
		e.paired = len(e.destinations) > 0
	}
	for _, source := range d.endpoints {
		for _, destination := range source.destinations {
			destination.paired = true
		}
	}
	d.exclude(reason, func(e *endpoint) bool { return !e.paired })
}

// addRows gives each source a row for each set of destinations of which the same is asked.
func (d *Draft) addRows(plan *Plan) error {
	for _, source := range plan.ordered {
		slices.SortFunc(source.destinations, func(a, b *endpoint) int { return cmp.Compare(a.position, b.position) })
		for _, group := range each.GroupBy(source.destinations, func(e *endpoint) *asked { return d.demands.between(source, e) }) {
			var destinations spans.Set
			for _, destination := range group.Items {
				destinations.Add(destination.position)
				destination.host.receive(group.Key)
			}
			plan.Rows = append(plan.Rows, &pb.Row{Source: source.position, Destinations: destinations, Ports: group.Key.messages, Demands: group.Key.demands})
			source.host.sent += len(group.Items) * len(group.Key.ports)
			d.asked = append(d.asked, group.Key)
		}
		if source.destinations = nil; source.host.sent > MostPathsPerNode {
			return fmt.Errorf("%s would probe more than the limit of %d paths; check fewer ports at a time, or fewer nodes with --only",
				source.member.GetName(), MostPathsPerNode)
		}
		if len(plan.Rows) > mostRows {
			return fmt.Errorf("more than the limit of %d pairs of addresses are each asked something of their own; %s", mostRows, shareRules)
		}
	}

	plan.Ports, plan.StandIns, plan.Binds = portsIn(d.asked), map[string][]port.Port{}, map[string][]port.Port{}
	plan.Spoken = each.Where(plan.Ports, func(p port.Port) bool { return port.SpeechOn(p, d.policy.Ranges) != pb.Speech_SPEECH_UNSPECIFIED })
	for _, n := range each.Where(d.nodes, func(n *node) bool { return n.received != nil }) {
		member, received := n.endpoints[0].member, portsIn(n.received)
		if slices.ContainsFunc(n.endpoints, (*endpoint).inVRF) { // A stand-in would answer by the wrong table.
			continue
		}
		plan.StandIns[member.GetName()] = each.Where(received, func(p port.Port) bool { return d.policy.steers(member, p) })
		plan.Binds[member.GetName()] = each.Where(received, func(p port.Port) bool { return d.policy.binds(member, p) })
	}
	return nil
}

// receive notes what a row asks of the node.
func (n *node) receive(a *asked) {
	if !n.isReceived[a] {
		n.isReceived[a], n.received = true, append(n.received, a)
	}
}

func portsIn(list []*asked) []port.Port {
	lists := each.Map(each.Distinct(list, each.Itself), func(a *asked) []port.Port { return a.ports })
	return each.Distinct(slices.Concat(lists...), each.Itself)
}

// networkName is the narrowest subnet of the members' that holds them all, or else the narrowest
// prefix that does.
func (d *Draft) networkName(members []*endpoint) string {
	covering := netip.PrefixFrom(members[0].Addr(), members[0].Addr().BitLen())
	for _, e := range members {
		for !covering.Contains(e.Addr()) {
			covering = netip.PrefixFrom(covering.Addr(), covering.Bits()-1).Masked()
		}
	}
	var subnet netip.Prefix
	for _, e := range members {
		if e.Bits() <= covering.Bits() && e.Bits() > subnet.Bits() {
			subnet = e.Masked()
		}
	}
	if subnet.IsValid() {
		return subnet.String()
	}
	for _, network := range d.policy.Networks {
		if network.Prefix.Bits() <= covering.Bits() && network.Prefix.Overlaps(covering) {
			return network.Prefix.String()
		}
	}
	return covering.String() + " (routed)"
}
