package names

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// answer is what a name means on some nodes.
type answer struct {
	*pb.Resolution
	name  string
	nodes []*evidence.Node
	addrs []netip.Addr
}

func (a *answer) found() bool { return a != nil && len(a.addrs) > 0 }

func (a *answer) resolverFailed() bool { return a.GetOutcome() == pb.NameOutcome_NAME_OUTCOME_FAILED }

func (a *answer) unresolved() bool {
	return !a.found() && (a.GetOutcome() == pb.NameOutcome_NAME_OUTCOME_UNKNOWN || a.resolverFailed())
}

func (a *answer) unasked() bool { return !a.found() && !a.unresolved() }

// origin says where the addresses came from.
func (a *answer) origin() string {
	origin := a.GetOrigin()
	if a.GetFullName() != "" {
		origin += " as " + a.GetFullName()
	}
	if a.GetDetail() != "" {
		origin += " (" + a.GetDetail() + ")"
	}
	return origin
}

// without returns the answer as the other nodes got it.
func (a *answer) without(n *evidence.Node) *answer {
	return &answer{a.Resolution, a.name, each.Where(a.nodes, func(other *evidence.Node) bool { return other != n }), a.addrs}
}

func nameOf(a *answer) string { return a.name }

func nameList(answers []*answer) string { return words.List(each.Distinct(answers, nameOf)) }

func askers(answers []*answer) (nodes []*evidence.Node) {
	for _, a := range answers {
		nodes = append(nodes, a.nodes...)
	}
	return each.Unique(nodes)
}

func addressesIn(answers []*answer) (addrs []netip.Addr) {
	for _, a := range answers {
		addrs = append(addrs, a.addrs...)
	}
	return each.Unique(addrs)
}

// directory is the names that the nodes looked up, and whose each name and address is.
type directory struct {
	*check.Case
	answers []*answer // those of one name together
	// localhost is apart from answers, unless an endpoint has that name.
	localhost []*answer
	owners    map[string]*evidence.Node // by name
	holders   map[netip.Addr][]*evidence.Node
	subnets   []netip.Prefix // of the nodes' uplinks
}

func readDirectory(c *check.Case) *directory {
	d := &directory{Case: c, owners: map[string]*evidence.Node{}, holders: map[netip.Addr][]*evidence.Node{}}
	for _, name := range each.GroupBy(c.Report.GetNames(), (*pb.NameAnswer).GetName) {
		answers := each.Map(name.Items, d.readAnswer)
		if name.Key == plan.Localhost {
			d.localhost = answers
		}
		if name.Key != plan.Localhost || slices.Contains(c.Policy.TargetNames(), name.Key) {
			d.answers = append(d.answers, answers...)
		}
	}
	byName := each.Index(c.Nodes, (*evidence.Node).GetName)
	for name, member := range c.Policy.NameOwners() {
		if member != nil {
			d.owners[name] = byName[member.GetName()][0]
		}
	}
	for _, n := range c.Nodes {
		for _, public := range c.Member(n).Public {
			d.holders[public] = append(d.holders[public], n)
		}
		for _, address := range each.Where(n.Host.Addresses, topology.Address.Global) {
			if held := d.holders[address.Addr()]; len(held) == 0 || held[len(held)-1] != n {
				d.holders[address.Addr()] = append(held, n)
			}
			if n.Host.Reach(address.Link) != topology.Internal && !address.IsSingleIP() {
				d.subnets = append(d.subnets, address.Masked())
			}
		}
	}
	d.subnets = each.Unique(d.subnets)
	return d
}

func (d *directory) readAnswer(entry *pb.NameAnswer) *answer {
	a := &answer{Resolution: entry.GetResolution(), name: entry.GetName(), nodes: d.nodesAt(entry.GetNodes())}
	for _, text := range a.GetAddresses() {
		if addr, err := netip.ParseAddr(text); err == nil {
			a.addrs = append(a.addrs, addr)
		}
	}
	return a
}

func (d *directory) nodesAt(positions spans.Set) []*evidence.Node {
	return each.Map(slices.Collect(positions.All()), func(i uint32) *evidence.Node { return d.Nodes[i] })
}

func (d *directory) isHeld(addr netip.Addr) bool { return len(d.holders[addr]) > 0 }

func (d *directory) holds(n *evidence.Node, addr netip.Addr) bool {
	return slices.Contains(d.holders[addr], n)
}

func (d *directory) onNodeSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(d.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
}

// whose returns an address with the nodes that hold it.
func (d *directory) whose(addr netip.Addr) string {
	switch {
	case d.isHeld(addr):
		return fmt.Sprintf("%s (%s)", addr, say.Nodes(d.holders[addr]))
	case addr.IsLoopback():
		return addr.String() + " (loopback)"
	default:
		return addr.String()
	}
}
