package evidence

import (
	"iter"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Probe is one witnessed probe.
type Probe struct {
	Path
	SourcePort uint16
	LastSeen   Location
	Trace      *pb.Trace // shared with the probes that fared alike
	// ID is its position in Evidence.Probes, if its path is needed.
	ID int
}

func (ev *Evidence) addTraces(traces []*pb.Trace) {
	for _, trace := range traces {
		if trace.GetPurpose() == pb.Purpose_PURPOSE_FRAGMENTS {
			ev.addFragmented(trace)
			continue
		}
		path, lastSeen := ev.pathOf(trace), locate(trace)
		key, needed := path.key(), ev.Needed(path)
		path.Source.probed.SetBit(&path.Source.probed, int(path.Destination.Position), 1)
		for _, sourcePort := range trace.GetSourcePorts() {
			probe := &Probe{Path: path, SourcePort: uint16(sourcePort), Trace: trace, LastSeen: lastSeen, ID: -1}
			if needed {
				probe.ID = len(ev.Probes)
				ev.Probes = append(ev.Probes, probe)
			}
			ev.byPath[key] = append(ev.byPath[key], probe)
		}
	}
}

func (ev *Evidence) pathOf(trace *pb.Trace) Path {
	return Path{ev.Endpoints[trace.GetSource()], ev.Endpoints[trace.GetDestination()], port.FromProto(trace.GetPort())}
}

// On returns the probes on a path, oldest first.
func (ev *Evidence) On(path Path) []*Probe {
	if path.Source.probed.Bit(int(path.Destination.Position)) == 0 {
		return nil
	}
	return ev.byPath[path.key()]
}

// Traced yields each needed path that has probes, with them, in the order of their first.
func (ev *Evidence) Traced() iter.Seq2[Path, []*Probe] {
	return func(yield func(Path, []*Probe) bool) {
		for _, p := range ev.Probes {
			if probes := ev.On(p.Path); probes[0] == p && !yield(p.Path, probes) {
				return
			}
		}
	}
}

// Size returns the size that the probe was padded to, or zero.
func (p *Probe) Size() int { return int(p.Trace.GetSize()) }

// Padded reports whether the probe tests size.
func (p *Probe) Padded() bool { return p.Size() > 0 }

// Framed reports whether the probe was put straight on a device.
func (p *Probe) Framed() bool { return p.Trace.GetMethod() == pb.Method_METHOD_FRAME }

// BySocket reports whether the probe was sent as an application sends.
func (p *Probe) BySocket() bool { return p.Trace.GetMethod() == pb.Method_METHOD_SOCKET }

// Ordinary reports whether the probe went as the path's own small packets do.
func (p *Probe) Ordinary() bool {
	return !p.Padded() && !p.Framed() && p.Trace.GetMethod() != pb.Method_METHOD_UNBOUND
}

// Crafted reports whether the agent built the probe's packet itself.
func (p *Probe) Crafted() bool { return p.Trace.GetMethod() == pb.Method_METHOD_PACKET || p.Framed() }

// Purpose returns the question that the probe was to answer.
func (p *Probe) Purpose() pb.Purpose { return p.Trace.GetPurpose() }

// Flow is a probe's tuple, which a hash always sends the same way.
type Flow struct {
	Path
	SourcePort uint16
}

// Flow returns the probe's tuple.
func (p *Probe) Flow() Flow { return Flow{p.Path, p.SourcePort} }
