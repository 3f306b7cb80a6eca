package services

import (
	"cmp"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Survey is the probe pods and the Services of a report, with what has been learnt of them. It says
// what to call and to read next. Only the run adds to it, for one node at a time in each goroutine.
type Survey struct {
	cluster *pb.Cluster
	record  *pb.ServiceSurvey
	pods    []*pod
	byNode  map[string]*pod

	own, local, api, dns *service
}

// pod is a probe pod that takes part, and its node.
type pod struct {
	*pb.NodeSurvey
	name     string // of the node
	position uint32 // in the report's nodes
	index    int    // in the survey's pods
	addr     netip.Addr
	// nodeAddrs is where the node may serve NodePorts, the likeliest first.
	nodeAddrs   []netip.Addr
	nameServers []netip.Addr
	node, own   *topology.Host
	// holdsServices says that the node has the address of every Service, as it does under IPVS.
	holdsServices bool
}

// service is a Service in its first address family. One that the cluster lacks has no ports.
type service struct {
	name  string // with its namespace
	addr  netip.Addr
	ports []servicePort
	// backends is the ready ones, and idle the others.
	backends, idle []backend
	backendsKnown  bool
}

type servicePort struct {
	port.Port
	target, onNodes port.Port // with no number if there is none
}

type backend struct {
	addr      netip.Addr
	node, pod string
}

// NewSurvey returns nil if no probe pod takes part.
func NewSurvey(report *pb.Report) *Survey {
	cluster := report.GetRequest().GetCluster()
	s := &Survey{cluster: cluster, record: report.GetServiceSurvey(), byNode: map[string]*pod{}}
	s.own, s.local = s.readService(cluster.GetOwn(), pb.ClusterPart_CLUSTER_PART_OWN_SERVICE), s.readService(cluster.GetLocalService(), pb.ClusterPart_CLUSTER_PART_OWN_SERVICE)
	s.api, s.dns = s.readService(cluster.GetApi(), pb.ClusterPart_CLUSTER_PART_API), s.readService(cluster.GetDns().GetService(), pb.ClusterPart_CLUSTER_PART_DNS)
	s.dns.ports = each.Where(s.dns.ports, func(p servicePort) bool { return p.Number == dnsPort }) // The others are for metrics.
	s.api.ports = each.AtMost(1, each.Where(s.api.ports, servicePort.IsTCP))

	records := each.Index(s.record.GetNodes(), (*pb.NodeSurvey).GetNode)
	described := each.Index(cluster.GetNodes(), (*pb.ClusterNode).GetName)
	for position, n := range report.GetNodes() {
		addrs := parseAddrs(n.GetProbePod().GetAddresses())
		if n.GetProbePod().GetHost() == nil || len(addrs) == 0 {
			continue
		}
		p := &pod{
			NodeSurvey: cmp.Or(first(records[n.GetName()]), new(pb.NodeSurvey)), name: n.GetName(), position: uint32(position), index: len(s.pods),
			addr:        cmp.Or(first(ofFamily(addrs, cmp.Or(s.own.addr, s.api.addr))), addrs[0]),
			nameServers: each.AtMost(mostNameServers, each.Unique(parseAddrs(n.GetProbePod().GetNameServers()))),
			node:        topology.NewHost(n.GetHost()), own: topology.NewHost(n.GetProbePod().GetHost()),
		}
		p.nodeAddrs, p.holdsServices = p.outerAddresses(first(described[p.name])), p.node.LinkOf(s.api.addr) != nil
		if p.GetNotAnswering() == "" {
			s.pods, s.byNode[p.name] = append(s.pods, p), p
		}
	}
	if len(s.pods) == 0 {
		return nil
	}
	return s
}

func (s *Survey) readService(message *pb.ClusterService, part pb.ClusterPart) *service {
	read := &service{name: message.GetNamespace() + "/" + message.GetName(), addr: first(parseAddrs(message.GetAddresses()))}
	if !read.addr.IsValid() {
		return read
	}
	read.backendsKnown = !slices.ContainsFunc(s.cluster.GetGaps(), func(gap *pb.ClusterGap) bool { return gap.GetPart() == part })
	for _, p := range message.GetPorts() {
		numbered := port.TCP
		if p.GetUdp() {
			numbered = port.UDP
		}
		read.ports = append(read.ports, servicePort{numbered(uint16(p.GetPort())), numbered(uint16(p.GetTargetPort())), numbered(uint16(p.GetNodePort()))})
	}
	for _, b := range message.GetBackends() {
		switch addr, err := netip.ParseAddr(b.GetAddress()); {
		case err != nil || addr.Is4() != read.addr.Is4():
		case b.GetReady():
			read.backends = append(read.backends, backend{addr, b.GetNode(), b.GetPod()})
		default:
			read.idle = append(read.idle, backend{addr, b.GetNode(), b.GetPod()})
		}
	}
	slices.SortFunc(read.backends, func(a, b backend) int { return a.addr.Compare(b.addr) })
	return read
}

func (s *service) backendAt(addr netip.Addr) backend {
	return first(each.Where(s.backends, func(b backend) bool { return b.addr == addr }))
}

func (p *pod) outerAddresses(described *pb.ClusterNode) []netip.Addr {
	const most = 4
	addrs := parseAddrs(described.GetInternalAddresses())
	for _, a := range p.node.Addresses {
		if a.Global() && p.node.Reach(a.Link) != topology.Internal {
			addrs = append(addrs, a.Addr())
		}
	}
	return each.AtMost(most, each.Unique(ofFamily(addrs, p.addr)))
}

// Nodes returns those whose probe pods take part.
func (s *Survey) Nodes() []string { return each.Map(s.pods, func(p *pod) string { return p.name }) }

// following returns the pods after one in a ring, up to a number.
func (s *Survey) following(p *pod, most int) (pods []*pod) {
	for step := 1; step <= most && step < len(s.pods); step++ {
		pods = append(pods, s.pods[(p.index+step)%len(s.pods)])
	}
	return pods
}

// Record enters the result of a call, in place of an earlier one.
func (s *Survey) Record(call Call, result *pb.CallResult) {
	if earlier := call.entry(); earlier != nil {
		earlier.Result = result
		return
	}
	call.from.Calls = append(call.from.Calls, &pb.ServiceCall{Address: call.addr.String(), Port: call.port.Proto(), Result: result})
}

// RecordRules enters a reading of a node's rules, in place of an earlier one.
func (s *Survey) RecordRules(node string, rules *pb.ServiceRules) { s.byNode[node].Rules = rules }

func parseAddrs(texts []string) (addrs []netip.Addr) {
	for _, text := range texts {
		if addr, err := netip.ParseAddr(text); err == nil {
			addrs = append(addrs, addr.Unmap().WithZone(""))
		}
	}
	return addrs
}

func ofFamily(addrs []netip.Addr, like netip.Addr) []netip.Addr {
	return each.Where(addrs, func(addr netip.Addr) bool { return addr.BitLen() == like.BitLen() })
}

// first returns the zero value if there is no item.
func first[T any](items []T) (item T) {
	if len(items) > 0 {
		return items[0]
	}
	return item
}
