package pods

import (
	"net/netip"
	"slices"
	"sync"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// inquiry is a case, indexed for the rules of the pod network.
type inquiry struct {
	*check.Case
	cluster *pb.Cluster
	ranges  []netip.Prefix
	// nodes is those with an end in the pod network.
	nodes    []*evidence.Node
	ends     map[*evidence.Node][]*evidence.PodEnd
	between  func() map[[2]*evidence.Node][]evidence.Pair
	working  func() map[way]bool
	byRouter func() map[*evidence.Node]bool
}

// way stands for the paths between nodes that have an end on one node, in one role.
type way struct {
	node                *evidence.Node
	ipv4, outward       bool
	source, destination pb.PodEndKind
}

func wayOf(path evidence.PodPath, outward bool) way {
	w := way{path.Destination.Node, path.Destination.Addr.Is4(), outward, path.Source.GetKind(), path.Destination.GetKind()}
	if outward {
		w.node = path.Source.Node
	}
	return w
}

func newInquiry(c *check.Case) *inquiry {
	nodeOf := func(e *evidence.PodEnd) *evidence.Node { return e.Node }
	return &inquiry{
		Case: c, cluster: c.Report.GetRequest().GetCluster(), ranges: Ranges(c.Report.GetRequest()),
		nodes: each.Distinct(c.Pods.Ends, nodeOf), ends: each.Index(c.Pods.Ends, nodeOf),
		between:  sync.OnceValue(func() map[[2]*evidence.Node][]evidence.Pair { return pairsByNodes(c.Evidence) }),
		byRouter: sync.OnceValue(func() map[*evidence.Node]bool { return reachingByRouter(c.Pods) }),
		working: sync.OnceValue(func() map[way]bool {
			working := map[way]bool{}
			for path := range c.Pods.Paths() {
				if path.Crosses() && c.Pods.Works(path) {
					working[wayOf(path, true)], working[wayOf(path, false)] = true, true
				}
			}
			return working
		}),
	}
}

// standing is how the probes of one size fared on a path.
type standing int

const (
	unsettled standing = iota
	carried
	failing
)

// standingOf takes a single loss among the repeats for chance, and the loss of most for a fault.
func (in *inquiry) standingOf(path evidence.PodPath, full bool) standing {
	if in.Pods.Reached(path, full) {
		return carried
	}
	probes := in.probesOn(path, full)
	delivered := each.Count(probes, func(p *evidence.PodProbe) bool { return p.Stage == evidence.PodDelivered })
	switch lost := each.Count(probes, (*evidence.PodProbe).Lost); {
	case lost >= Repeats:
		return failing
	case delivered >= Repeats-1:
		return carried
	default:
		return unsettled
	}
}

func (in *inquiry) probesOn(path evidence.PodPath, full bool) losses {
	return each.Where(in.Pods.On(path), func(p *evidence.PodProbe) bool { return p.Trace.GetFullSize() == full && !p.Trace.GetControl() })
}

// faultsOn returns the lost probes that keep a path from passing. Full-size ones count only where small ones get through.
func (in *inquiry) faultsOn(path evidence.PodPath) losses {
	for _, full := range []bool{false, true} {
		if standing := in.standingOf(path, full); standing == failing {
			return typical(each.Where(in.probesOn(path, full), (*evidence.PodProbe).Lost))
		} else if standing != carried {
			break
		}
	}
	return nil
}

// typical keeps the last loss that was witnessed. The first may have waited for ARP, and has no reason of the kernel's.
func typical(lost losses) losses {
	witnessed := each.Where(lost, func(p *evidence.PodProbe) bool { return p.Stage != evidence.PodUnwitnessed })
	if len(witnessed) == 0 {
		return lost[len(lost)-1:]
	}
	return witnessed[len(witnessed)-1:]
}

// faults returns one lost probe of each path that fails.
func (in *inquiry) faults() (lost losses) {
	for _, path := range each.Distinct(in.Pods.Probes, pathOf) {
		lost = append(lost, in.faultsOn(path)...)
	}
	return lost
}

func pathOf(p *evidence.PodProbe) evidence.PodPath   { return p.PodPath }
func senderOf(p *evidence.PodProbe) *evidence.Node   { return p.From.Node }
func receiverOf(p *evidence.PodProbe) *evidence.Node { return p.To.Node }

func at(stages ...evidence.PodStage) func(*evidence.PodProbe) bool {
	return func(p *evidence.PodProbe) bool { return slices.Contains(stages, p.Stage) }
}

// beforeReceiver is the stages of a packet of which the other node saw nothing.
var beforeReceiver = at(evidence.AtSendingNode, evidence.InTunnel, evidence.BetweenNodes)

// groupBy leaves out the probes whose key is zero.
func groupBy[K comparable](lost losses, key func(*evidence.PodProbe) K) []each.Group[K, *evidence.PodProbe] {
	var none K
	return each.Where(each.GroupBy(lost, key), func(group each.Group[K, *evidence.PodProbe]) bool { return group.Key != none })
}

// cover gives each loss to one of its two nodes, so that few nodes have all. Between equals it takes the sender.
func cover(lost losses) (groups []each.Group[*evidence.Node, *evidence.PodProbe]) {
	for len(lost) > 0 {
		ways, counts := map[[2]*evidence.Node]bool{}, map[*evidence.Node]int{}
		for _, p := range lost {
			if nodes := [2]*evidence.Node{p.From.Node, p.To.Node}; !ways[nodes] {
				ways[nodes] = true
				counts[p.From.Node]++
				counts[p.To.Node]++
			}
		}
		node := slices.MaxFunc(slices.Concat(each.Map(lost, senderOf), each.Map(lost, receiverOf)), func(a, b *evidence.Node) int { return counts[a] - counts[b] })
		touches := func(p *evidence.PodProbe) bool { return p.From.Node == node || p.To.Node == node }
		groups = append(groups, each.Group[*evidence.Node, *evidence.PodProbe]{Key: node, Items: each.Where(lost, touches)})
		lost = slices.DeleteFunc(slices.Clone(lost), touches)
	}
	return groups
}

// outLink returns the device that the sender's routes give a packet, or nil.
func outLink(p *evidence.PodProbe) *pb.Link {
	return p.From.Node.Host.Link(p.Sent.GetHop().GetNextHop().GetInterface())
}

// tunnelOf returns the sender's tunnel device that a packet entered or was routed to, or nil.
func tunnelOf(p *evidence.PodProbe) *pb.Link {
	links := []*pb.Link{outLink(p)}
	for _, c := range each.Where(p.Sent.GetCrossings(), (*pb.Crossing).GetOutgoing) {
		links = append(links, p.From.Node.Host.Link(c.GetInterface()))
	}
	if i := slices.IndexFunc(links, topology.IsTunnel); i >= 0 {
		return links[i]
	}
	return nil
}

// forPods reports whether a packet is addressed into the pod network, and not to a node as its peers know it.
func forPods(p *evidence.PodProbe) bool { return p.Crosses() && !isNodeAddress(p.To.Node, p.ToAddr) }

// carrierOf returns the address on the nodes' network to which a packet was handed: the tunnel's
// endpoint, or the route's gateway. It is invalid if there is neither.
func carrierOf(p *evidence.PodProbe) netip.Addr {
	switch {
	case p.Outer() != nil:
		return addrOf(p.Outer().GetDestination())
	case tunnelOf(p) != nil:
		return addrOf(p.Sent.GetTunnel().GetEndpoint())
	case !forPods(p):
		return p.ToAddr
	default:
		return addrOf(p.Sent.GetHop().GetNextHop().GetGateway())
	}
}

// holds takes the public address of one-to-one NAT for the node's own.
func (in *inquiry) holds(n *evidence.Node, addr netip.Addr) bool {
	return n.Host.LinkOf(addr) != nil || isNodeAddress(n, addr) || slices.ContainsFunc(in.cluster.GetNodes(), func(node *pb.ClusterNode) bool {
		return node.GetName() == n.GetName() && slices.Contains(node.GetExternalAddresses(), addr.String())
	})
}

// rangeOf returns the pod range that an address is in: the spec's, or the least that holds every
// node's. It is invalid if none is known.
func (in *inquiry) rangeOf(addr netip.Addr) netip.Prefix {
	own := slices.IndexFunc(in.ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
	if own < 0 {
		return netip.Prefix{}
	}
	whole := in.ranges[own]
	if declared := len(Ranges(&pb.Request{Spec: in.Report.GetRequest().GetSpec()})); own < declared {
		return whole
	}
	const mostDoublings = 12 // Ranges further apart are no parts of one.
	for _, r := range in.ranges {
		for r.Addr().Is4() == addr.Is4() && !whole.Contains(r.Addr()) {
			if whole = netip.PrefixFrom(addr, whole.Bits()-1).Masked(); whole.Bits() < in.ranges[own].Bits()-mostDoublings {
				return netip.Prefix{}
			}
		}
	}
	return whole
}

// podAddress returns one of a packet's addresses that is in the pod network.
func podAddress(p *evidence.PodProbe) netip.Addr {
	if p.Destination.Is(pb.PodEndKind_POD_END_KIND_NODE) {
		return p.Source.Addr
	}
	return p.Destination.Addr
}
