package pods

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const (
	// closedPort is where the cluster's own pods are probed. It is the agents' gossip port, which no pod is likely to serve.
	closedPort = 9046
	// mostPeers bounds the nodes whose pods one node probes. Between probe pods there is no bound.
	mostPeers = 64
	// mostPods is how many of a node's pods are probed, so that one behind a policy does not hide the rest.
	mostPods = 3
)

// Kubelet is the port on which probe pods call nodes. No other is sure to be meant for pods.
var Kubelet = port.TCP(10250)

// Port returns the TCP and UDP port on which a request's pods are probed.
func Port(request *pb.Request) uint16 {
	return uint16(cmp.Or(request.GetCluster().GetPodPort(), closedPort))
}

// Ranges returns the pod ranges of the spec, and then those of the cluster's nodes.
func Ranges(request *pb.Request) (ranges []netip.Prefix) {
	var texts []string
	for _, r := range request.GetSpec().GetClusterRanges() {
		if r.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS {
			texts = append(texts, r.GetCidr())
		}
	}
	for _, node := range request.GetCluster().GetNodes() {
		texts = append(texts, node.GetPodRanges()...)
	}
	for _, text := range texts {
		parsed, _ := topology.ParseNetworks([]string{text}) // One that is no prefix holds no pod.
		ranges = append(ranges, parsed...)
	}
	return ranges
}

// ProbePodAddresses returns those of a node's probe pod, if that takes part.
func ProbePodAddresses(n *evidence.Node) (addrs []netip.Addr) {
	if pod := n.GetProbePod(); pod.GetHost() != nil {
		for _, text := range pod.GetAddresses() {
			if addr, err := netip.ParseAddr(text); err == nil {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// Hosts returns the nodes that may have a part in the pod network. There are none without a pod range or a probe pod.
func Hosts(ev *evidence.Evidence, policy *plan.Policy) []*evidence.Node {
	request, podless := ev.Report.GetRequest(), policy.Podless()
	hasRanges := len(Ranges(request)) > 0
	return each.Where(ev.Nodes, func(n *evidence.Node) bool {
		member := policy.Member(n.GetName())
		if !n.Reached() || n.GetInterruption() != "" {
			return false
		}
		takesPart := hasRanges && len(n.Endpoints) > 0 && !podless.Has(member) && (member.Joined() || request.GetProbeForeign())
		return takesPart || len(ProbePodAddresses(n)) > 0
	})
}

// Found is a node with the pods that its agent has found.
type Found struct {
	*evidence.Node
	Pods []*pb.PodEnd
}

// station is one node's ends in one address family, by position.
type station struct {
	*evidence.Node
	self    uint32
	targets []uint32
	// joined says that the node routes for pods, and probed that its one target is its probe pod.
	joined, probed bool
}

type planner struct {
	*evidence.Evidence
	policy  *plan.Policy
	ranges  []netip.Prefix
	network *pb.PodNetwork
	// between is the checked pairs of addresses of each two nodes.
	between map[[2]*evidence.Node][]evidence.Pair
}

// Plan chooses the ends and the paths of the pod network.
func Plan(ev *evidence.Evidence, policy *plan.Policy, found []Found) *pb.PodNetwork {
	p := &planner{Evidence: ev, policy: policy, ranges: Ranges(ev.Report.GetRequest()), network: new(pb.PodNetwork), between: pairsByNodes(ev)}
	for _, ipv4 := range []bool{true, false} {
		var stations []*station
		for _, f := range found {
			if s := p.stationOf(f, ipv4); s != nil {
				stations = append(stations, s)
			}
		}
		joined := each.Where(stations, func(s *station) bool { return s.joined })
		for i := range joined {
			p.addPaths(joined, i)
		}
		if ev.Report.GetRequest().GetProbeForeign() {
			p.addForeignPaths(stations, ipv4)
		}
	}
	return p.network
}

func pairsByNodes(ev *evidence.Evidence) map[[2]*evidence.Node][]evidence.Pair {
	between := map[[2]*evidence.Node][]evidence.Pair{}
	for pair := range ev.Pairs() {
		nodes := [2]*evidence.Node{pair.From.Node, pair.To.Node}
		between[nodes] = append(between[nodes], pair)
	}
	for path := range ev.Barred() {
		if nodes := [2]*evidence.Node{path.Source.Node, path.Destination.Node}; !slices.Contains(between[nodes], path.Pair()) {
			between[nodes] = append(between[nodes], path.Pair())
		}
	}
	return between
}

func (p *planner) addEnd(n *evidence.Node, kind pb.PodEndKind, end *pb.PodEnd) uint32 {
	end.Node, end.Kind = n.GetName(), kind
	p.network.Ends = append(p.network.Ends, end)
	return uint32(len(p.network.GetEnds()) - 1)
}

// stationOf returns nil for a node that has no part in a family.
func (p *planner) stationOf(f Found, ipv4 bool) *station {
	ofFamily := func(addr netip.Addr) bool { return addr.IsValid() && addr.Is4() == ipv4 }
	probePod := each.Where(ProbePodAddresses(f.Node), ofFamily)
	pods := each.Where(f.Pods, func(pod *pb.PodEnd) bool { return ofFamily(addrOf(pod.GetAddress())) })
	gateways := each.Where(ownPodAddresses(f.Node, p.ranges), func(a topology.Address) bool { return ofFamily(a.Addr()) })
	own := ownAddress(p.Report.GetRequest().GetCluster(), f.Node, ipv4)
	if !own.IsValid() || len(probePod) == 0 && !slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return ofFamily(r.Addr()) }) {
		return nil
	}

	self := &pb.PodEnd{Address: own.String(), Interface: f.Host.LinkOf(own).GetName()}
	s := &station{Node: f.Node, self: p.addEnd(f.Node, pb.PodEndKind_POD_END_KIND_NODE, self)}
	switch {
	case len(probePod) > 0:
		s.targets, s.probed = []uint32{p.addEnd(f.Node, pb.PodEndKind_POD_END_KIND_PROBE_POD, probePodEnd(f, probePod[0]))}, true
	case !p.policy.Member(f.GetName()).Joined():
		return s
	case len(pods) > 0:
		for _, pod := range spread(pods, mostPods) {
			s.targets, self.Mtu = append(s.targets, p.addEnd(f.Node, pb.PodEndKind_POD_END_KIND_POD, pod)), max(self.GetMtu(), pod.GetMtu())
		}
	case len(gateways) > 0:
		gateway := &pb.PodEnd{Address: gateways[0].Addr().String(), Interface: gateways[0].Link.GetName()}
		s.targets = []uint32{p.addEnd(f.Node, pb.PodEndKind_POD_END_KIND_GATEWAY, gateway)}
	}
	s.joined = len(s.targets) > 0 || p.routesPods(f.Node, ipv4)
	return s
}

func addrOf(text string) netip.Addr {
	addr, _ := netip.ParseAddr(text)
	return addr
}

func inAny(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// ownPodAddresses returns those that a node has for the pod network, its tunnels' first.
func ownPodAddresses(n *evidence.Node, ranges []netip.Prefix) []topology.Address {
	own := each.Where(n.Host.Addresses, func(a topology.Address) bool {
		return a.Usable() && inAny(ranges, a.Addr()) && !isNodeAddress(n, a.Addr())
	})
	inTunnel := func(a topology.Address) bool { return topology.IsTunnel(a.Link) }
	// A container network that merely overlaps the range, as Docker's may, is none of the plug-in's.
	isLone := func(a topology.Address) bool {
		return !inTunnel(a) && a.IsSingleIP() && !n.Host.OnlyHoldsAddresses(a.Link)
	}
	return slices.Concat(each.Where(own, inTunnel), each.Where(own, isLone))
}

// isNodeAddress reports whether an address is one by which the network between the nodes knows a node.
func isNodeAddress(n *evidence.Node, addr netip.Addr) bool {
	link := n.Host.LinkOf(addr)
	return link != nil && n.Host.Reach(link) == topology.Uplink ||
		slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Addr() == addr || e.Held() == addr })
}

// ownAddress returns the address that the cluster is most likely to know a node by.
func ownAddress(cluster *pb.Cluster, n *evidence.Node, ipv4 bool) netip.Addr {
	addrs := slices.Concat(internalAddresses(cluster, n), each.Map(n.Endpoints, (*evidence.Endpoint).Held))
	for _, a := range n.Host.Addresses {
		if a.Global() && a.Usable() {
			addrs = append(addrs, a.Addr())
		}
	}
	return cmp.Or(each.Where(addrs, func(addr netip.Addr) bool { return addr.Is4() == ipv4 && n.Host.LinkOf(addr) != nil })...)
}

func internalAddresses(cluster *pb.Cluster, n *evidence.Node) []netip.Addr {
	for _, node := range cluster.GetNodes() {
		if node.GetName() == n.GetName() {
			return each.Map(node.GetInternalAddresses(), addrOf)
		}
	}
	return nil
}

// probePodEnd takes the MTU from the pod itself, whose route may have a lower one than its device.
func probePodEnd(f Found, addr netip.Addr) *pb.PodEnd {
	end := &pb.PodEnd{Address: addr.String()}
	if i := slices.IndexFunc(f.Pods, func(pod *pb.PodEnd) bool { return addrOf(pod.GetAddress()) == addr }); i >= 0 {
		end = f.Pods[i]
	}
	pod := topology.NewHost(f.GetProbePod().GetHost())
	end.Mtu = pod.LinkOf(addr).GetMtu()
	for _, route := range pod.GetRoutes() {
		if topology.DestinationOf(route) == netip.PrefixFrom(addr, 0).Masked() && route.GetMtu() > 0 {
			end.Mtu = min(end.GetMtu(), route.GetMtu())
		}
	}
	return end
}

// spread takes items from the first to the last, since a node's pods may lie in several blocks.
func spread[T any](items []T, most int) (some []T) {
	if len(items) <= most {
		return items
	}
	for i := range most {
		some = append(some, items[i*(len(items)-1)/(most-1)])
	}
	return some
}

// routesPods reports whether a node has a route of its own to other nodes' pods.
func (p *planner) routesPods(n *evidence.Node, ipv4 bool) bool {
	return slices.ContainsFunc(n.Host.GetRoutes(), func(route *pb.Route) bool {
		to := topology.DestinationOf(route)
		within := slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return r.Contains(to.Addr()) && r.Bits() <= to.Bits() })
		return within && to.Addr().Is4() == ipv4 && slices.ContainsFunc(route.GetNextHops(), func(hop *pb.NextHop) bool { return hop.GetGateway() != "" })
	})
}

// connects keeps to --only and to a sample.
func (p *planner) connects(a, b *evidence.Node) bool {
	only := p.policy.Only
	chosen := only == nil || only.Has(p.policy.Member(a.GetName())) || only.Has(p.policy.Member(b.GetName()))
	sampled := p.policy.Sample == 0 || a == b || len(p.between[[2]*evidence.Node{a, b}])+len(p.between[[2]*evidence.Node{b, a}]) > 0
	return chosen && sampled
}

// addPaths adds the paths from the station at a position.
func (p *planner) addPaths(stations []*station, i int) {
	from := stations[i]
	var fromNode, fromPod, toNodes []uint32
	peers := 0
	for step := range stations {
		to := stations[(i+step)%len(stations)]
		if !p.connects(from.Node, to.Node) || from == to && !to.probed {
			continue
		}
		if from.probed && p.mayCallKubelet(from.Node, to) {
			toNodes = append(toNodes, to.self)
		}
		if from.probed && to.probed && from != to {
			fromPod = append(fromPod, to.targets...)
		}
		if !to.probed && len(to.targets) > 0 {
			peers++
		}
		if to.probed || peers <= mostPeers {
			fromNode = append(fromNode, to.targets...)
		} else {
			p.network.MostPeers = mostPeers
		}
	}
	number := Port(p.Report.GetRequest())
	p.addRow(from.self, port.TCP(number), fromNode)
	if from.probed {
		p.addRow(from.targets[0], port.TCP(number), fromPod)
		p.addRow(from.targets[0], port.UDP(number), fromPod)
		p.addRow(from.targets[0], Kubelet, toNodes)
	}
}

// mayCallKubelet assumes nothing to be open that the nodes have not shown to be.
func (p *planner) mayCallKubelet(from *evidence.Node, to *station) bool {
	if slices.Contains(port.FromProtos(to.GetCountedPorts()), Kubelet) {
		return false
	}
	address := addrOf(p.network.GetEnds()[to.self].GetAddress())
	if from == to.Node {
		return !p.kubeletIsShut(from, address)
	}
	return slices.ContainsFunc(p.between[[2]*evidence.Node{from, to.Node}], func(pair evidence.Pair) bool {
		path := pair.On(Kubelet)
		allowed := p.Demand(path) != nil && p.Demand(path).GetExpect() != pb.Expectation_EXPECTATION_BLOCKED
		return pair.To.Addr() == address && allowed && p.Works(path)
	})
}

// kubeletIsShut reports whether some peer does not reach a node's kubelet. Then that is a finding
// already, or the node admits only the control plane there.
func (p *planner) kubeletIsShut(node *evidence.Node, address netip.Addr) bool {
	return slices.ContainsFunc(p.Nodes, func(peer *evidence.Node) bool {
		return slices.ContainsFunc(p.between[[2]*evidence.Node{peer, node}], func(pair evidence.Pair) bool {
			path := pair.On(Kubelet)
			return pair.To.Addr() == address && p.Demand(path) != nil && !p.Works(path)
		})
	})
}

func (p *planner) addRow(source uint32, to port.Port, destinations []uint32) {
	if len(destinations) > 0 {
		p.network.Rows = append(p.network.Rows, &pb.PodRow{Source: source, Port: to.Proto(), Destinations: SetOf(destinations)})
	}
}

// SetOf writes positions as a row does.
func SetOf(positions []uint32) (set spans.Set) {
	for _, position := range slices.Sorted(slices.Values(positions)) {
		set.Add(position)
	}
	return set
}
