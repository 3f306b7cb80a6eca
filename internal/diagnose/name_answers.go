package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// nameAnswer is what a name means on some nodes.
type nameAnswer struct {
	*pb.Resolution
	name  string
	nodes []*node
	addrs []netip.Addr
	cause *cause // if it misleads them
}

func (a *nameAnswer) found() bool { return len(a.addrs) > 0 }

func (a *nameAnswer) unasked() bool {
	return !a.found() && a.GetOutcome() != pb.NameOutcome_NAME_OUTCOME_UNKNOWN && a.GetOutcome() != pb.NameOutcome_NAME_OUTCOME_FAILED
}

// origin says where the addresses came from.
func (a *nameAnswer) origin() string {
	return a.GetOrigin() + pick(a.GetFullName() == "", "", " as "+a.GetFullName()) + pick(a.GetDetail() == "", "", " ("+a.GetDetail()+")")
}

func askers(answers []*nameAnswer) []*node {
	return each.Distinct(slices.Concat(each.Map(answers, func(a *nameAnswer) []*node { return a.nodes })...), each.Itself)
}

// directory is the names that the nodes looked up, and whose each address is.
type directory struct {
	answers []each.Group[string, *nameAnswer] // by name
	holders map[netip.Addr][]*node
	subnets []netip.Prefix // of the nodes' uplinks
}

// readDirectory fails if the names or the endpoints' checks refer to what the report lacks.
func (d *diagnosis) readDirectory() (valid bool) {
	var answers []*nameAnswer
	for _, entry := range d.Report.GetNames() {
		if !spans.Set(entry.GetNodes()).Valid(len(d.Nodes)) {
			return false
		}
		a := &nameAnswer{Resolution: entry.GetResolution(), name: entry.GetName(), nodes: d.nodesAt(entry.GetNodes())}
		for _, text := range a.GetAddresses() {
			if addr, err := netip.ParseAddr(text); err == nil {
				a.addrs = append(a.addrs, addr)
			}
		}
		answers = append(answers, a)
	}
	d.directory = directory{answers: each.GroupBy(answers, func(a *nameAnswer) string { return a.name }), holders: map[netip.Addr][]*node{}}
	for _, n := range d.Nodes {
		for _, address := range each.Where(n.Host.Addresses, topology.Address.Global) {
			if held := d.holders[address.Addr()]; len(held) == 0 || held[len(held)-1] != n {
				d.holders[address.Addr()] = append(held, n)
			}
			if n.Host.Reach(address.Link) != topology.Internal && !address.IsSingleIP() {
				d.subnets = append(d.subnets, address.Masked())
			}
		}
	}
	d.subnets = each.Distinct(d.subnets, each.Itself)
	return !slices.ContainsFunc(d.Report.GetEndpointChecks(), func(check *pb.EndpointCheck) bool {
		return !spans.Set(check.GetNodes()).Valid(len(d.Nodes))
	})
}

func (d *diagnosis) nodesAt(positions spans.Set) []*node {
	return each.Map(slices.Collect(positions.All()), func(i uint32) *node { return d.Nodes[i] })
}

func (dir directory) onNodeSubnet(addr netip.Addr) bool {
	return slices.ContainsFunc(dir.subnets, func(subnet netip.Prefix) bool { return subnet.Contains(addr) })
}

// whose returns an address with the nodes that hold it.
func (dir directory) whose(addr netip.Addr) string {
	switch {
	case len(dir.holders[addr]) > 0:
		return fmt.Sprintf("%s (%s)", addr, nodeList(dir.holders[addr]))
	case addr.IsLoopback():
		return addr.String() + " (loopback)"
	default:
		return addr.String()
	}
}

// answerLines gives a line to each distinct answer, with the nodes that got it.
func (dir directory) answerLines(answers []*nameAnswer) []string {
	const mostLines = 12
	groups := each.GroupBy(answers, func(a *nameAnswer) string {
		return fmt.Sprintf("%s is %s, from %s", a.name, words.List(each.Map(a.addrs, dir.whose)), a.origin())
	})
	lines := each.Map(groups[:min(len(groups), mostLines)], func(g each.Group[string, *nameAnswer]) string {
		return fmt.Sprintf("On %s, %s.", nodeList(askers(g.Items)), g.Key)
	})
	if len(groups) > mostLines {
		lines = append(lines, fmt.Sprintf("-o json has %d more answers.", len(groups)-mostLines))
	}
	return lines
}

// camps divides a name's answers into those that agree, the one with the most nodes first. Answers
// that share an address agree, as the parts of a round robin do. A family is compared only among the
// answers that have it, and the family that divides them most decides.
func camps(answers []*nameAnswer) (divided [][]*nameAnswer) {
	for _, inFamily := range []func(netip.Addr) bool{netip.Addr.Is4, netip.Addr.Is6} {
		having := each.Where(answers, func(a *nameAnswer) bool { return slices.ContainsFunc(a.addrs, inFamily) })
		agreeing, first := disjoint.Sets[*nameAnswer]{}, map[netip.Addr]*nameAnswer{}
		for _, a := range having {
			for _, addr := range each.Where(a.addrs, inFamily) {
				if first[addr] == nil {
					first[addr] = a
				}
				agreeing.Join(a, first[addr])
			}
		}
		if groups := each.GroupBy(having, agreeing.Root); len(groups) > len(divided) {
			divided = each.Map(groups, func(g each.Group[*nameAnswer, *nameAnswer]) []*nameAnswer { return g.Items })
		}
	}
	slices.SortStableFunc(divided, func(a, b []*nameAnswer) int { return len(askers(b)) - len(askers(a)) })
	return divided
}

// whereToCorrect names the sources of wrong answers.
func whereToCorrect(answers []*nameAnswer) string {
	return words.List(each.Map(each.GroupBy(answers, (*nameAnswer).GetSource), func(g each.Group[pb.NameSource, *nameAnswer]) string {
		origins := each.Distinct(g.Items, (*nameAnswer).GetOrigin)
		if g.Key == pb.NameSource_NAME_SOURCE_HOSTS_FILE {
			file, _, _ := strings.Cut(origins[0], ":")
			return pick(len(origins) == 1, origins[0], file) + " on " + nodeList(askers(g.Items))
		}
		return "the records of " + words.List(origins)
	}))
}
