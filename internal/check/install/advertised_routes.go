package install

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// advertisedDefaults finds IPv6 default routes that the kernel will delete when the cluster turns
// forwarding on. It spares those of a link with accept_ra=2, and those that a network manager
// has added, which sets accept_ra=0.
func advertisedDefaults(c *check.Case) []*finding.Finding {
	if !c.Policy.IsKubernetes() {
		return nil
	}
	var nodes []*evidence.Node
	var links []*pb.Link
	var commands []finding.Command
	for _, n := range podHosts(c) {
		if doomed := doomedDefault(n); len(doomed) > 0 && !c.Member(n).Joined() && mayForwardIPv6(c, n) {
			nodes, links = append(nodes, n), append(links, doomed...)
			for _, link := range each.Unique(doomed) {
				commands = append(commands, keepAdvertisements(n, link))
			}
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	names := each.Distinct(links, (*pb.Link).GetName)
	f := &finding.Finding{
		Code: finding.RouteConflict, Where: among(nodes), Harmless: true,
		Message:  fmt.Sprintf("the IPv6 default route of %s will go when the cluster turns IPv6 forwarding on", say.Nodes(nodes)),
		Evidence: []string{fmt.Sprintf("It comes from router advertisements on %s, where accept_ra is 1. A host that forwards heeds them only with 2.", words.List(names))},
		Remedy:   "Set net.ipv6.conf.INTERFACE.accept_ra to 2 in /etc/sysctl.d, or configure a static default route.",
		Commands: commands,
	}
	if len(names) == 1 {
		f.Where.Interface = names[0]
	}
	if slices.ContainsFunc(nodes, func(n *evidence.Node) bool { return needsIPv6(c, n) && reachesPeerByDefault(c, n) }) {
		f.Harmless = outsideOnly(c, nodes)
		f.Evidence = append(f.Evidence, "Other nodes are reached by that route.")
	}
	return []*finding.Finding{f}
}

// keepAdvertisements spells the sysctl with slashes, since a VLAN's name has a dot.
func keepAdvertisements(n *evidence.Node, link *pb.Link) finding.Command {
	setting := shell.Quote("net/ipv6/conf/" + link.GetName() + "/accept_ra=2")
	file := shell.Quote("/etc/sysctl.d/90-accept-ra-" + link.GetName() + ".conf")
	return finding.Command{Node: n.GetName(), Line: fmt.Sprintf(`sysctl -w %s && printf '%%s\n' %[1]s >%s`, setting, file)}
}

// doomedDefault returns the links of a node's default routes, unless one of those will stay.
func doomedDefault(n *evidence.Node) (links []*pb.Link) {
	for _, route := range n.Host.GetRoutes() {
		if route.GetTable() != topology.MainTable || !isIPv6Default(route) {
			continue
		}
		for _, hop := range route.GetNextHops() {
			link := n.Host.Link(hop.GetInterface())
			if !route.GetAdvertised() || link.GetAcceptRa() != 1 {
				return nil
			}
			links = append(links, link)
		}
	}
	return links
}

func isIPv6Default(route *pb.Route) bool {
	return topology.DestinationOf(route) == netip.PrefixFrom(netip.IPv6Unspecified(), 0)
}

// needsIPv6 reports whether the cluster is known to use IPv6 on a node.
func needsIPv6(c *check.Case, n *evidence.Node) bool {
	chosen := c.Policy.KeepsToNetworks() || !ipv4.checkedOn(n) || slices.ContainsFunc(c.Member(n).Declared, netip.Addr.Is6)
	return len(c.Policy.RangesOfFamily(false)) > 0 || ipv6.checkedOn(n) && chosen
}

// mayForwardIPv6 takes a static address for a sign too. An autoconfigured one is none: hosts of IPv4 clusters have those.
func mayForwardIPv6(c *check.Case, n *evidence.Node) bool {
	static := func(a topology.Address) bool {
		return a.Addr().Is6() && a.Global() && !a.Has(pb.AddressFlag_ADDRESS_FLAG_DYNAMIC)
	}
	return needsIPv6(c, n) || len(c.Policy.Spec.GetClusterRanges()) == 0 && ipv6.checkedOn(n) && slices.ContainsFunc(n.Host.Addresses, static)
}

func reachesPeerByDefault(c *check.Case, n *evidence.Node) bool {
	return slices.ContainsFunc(c.Endpoints, func(e *evidence.Endpoint) bool {
		onLink := slices.ContainsFunc(n.Endpoints, e.OnLinkWith)
		return e.Node != n && ipv6.has(e) && !onLink && isIPv6Default(n.Host.RouteIn(topology.MainTable, e.Addr()))
	})
}
