package evidence

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Pods is the evidence on the pod network.
type Pods struct {
	*pb.PodNetwork
	Ends []*PodEnd
	// Probes is those of the paths on which the first was lost.
	Probes []*PodProbe

	rows   map[podRowKey]*pb.PodRow
	byPath map[PodPath][]*PodProbe
}

type podRowKey struct {
	source *PodEnd
	port   port.Port
}

// PodEnd is one end of paths in the pod network.
type PodEnd struct {
	*pb.PodEnd
	Position uint32
	Node     *Node
	Addr     netip.Addr
}

// Is reports whether the end is of a kind.
func (e *PodEnd) Is(kind pb.PodEndKind) bool { return e.GetKind() == kind }

// IsPod reports whether the end lies behind its node, which must forward to it.
func (e *PodEnd) IsPod() bool { return e.IsProbePod() || e.Is(pb.PodEndKind_POD_END_KIND_POD) }

// IsProbePod reports whether the end is the run's own pod.
func (e *PodEnd) IsProbePod() bool { return e.Is(pb.PodEndKind_POD_END_KIND_PROBE_POD) }

// IsForeign reports whether the end is an address that nothing holds.
func (e *PodEnd) IsForeign() bool { return e.Is(pb.PodEndKind_POD_END_KIND_FOREIGN) }

// Link returns the node's device for the end, or nil.
func (e *PodEnd) Link() *pb.Link { return e.Node.Host.Link(e.GetInterface()) }

// String returns "n1" or "n1's pod 192.0.2.7".
func (e *PodEnd) String() string {
	switch {
	case e.IsPod():
		return fmt.Sprintf("%s's pod %s", e.Node.GetName(), e.Addr)
	case e.Is(pb.PodEndKind_POD_END_KIND_NODE):
		return e.Node.GetName()
	default:
		return fmt.Sprintf("%s as %s", e.Node.GetName(), e.Addr)
	}
}

// OnUplink reports whether an address is on the subnet of one of the node's cards.
func (n *Node) OnUplink(addr netip.Addr) bool {
	return slices.ContainsFunc(n.Host.Addresses, func(own topology.Address) bool {
		return own.Contains(addr) && n.Host.Reach(own.Link) == topology.Uplink
	})
}

// PodPath is a path of the pod network.
type PodPath struct {
	Source, Destination *PodEnd
	Port                port.Port
}

func (p PodPath) String() string { return fmt.Sprintf("%s to %s, %s", p.Source, p.Destination, p.Port) }

// Crosses reports whether the path leads from one node to another.
func (p PodPath) Crosses() bool { return p.Source.Node != p.Destination.Node }

// Method returns how the path is probed.
func (p PodPath) Method() pb.PodMethod {
	switch {
	case p.Source.IsForeign():
		return pb.PodMethod_POD_METHOD_FOREIGN
	case p.Destination.IsProbePod():
		return pb.PodMethod_POD_METHOD_ECHO
	case p.Source.IsProbePod():
		return pb.PodMethod_POD_METHOD_CONNECT
	default:
		return pb.PodMethod_POD_METHOD_SYN
	}
}

// FullSize returns the size of the path's second probe, or zero if it has none. Between probe pods
// that is the smaller MTU. A node stands in for its pods only where there are none of the run's.
func (p PodPath) FullSize() uint32 {
	if p.Source.IsProbePod() != p.Destination.IsProbePod() || !p.Destination.IsPod() {
		return 0
	}
	if p.Source.GetMtu() == 0 {
		return p.Destination.GetMtu()
	}
	return min(p.Source.GetMtu(), p.Destination.GetMtu())
}

// Paths returns every planned path, row by row.
func (n *Pods) Paths() iter.Seq[PodPath] {
	return func(yield func(PodPath) bool) {
		for _, row := range n.GetRows() {
			for destination := range spans.Set(row.GetDestinations()).All() {
				if !yield(n.PathAt(row.GetSource(), destination, row.GetPort())) {
					return
				}
			}
		}
	}
}

// PathAt returns a path by the positions of its ends.
func (n *Pods) PathAt(source, destination uint32, p *pb.Port) PodPath {
	return PodPath{n.Ends[source], n.Ends[destination], port.FromProto(p)}
}

// FirstPodOf returns the first pod of a node's end, which follows it, or nil.
func (n *Pods) FirstPodOf(node *PodEnd) *PodEnd {
	if next := int(node.Position) + 1; next < len(n.Ends) && n.Ends[next].Node == node.Node && n.Ends[next].IsPod() {
		return n.Ends[next]
	}
	return nil
}

// Reader returns the pod whose node a reading is of.
func (n *Pods) Reader(reading *pb.PodReading) *PodEnd {
	if reading.GetAtDestination() {
		return n.Ends[reading.GetDestination()]
	}
	return n.Ends[reading.GetSource()]
}

// Row returns the row that a path would be in, or nil.
func (n *Pods) Row(path PodPath) *pb.PodRow { return n.rows[podRowKey{path.Source, path.Port}] }

// On returns the probes that were kept of a path.
func (n *Pods) On(path PodPath) []*PodProbe { return n.byPath[path] }

// Reached reports whether a path's first small probe got through, or its first full-size one.
func (n *Pods) Reached(path PodPath, full bool) bool {
	reached := n.Row(path).GetReached()
	if full {
		reached = n.Row(path).GetReachedInFull()
	}
	return spans.Set(reached).Contains(path.Destination.Position)
}

// Works reports whether a small probe has got through on a path.
func (n *Pods) Works(path PodPath) bool {
	return n.Reached(path, false) || slices.ContainsFunc(n.On(path), func(p *PodProbe) bool { return p.Stage == PodDelivered && !p.Trace.GetControl() })
}

// PodVerdicts returns each path of the pod network with its verdict. The report must have been diagnosed.
func (ev *Evidence) PodVerdicts() iter.Seq2[PodPath, *pb.PodVerdict] {
	return func(yield func(PodPath, *pb.PodVerdict) bool) {
		for _, verdict := range ev.Report.GetPodVerdicts() {
			for destination := range spans.Set(verdict.GetDestinations()).All() {
				if !yield(ev.Pods.PathAt(verdict.GetSource(), destination, verdict.GetPort()), verdict) {
					return
				}
			}
		}
	}
}

func (ev *Evidence) addPods() error {
	n := &Pods{PodNetwork: ev.Report.GetPods(), rows: map[podRowKey]*pb.PodRow{}, byPath: map[PodPath][]*PodProbe{}}
	ev.Pods = n
	nodes := map[string]*Node{}
	for _, node := range ev.Nodes {
		nodes[node.GetName()] = node
	}
	for i, end := range n.GetEnds() {
		addr, err := netip.ParseAddr(end.GetAddress())
		if err != nil || nodes[end.GetNode()] == nil {
			return fmt.Errorf("end %d of the pod network is not an address on one of the nodes", i)
		}
		n.Ends = append(n.Ends, &PodEnd{end, uint32(i), nodes[end.GetNode()], addr})
	}
	has := func(source uint32, sets ...[]uint32) bool {
		return int64(source) < int64(len(n.Ends)) && !slices.ContainsFunc(sets, func(set []uint32) bool { return !spans.Set(set).Valid(len(n.Ends)) })
	}
	for _, row := range n.GetRows() {
		if !has(row.GetSource(), row.GetDestinations(), row.GetReached(), row.GetReachedInFull(), row.GetNarrowed()) {
			return errors.New("a row of the pod network names ends that the report does not have")
		}
		n.rows[podRowKey{n.Ends[row.GetSource()], port.FromProto(row.GetPort())}] = row
	}
	for _, verdict := range ev.Report.GetPodVerdicts() {
		if !has(verdict.GetSource(), verdict.GetDestinations()) {
			return errors.New("a verdict on the pod network names ends that the report does not have")
		}
	}
	for _, reading := range n.GetReadings() {
		if !has(reading.GetSource()) || !has(reading.GetDestination()) {
			return errors.New("a reading of the pod network names ends that the report does not have")
		}
	}
	for _, trace := range n.GetTraces() {
		if !has(trace.GetSource()) || !has(trace.GetDestination()) {
			return errors.New("a trace of the pod network names ends that the report does not have")
		}
		p := n.Locate(trace)
		n.Probes, n.byPath[p.PodPath] = append(n.Probes, p), append(n.byPath[p.PodPath], p)
	}
	return nil
}
