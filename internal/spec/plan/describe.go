package plan

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// MostNamesListed bounds the sources and destinations that a plan lists under its rules.
const MostNamesListed = 10_000_000

// ErrTooManyNames is for a plan that exceeds MostNamesListed.
var ErrTooManyNames = fmt.Errorf("the plan would list more than the limit of %d sources and destinations under its rules; %s", MostNamesListed, shareRules)

// Describe returns the plan for an operator to read.
func (p Plan) Describe() (*pb.Plan, error) {
	described, err := p.policy.describe()
	if err != nil {
		return nil, err
	}
	described.Exact, described.Endpoints, described.Exclusions, described.Rows = true, p.Endpoints, p.Exclusions, p.Rows
	described.Coverage, described.Notes = p.Coverage, append(described.Notes, p.policy.CoverageNotes(p.Coverage)...)
	for _, row := range p.Rows {
		described.Paths += uint32(spans.Set(row.GetDestinations()).Len() * len(row.GetPorts()))
	}
	byNode := each.Index(p.Endpoints, (*pb.Endpoint).GetNode)
	for _, node := range described.GetNodes() {
		member := p.policy.Member(node.GetName())
		if node.Presence = member.GetPresence(); member.GetHost() != nil {
			node.Addresses = each.Map(byNode[node.GetName()], func(e *pb.Endpoint) string { return netip.MustParsePrefix(e.GetPrefix()).Addr().String() })
			node.Binds = port.Strings(p.Binds[node.GetName()])
		}
	}
	return described, nil
}

// HostsNotAsked is a note of every outline.
const HostsNotAsked = "The hosts were not asked. With --mesh or --server, plan lists the exact addresses and paths."

// Outline returns what can be said of a run from its request alone, without a mesh.
func Outline(request *pb.Request) (*pb.Plan, error) {
	scope, err := ParseScope(request)
	if err != nil {
		return nil, err
	}
	nodes := each.Map(request.GetExpectedNodes(), func(name string) *pb.Node { return &pb.Node{Name: name} })
	nodes = append(nodes, roster.Match(scope.Spec.GetNodes(), nodes)...)
	slices.SortFunc(nodes, func(a, b *pb.Node) int { return words.CompareNames(a.GetName(), b.GetName()) })
	policy, err := scope.Bind(nodes)
	if err != nil {
		return nil, err
	}
	if len(nodes) > 0 {
		if err := policy.Mistake(); err != nil {
			return nil, fmt.Errorf("%w (if the agents supply it, give --mesh)", err)
		}
	}

	outline, err := policy.describe()
	if err != nil {
		return nil, err
	}
	binds := policy.mayBind()
	for _, node := range outline.GetNodes() {
		member := policy.Member(node.GetName())
		node.Addresses, node.Binds = recordedAddresses(member), port.Strings(binds[member])
	}
	if len(nodes) == 0 {
		outline.Notes = append(outline.Notes, "No file lists a node, so the rules would apply to whichever agents are in the mesh, by their --role. A node that is not there would not be missed.")
	}
	if scope.Sample > 0 {
		outline.Notes = append(outline.Notes, fmt.Sprintf("Each node would be checked against a sample of %s or more, which can miss a fault on a single pair.", words.Count(scope.Sample, "peer")))
	}
	outline.Notes = append(outline.Notes, HostsNotAsked)
	return outline, nil
}

func (p *Policy) describe() (*pb.Plan, error) {
	described := &pb.Plan{Spec: secret.HideInSpec(p.Spec), Notes: slices.Concat(p.Doubts(), p.Notes(), p.RoutineNotes())}
	hasPods := slices.ContainsFunc(p.Spec.GetClusterRanges(), func(r *pb.ClusterRange) bool { return r.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS })
	if i := slices.Index(described.GetNotes(), HostsOnly); i >= 0 && hasPods {
		described.Notes[i] = "If joined nodes have pods in the pod ranges, the other nodes also send SYNs to a closed port of up to three on each."
	}
	for _, m := range p.Members {
		described.Nodes = append(described.Nodes, &pb.PlannedNode{Name: m.GetName(), Roles: m.Roles, State: m.State, Trouble: m.Trouble()})
	}
	parties, listed := partiesOf(p.Rules), 0
	for _, party := range parties.all {
		listed += party.members.Len()
	}
	if listed > MostNamesListed {
		return nil, ErrTooManyNames
	}
	names := each.Map(parties.all, func(party *party) []string { return p.Names(party.members) })
	for i, rule := range p.Rules {
		described.Rules = append(described.Rules, &pb.PlannedRule{Rule: rule.Rule, Sources: names[parties.from[i]], Destinations: names[parties.to[i]]})
	}
	return described, nil
}

// recordedAddresses returns the addresses that a node's records give it. Those that only help to
// recognise it count when there is no better.
func recordedAddresses(m *roster.Member) []string {
	addresses, others := each.Map(slices.Concat(m.Public, m.Declared), netip.Addr.String), []string(nil)
	for _, record := range m.Records {
		for _, nic := range each.Where(record.GetNics(), func(nic *pb.NicRecord) bool { return !nic.GetBoots() }) {
			addresses = append(addresses, nic.GetAddresses()...)
		}
		others = append(others, record.GetOtherAddresses()...)
	}
	if len(addresses) == 0 {
		addresses = others
	}
	return each.Distinct(addresses, each.Itself)
}

// mayBind returns the ports that each node may have to bind.
func (p *Policy) mayBind() map[*roster.Member][]port.Port {
	probed := map[port.Port]partners{}
	for _, rule := range p.Rules {
		for _, r := range rule.Ranges {
			if named := (port.Port{Protocol: r.Protocol, Number: r.First}); r.Len() == 1 {
				if probed[named] == nil {
					probed[named] = partners{}
				}
				probed[named].add(rule.Destinations, rule.Sources)
			}
		}
	}
	ports := map[*roster.Member][]port.Port{}
	for named, ends := range probed {
		for m := range p.withPartners(ends).All() {
			if p.binds(m, named) {
				ports[m] = append(ports[m], named)
			}
		}
	}
	return ports
}
