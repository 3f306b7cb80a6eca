package plan

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Policy is a scope applied to the nodes of a run: what is asked of whom.
type Policy struct {
	*Scope
	*roster.Roster
	// Rules is the spec's, then one for the request's own ports.
	Rules []Rule
	// Targets is the spec's endpoints.
	Targets []Target
	// Networks is those of the spec, of its rules and of --network.
	Networks []Network
	// Only is the nodes that every path must touch. It is nil if any path will do.
	Only *roster.Set

	needed, callers *roster.Set
}

// Bind applies the scope to nodes that roster.Match has seen.
func (s Scope) Bind(nodes []*pb.Node) (*Policy, error) {
	members, err := roster.New(s.Spec, nodes)
	if err != nil {
		return nil, err
	}
	p := &Policy{Scope: &s, Roster: members, Rules: slices.Clone(s.rules)}
	if len(s.only) > 0 {
		p.Only = p.Select(s.only...)
	}
	if due := p.bindTargets(); len(p.Rules) == 0 && !due {
		p.Rules = controlRules(nodes)
	}
	for _, network := range s.networks {
		if network.Members = p.Select(network.GetRoles()...); len(network.GetRoles()) == 0 {
			network.Members = p.Select(roster.All)
		}
		p.Networks = append(p.Networks, network)
	}
	for i := range p.Rules {
		p.bind(&p.Rules[i])
	}
	p.sparePodlessHosts()
	p.needed = p.Involved(p.Rules...)
	if len(s.within) > 0 {
		p.keepWithin()
	}
	return p, nil
}

// controlRules is what a run checks when it is given no port, and no endpoint that must answer.
func controlRules(nodes []*pb.Node) []Rule {
	reached := each.Where(nodes, func(n *pb.Node) bool { return n.GetHost().GetControlPort() != 0 })
	portOf := func(n *pb.Node) port.Range { return port.TCP(uint16(n.GetHost().GetControlPort())).Range() }
	ranges := each.Distinct(reached, portOf)
	if len(ranges) < 2 || !slices.ContainsFunc(reached, isGuest) {
		return []Rule{{Rule: everywhere(DefaultOrigin, each.Map(ranges, port.Range.String)), Ranges: ranges}}
	}
	// A host that is reached by SSH need admit no port but its own.
	return each.Map(each.GroupBy(reached, portOf), func(group each.Group[port.Range, *pb.Node]) Rule {
		rule := everywhere(DefaultOrigin, []string{group.Key.String()})
		rule.To = each.Map(group.Items, (*pb.Node).GetName)
		return Rule{Rule: rule, Ranges: []port.Range{group.Key}}
	})
}

func isGuest(n *pb.Node) bool { return n.GetLogin() != nil }

// bind selects a rule's nodes: in a network of the spec only among its members. Any other prefix
// becomes a network of the rule's nodes.
func (p *Policy) bind(rule *Rule) {
	rule.Sources, rule.Destinations = p.Select(rule.GetFrom()...), p.Select(rule.GetTo()...)
	if rule.GetNetwork() == "" {
		return
	}
	named := networksNamed(p.Networks[:len(p.networks)], rule.GetNetwork())
	if len(named) == 0 {
		members := p.Select(slices.Concat(rule.GetFrom(), rule.GetTo())...)
		p.Networks = append(p.Networks, Network{Network: &pb.Network{Origin: rule.GetOrigin()}, Prefix: rule.Prefixes[0], Members: members})
		return
	}
	var inside *roster.Set
	for _, network := range named {
		inside = inside.Or(network.Members)
	}
	rule.Sources, rule.Destinations = rule.Sources.And(inside), rule.Destinations.And(inside)
}

// keepWithin applies --network. A prefix that the spec knows keeps its members, and any other is every node's.
func (p *Policy) keepWithin() {
	p.Networks = slices.DeleteFunc(p.Networks, func(n Network) bool { return !slices.ContainsFunc(p.within, n.Prefix.Overlaps) })
	for _, prefix := range p.within {
		if !slices.ContainsFunc(p.networks, func(n Network) bool { return n.Prefix == prefix }) {
			p.Networks = append(p.Networks, Network{Prefix: prefix, Members: p.Select(roster.All)})
		}
	}
}

// Keeps reports whether a node's address is in the networks that the run keeps to.
func (p *Policy) Keeps(m *roster.Member, addr netip.Addr) bool {
	if len(p.within) > 0 && !contains(p.within, addr) {
		return false
	}
	return !p.KeepsToNetworks() || slices.ContainsFunc(p.Networks, func(n Network) bool { return n.Members.Has(m) && n.Prefix.Contains(addr) })
}

// Required returns the sets of prefixes in one of which a node must have an address. Networks of
// one name and address family are a set, as the racks of a routed cluster are.
func (p *Policy) Required(m *roster.Member) [][]netip.Prefix {
	type set struct {
		name string
		is4  bool
	}
	groups := each.GroupBy(each.Where(p.Networks, func(n Network) bool { return n.Members.Has(m) }), func(n Network) set {
		return set{cmp.Or(strings.ToLower(n.GetName()), n.Prefix.String()), n.Prefix.Addr().Is4()}
	})
	return each.Map(groups, func(group each.Group[set, Network]) []netip.Prefix {
		return each.Distinct(group.Items, func(n Network) netip.Prefix { return n.Prefix })
	})
}

// MTU returns the least MTU that is asked of a node's address, and the network that asks for it.
func (p *Policy) MTU(m *roster.Member, addr netip.Addr) (least uint32, asking Network) {
	for _, network := range p.Networks {
		if network.Members.Has(m) && network.Prefix.Contains(addr) && network.GetMtu() > least {
			least, asking = network.GetMtu(), network
		}
	}
	return least, asking
}

// Involved returns the nodes from or to which any of some rules asks for a path.
func (p *Policy) Involved(rules ...Rule) *roster.Set {
	ends := partners{}
	for _, rule := range rules {
		ends.add(rule.Sources, rule.Destinations)
		ends.add(rule.Destinations, rule.Sources)
	}
	return p.withPartners(ends)
}

// partners has the far ends of some rules by their near ends, so that one which many rules share is looked at once.
type partners map[*roster.Set][]*roster.Set

func (p partners) add(near, far *roster.Set) { p[near] = append(p[near], far) }

func (p *Policy) withPartners(ends partners) *roster.Set {
	var paired []*roster.Set
	for near, far := range ends {
		paired = append(paired, p.withPartner(near, roster.Union(far...)))
	}
	return roster.Union(paired...)
}

// withPartner returns those of some nodes that have a path with one of others, as far as Only allows.
func (p *Policy) withPartner(near, far *roster.Set) *roster.Set {
	besides := func(near, far *roster.Set) *roster.Set {
		switch far.Len() {
		case 0:
			return nil
		case 1: // It is no partner of itself.
			return near.Without(far)
		default:
			return near
		}
	}
	if p.Only == nil {
		return besides(near, far)
	}
	return besides(near.And(p.Only), far).Or(besides(near, far.And(p.Only)))
}

// Connects reports whether any rule asks for a path between two nodes, either way.
func (p *Policy) Connects(a, b *roster.Member) bool {
	return (p.Only == nil || p.Only.Has(a) || p.Only.Has(b)) && slices.ContainsFunc(p.Rules, func(rule Rule) bool {
		return rule.Sources.Has(a) && rule.Destinations.Has(b) || rule.Sources.Has(b) && rule.Destinations.Has(a)
	})
}

// Needs reports whether any rule asks for a path from or to a node.
func (p *Policy) Needs(m *roster.Member) bool { return p.needed.Has(m) }
