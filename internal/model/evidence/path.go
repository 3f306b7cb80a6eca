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

// Pair returns the way of the path's requests.
func (p Path) Pair() Pair { return Pair{p.Source, p.Destination} }

// Touches reports whether either end of the path is e.
func (p Path) Touches(e *Endpoint) bool { return p.Source == e || p.Destination == e }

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

// Doubt is a path that the sweep did not show to work.
type Doubt struct {
	Path
	Outcome  pb.Outcome
	Admitted bool
	// SourcePort is known only during the run.
	SourcePort uint16
}

// trouble is a Doubt without its path.
type trouble struct {
	outcome    pb.Outcome
	admitted   bool
	sourcePort uint16
}

// Tried reports whether the sweep got as far as asking the kernel to send.
func (d Doubt) Tried() bool { return tried(d.Outcome) }

func tried(outcome pb.Outcome) bool {
	switch outcome {
	case pb.Outcome_OUTCOME_UNSPECIFIED, pb.Outcome_OUTCOME_FORBIDDEN, pb.Outcome_OUTCOME_NOT_SENT,
		pb.Outcome_OUTCOME_UNSAFE, pb.Outcome_OUTCOME_RATIONED, pb.Outcome_OUTCOME_LINK_SILENT:
		return false
	default:
		return true
	}
}

// Doubt returns the sweep's trouble with a path, if it had any.
func (ev *Evidence) Doubt(path Path) (Doubt, bool) {
	if path.Source.doubted.Bit(int(path.Destination.Position)) == 0 {
		return Doubt{}, false
	}
	t, doubted := ev.doubts[path.key()]
	if !doubted {
		return Doubt{}, false
	}
	return Doubt{path, t.outcome, t.admitted, t.sourcePort}, true
}

// Swept reports whether a planned path passed the sweep.
func (ev *Evidence) Swept(path Path) bool {
	_, doubted := ev.Doubt(path)
	return !doubted
}

// HalfOpen reports whether the handshake was answered, and nothing was seen to follow it.
func (d Doubt) HalfOpen() bool { return d.Outcome == pb.Outcome_OUTCOME_ANSWERED && d.Admitted }

// Works reports whether a planned path has worked at least once for an ordinary socket. A crafted
// SYN is no proof: it is barer than an application's, and is followed by nothing. Nor is the reset
// of a port that has closed meanwhile, if the doubt is about what follows a handshake.
func (ev *Evidence) Works(path Path) bool {
	doubt, doubted := ev.Doubt(path)
	return !doubted || slices.ContainsFunc(ev.On(path), func(p *Probe) bool {
		return p.BySocket() && p.Place == Delivered && (!doubt.HalfOpen() || p.Trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED)
	})
}
