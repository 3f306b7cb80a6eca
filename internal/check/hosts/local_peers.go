package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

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

// owned is a node's address that the cluster needs.
type owned struct {
	node *evidence.Node
	addr netip.Addr
	end  *evidence.Endpoint // nil if no path is left to it
}

// localPeerAddresses finds hosts that hold a peer's address on a device of their own. They answer it
// themselves, and discard what comes from it. The plan has no path from them to it.
func localPeerAddresses(c *check.Case) (found []*finding.Finding) {
	owners := each.Index(neededAddresses(c), func(o owned) netip.Addr { return o.addr })
	for _, n := range c.Nodes {
		for _, device := range each.GroupBy(n.Host.Addresses, func(a topology.Address) *pb.Link { return a.Link }) {
			var taken []owned
			for _, address := range device.Items {
				taken = append(taken, each.Where(owners[address.Addr()], func(o owned) bool { return hides(c, n, address, o) })...)
			}
			if len(taken) > 0 {
				found = append(found, localPeerAddress(c, evidence.Device{Node: n, Link: device.Key}, taken))
			}
		}
	}
	return found
}

func neededAddresses(c *check.Case) []owned {
	needed := each.Map(c.Endpoints, func(e *evidence.Endpoint) owned { return owned{e.Node, e.Addr(), e} })
	inScope := addressesInScope(c)
	for _, n := range c.Nodes {
		for _, addr := range inScope[n.GetName()] {
			onPath := slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Addr() == addr || e.Held() == addr })
			if !onPath && (c.Policy.KeepsToNetworks() || slices.Contains(c.Member(n).Declared, addr)) {
				needed = append(needed, owned{node: n, addr: addr})
			}
		}
	}
	return needed
}

// hides reports whether an address of n keeps it from a peer. One on a card is a duplicate instead.
func hides(c *check.Case, n *evidence.Node, address topology.Address, o owned) bool {
	checked := slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Held() == address.Addr() })
	if o.node == n || checked || !address.Usable() || n.Host.Reach(address.Link) == topology.Uplink || !c.Policy.Connects(c.Member(n), c.Member(o.node)) {
		return false
	}
	return o.end == nil || c.Declared(o.end) || slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool {
		return e.Network == o.end.Network && n.Host.VRF(e.Link) == n.Host.VRF(address.Link)
	})
}

// isKnownHolder reports whether a MAC that answers for an address is that of a node which is blamed for holding it.
func isKnownHolder(c *check.Case, e *evidence.Endpoint, mac string) bool {
	return slices.ContainsFunc(c.Nodes, func(n *evidence.Node) bool {
		return n.Host.HasMAC(mac) && c.Found(evidence.Device{Node: n, Link: n.Host.LinkOf(e.Addr())}, finding.RouteConflict) != nil
	})
}

// answersFor reports whether a node answers ARP for another's address, and so draws its traffic.
func answersFor(n *evidence.Node, e *evidence.Endpoint) bool {
	return slices.ContainsFunc(e.Node.GetClaims(), func(claim *pb.Claim) bool {
		return claim.GetAddress() == e.Held().String() && n.Host.HasMAC(claim.GetMac())
	})
}

func localPeerAddress(c *check.Case, at evidence.Device, taken []owned) *finding.Finding {
	n, peers := at.Node, each.Distinct(taken, func(o owned) *evidence.Node { return o.node })
	ends := each.Where(each.Map(taken, func(o owned) *evidence.Endpoint { return o.end }), func(e *evidence.Endpoint) bool { return e != nil })
	between := func(path evidence.Path) bool {
		return (path.Source.Node == n || path.Destination.Node == n) && slices.ContainsFunc(ends, path.Touches)
	}
	f := &finding.Finding{
		Code: finding.RouteConflict, Where: finding.On(at), Affects: between, Masks: between,
		Claims: each.Where(lossesAt(c, ends...), func(p *evidence.Probe) bool {
			return between(p.Path) || answersFor(n, p.Way().To) && maybeMisdelivered(p)
		}),
		Message: fmt.Sprintf("%s holds %s, the address of %s, on %s", n.GetName(),
			words.List(each.Map(taken, func(o owned) string { return o.addr.String() })), say.Nodes(peers), at.Link.GetName()),
		Evidence: []string{fmt.Sprintf("What %s sends there never leaves it, and it discards what comes from there as its own.", n.GetName())},
	}
	f.Where.Peers = say.Names(peers)
	switch name := at.Link.GetName(); {
	case name == "kube-ipvs0":
		f.Remedy = "Find the Service that has it as an external or load balancer address, in `kubectl get services -A -o wide`, and give it another. " +
			"In IPVS mode, kube-proxy puts each such address on every node."
	case strings.HasPrefix(name, "docker"):
		f.Remedy = `Move Docker to a range that the nodes do not use, with "bip" and "default-address-pools" in /etc/docker/daemon.json.`
	default:
		held := n.Host.Addresses[slices.IndexFunc(n.Host.Addresses, func(a topology.Address) bool { return a.Link == at.Link && a.Addr() == taken[0].addr })]
		f.Remedy = fmt.Sprintf("Run %s on %s, and give whatever configures it another address.",
			shell.Command{"ip", "address", "del", held.String(), "dev", name}, n.GetName())
	}
	return f
}
