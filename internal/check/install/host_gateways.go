package install

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// routedHostGateways finds the nodes that host-gw cannot join. It routes each node's pods by way of
// that node's address, and the kernel takes only a neighbour for a gateway.
func routedHostGateways(c *check.Case) []*finding.Finding {
	if !c.Policy.Uses("flannel-host-gw") {
		return nil
	}
	var ends []*evidence.Endpoint
	for _, n := range podHosts(c) {
		if !hasFault(c, n, finding.PrefixMismatch, finding.AddressMissing) {
			ends = append(ends, flannelAddresses(c, n)...)
		}
	}
	subnets := each.GroupBy(ends, func(e *evidence.Endpoint) netip.Prefix { return e.Masked() })
	if len(subnets) < 2 {
		return nil
	}
	largest := slices.MaxFunc(subnets, func(a, b each.Group[netip.Prefix, *evidence.Endpoint]) int { return len(a.Items) - len(b.Items) })
	reference := largest.Items[0]
	var strays []*evidence.Node
	var held []string
	for _, own := range each.GroupBy(ends, func(e *evidence.Endpoint) *evidence.Node { return e.Node }) {
		beside := func(e *evidence.Endpoint) bool { return isNeighbor(e, reference) && isNeighbor(reference, e) }
		if own.Key != reference.Node && !slices.ContainsFunc(own.Items, beside) {
			strays, held = append(strays, own.Key), append(held, fmt.Sprintf("%s has %s", own.Key.GetName(), own.Items[0].Prefix))
		}
	}
	if len(strays) == 0 {
		return nil
	}
	return []*finding.Finding{{
		Code: finding.RouteConflict, Where: among(strays),
		Message: fmt.Sprintf("host-gw needs the nodes on one segment, and %s %s not on that of %s",
			say.Nodes(strays), words.Agree(len(strays), "is", "are"), reference.Node.GetName()),
		Evidence: []string{fmt.Sprintf("%s has %s. %s.", reference.Node.GetName(), reference.Prefix, words.List(held))},
		Remedy:   "Use Flannel's vxlan backend, whose DirectRouting does as host-gw within a subnet, or put the nodes on one segment.",
	}}
}

// flannelAddresses returns those that Flannel may use. Untold, it takes the default route's interface.
func flannelAddresses(c *check.Case, n *evidence.Node) []*evidence.Endpoint {
	ends := each.Where(n.Endpoints, ipv4.has)
	if declared := each.Where(ends, c.Declared); len(declared) > 0 {
		return declared
	}
	usual := n.Host.RouteIn(topology.MainTable, netip.IPv4Unspecified())
	if facing := each.Where(ends, func(e *evidence.Endpoint) bool { return topology.LeadsBy(usual, e.Link) }); len(facing) > 0 {
		return facing
	}
	return ends
}

func isNeighbor(from, to *evidence.Endpoint) bool {
	route := from.Node.Host.RouteIn(from.Node.Host.TableOf(from.Link), to.Addr())
	return from.Contains(to.Addr()) || slices.ContainsFunc(route.GetNextHops(), func(hop *pb.NextHop) bool { return hop.GetGateway() == "" })
}
