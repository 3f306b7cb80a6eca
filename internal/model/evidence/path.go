package evidence

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Path is a source address, a destination address and a port, between two nodes.
type Path struct {
	Source, Destination *Endpoint
	Port                port.Port
}

func (p Path) String() string {
	return fmt.Sprintf("%s (%s) to %s (%s) %s", p.Source.Node.GetName(), p.Source.Addr(),
		p.Destination.Node.GetName(), p.Destination.Addr(), p.Port)
}

// pathKey is a Path without pointers or padding, which a map hashes at once and the collector skips.
type pathKey struct{ source, destination, protocol, number uint32 }

func (p Path) key() pathKey {
	return pathKey{p.Source.Position, p.Destination.Position, uint32(p.Port.Protocol), uint32(p.Port.Number)}
}

// Pair is two endpoints, in the direction that a packet travels.
type Pair struct{ From, To *Endpoint }

// Reverse returns the way back.
func (p Pair) Reverse() Pair { return Pair{p.To, p.From} }

// On returns the pair's path to a port.
func (p Pair) On(to port.Port) Path { return Path{p.From, p.To, to} }

// Pair returns the way of the path's requests.
func (p Path) Pair() Pair { return Pair{p.Source, p.Destination} }

// Touches reports whether either end of the path is e.
func (p Path) Touches(e *Endpoint) bool { return p.Source == e || p.Destination == e }

// Crosses reports whether the path's requests or answers leave e, or else whether they come into it.
func (p Path) Crosses(e *Endpoint, outward bool) bool {
	if !p.Port.IsOneWay() {
		return p.Touches(e)
	}
	return outward && p.Source == e || !outward && p.Destination == e
}

// Takes reports whether the path's requests or answers go one way.
func (p Path) Takes(way func(Pair) bool) bool {
	return way(p.Pair()) || !p.Port.IsOneWay() && way(p.Pair().Reverse())
}

// EndAt returns the path's end on one of its two nodes.
func (p Path) EndAt(n *Node) *Endpoint {
	if p.Source.Node == n {
		return p.Source
	}
	return p.Destination
}

// EndAwayFrom returns the path's other end.
func (p Path) EndAwayFrom(n *Node) *Endpoint {
	if p.Source.Node == n {
		return p.Destination
	}
	return p.Source
}

// HasFlows reports whether the path's probes have ports, by which a hash can spread them.
func (p Path) HasFlows() bool { return p.Port.Number != 0 }

// Changed reports whether something befell either address during the run.
func (p Path) Changed() bool { return p.Source.Change != "" || p.Destination.Change != "" }

// Interrupted reports whether an end of the path did not last the run. Such a path cannot pass.
func (p Path) Interrupted() bool {
	return p.Changed() || p.Source.Node.GetInterruption() != "" || p.Destination.Node.GetInterruption() != ""
}

// MustBeEmpty reports whether the path leads to a real service that would be handed a probe's data.
func (p Path) MustBeEmpty() bool {
	return p.Port.IsUDP() && p.Destination.Node.HasService(p.Port) || p.Destination.Node.Port(p.Port).GetFastOpen()
}

// Counted reports whether the destination counts each source's connections to the path's port, or may do.
func (p Path) Counted() bool {
	return slices.ContainsFunc(p.Destination.Node.GetCountedPorts(), func(counted *pb.Port) bool { return port.FromProto(counted) == p.Port })
}

// Witnessed reports whether both ends can see the path's packets.
func (p Path) Witnessed() bool {
	return p.Source.Node.GetWitnessing() && p.Destination.Node.GetWitnessing()
}
