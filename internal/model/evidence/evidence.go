// Package evidence is the typed view of what a report holds: nodes, paths and witnessed probes,
// and where each lost probe was last seen. It does no I/O.
package evidence

import (
	"fmt"
	"math/big"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Evidence is a report, checked and indexed. Only a Recorder adds to it.
type Evidence struct {
	Report    *pb.Report
	Nodes     []*Node
	Endpoints []*Endpoint
	// Probes is those on needed paths.
	Probes []*Probe
	// Fragmented is the datagrams that were sent in fragments. They say nothing of their paths, and are in no other list.
	Fragmented []*Probe
	// Routes is the flows that were followed from router to router.
	Routes []Route
	// Pods is the pod network. It has no paths if the run did not look at it.
	Pods *Pods
	// Transfers is the measurements of rates.
	Transfers []Transfer

	era      era
	byPath   map[pathKey][]*Probe
	services map[service]*pb.ServiceRecord
	spoken   map[port.Port]pb.Speech
}

// Node is a member or an expected node. Its Host is empty unless it was reached.
type Node struct {
	*pb.Node
	Host      *topology.Host
	Endpoints []*Endpoint
}

// Reached reports whether the node's agent answered.
func (n *Node) Reached() bool { return n.GetHost() != nil }

// Port returns what held a port, or nil if nothing did.
func (n *Node) Port(p port.Port) *pb.PortState {
	for _, state := range n.GetPorts() {
		if port.FromProto(state.GetPort()) == p {
			return state
		}
	}
	return nil
}

// HasService reports whether a real service holds a port, or may do.
func (n *Node) HasService(p port.Port) bool {
	return len(n.Port(p).GetListeners()) > 0 || n.Port(p).GetMaybeServed()
}

// EndKind says what an end of a path is.
type EndKind int

// The kinds of end.
const (
	// HostAddress is an interface's own.
	HostAddress EndKind = iota
	// FloatingAddress may move between hosts. It is configured as a lone address, and its Prefix has
	// the length of the subnet that its link is on.
	FloatingAddress
)

// Endpoint is one checked address of a node.
type Endpoint struct {
	// Prefix is the address with the length of its subnet.
	netip.Prefix
	Kind     EndKind
	Position uint32
	Node     *Node
	Link     *pb.Link
	Stack    topology.Stack
	Network  string
	Change   string // what befell it during the run, if anything
	// Uplinks is the links by which it is routed, if its own leads nowhere, as lo does.
	Uplinks []*pb.Link

	private  netip.Addr                // invalid unless it is behind one-to-one NAT
	rows     []*row                    // of the paths from here
	borrowed map[*Endpoint][]port.Port // by destination
	sizes    []*pb.SizeProof
	// doubted and probed have a bit for each destination with a doubt, or a probe, on any port.
	// Most pairs have neither, and are spared a look-up for each of their paths.
	doubted, probed big.Int
}

// Served reports whether a real service listens on a port of this address.
func (e *Endpoint) Served(p port.Port) bool {
	for _, text := range e.Node.Port(p).GetListeners() {
		addr, err := netip.ParseAddr(text)
		if err == nil && (addr == e.Held() || addr.IsUnspecified() && addr.Is4() == e.Addr().Is4()) {
			return true
		}
	}
	return false
}

// OnLinkWith reports whether two endpoints share a subnet, in the view of either.
func (e *Endpoint) OnLinkWith(other *Endpoint) bool { return topology.OnLink(e.Prefix, other.Prefix) }

// Load checks and indexes a finished run's report. The Evidence shares the report's messages.
func Load(report *pb.Report) (*Evidence, error) {
	ev, err := index(report)
	if err != nil {
		return nil, err
	}
	return ev, ev.doubtTheUnproved()
}

func index(report *pb.Report) (*Evidence, error) {
	ev := &Evidence{Report: report, era: eraOf(report), byPath: map[pathKey][]*Probe{}}
	nodes := map[string]*Node{}
	for _, node := range report.GetNodes() {
		nodes[node.GetName()] = &Node{Node: node, Host: topology.NewHost(node.GetHost())}
		ev.Nodes = append(ev.Nodes, nodes[node.GetName()])
	}
	for i, endpoint := range report.GetEndpoints() {
		prefix, err := netip.ParsePrefix(endpoint.GetPrefix())
		node := nodes[endpoint.GetNode()]
		if err != nil || node == nil || node.Host.Link(endpoint.GetInterface()) == nil {
			return nil, fmt.Errorf("endpoint %d is not an address of one of the nodes", i)
		}
		link := node.Host.Link(endpoint.GetInterface())
		e := &Endpoint{Prefix: prefix, Position: uint32(i), Node: node, Link: link, Stack: node.Host.Stack(link),
			Network: endpoint.GetNetwork(), Change: endpoint.GetChange()}
		private, _ := netip.ParseAddr(endpoint.GetPrivateAddress())
		e.private = private.WithZone("") // A zone can be any text, and commands hold this address.
		if node.Host.OnlyHoldsAddresses(link) {
			e.Uplinks, _ = node.Host.Uplinks(topology.Address{Prefix: netip.PrefixFrom(e.Held(), prefix.Bits()), Link: link})
		}
		for _, address := range node.Host.Addresses {
			if e.IsSingleIP() && address.Link == link && !address.IsSingleIP() && address.Contains(e.Addr()) {
				e.Prefix, e.Kind = netip.PrefixFrom(e.Addr(), address.Bits()), FloatingAddress
			}
		}
		ev.Endpoints, node.Endpoints = append(ev.Endpoints, e), append(node.Endpoints, e)
	}
	for i, message := range report.GetRows() {
		if !ev.addRow(message) {
			return nil, fmt.Errorf("row %d names paths that the report does not have", i)
		}
	}
	for i, message := range report.GetBorrowed() {
		if !ev.addBorrowed(message) {
			return nil, fmt.Errorf("borrowed row %d names paths that the report does not have", i)
		}
	}
	for i, trace := range report.GetTraces() {
		if !ev.has(trace.GetSource()) || !ev.has(trace.GetDestination()) || ev.Demand(ev.pathOf(trace)) == nil {
			return nil, fmt.Errorf("trace %d is not on a planned path", i)
		}
	}
	if err := ev.addServices(); err != nil {
		return nil, err
	}
	if err := ev.addTransfers(); err != nil {
		return nil, err
	}
	for i, proof := range report.GetSizes() {
		if !ev.addSizes(proof) {
			return nil, fmt.Errorf("size proof %d names endpoints that the report does not have", i)
		}
	}
	for i, route := range report.GetFlowRoutes() {
		if !ev.addRoute(route) {
			return nil, fmt.Errorf("flow route %d does not fit the report", i)
		}
	}
	ev.addTraces(report.GetTraces())
	return ev, ev.addPods()
}

func (ev *Evidence) has(position uint32) bool { return int64(position) < int64(len(ev.Endpoints)) }
