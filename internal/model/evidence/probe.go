package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Probe is one witnessed probe.
type Probe struct {
	Path
	SourcePort uint16
	Trace      *pb.Trace // shared with the probes that fared alike
	Place      Place
}

// AddTraces indexes traces on planned paths. It leaves the report as it is.
func (ev *Evidence) AddTraces(traces []*pb.Trace) {
	for _, trace := range traces {
		path, place := ev.pathOf(trace), locate(trace)
		key, needed := path.key(), ev.Needed(path)
		path.Source.probed.SetBit(&path.Source.probed, int(path.Destination.Position), 1)
		for _, sourcePort := range trace.GetSourcePorts() {
			probe := &Probe{path, uint16(sourcePort), trace, place}
			if ev.byPath[key] = append(ev.byPath[key], probe); needed {
				ev.Probes = append(ev.Probes, probe)
			}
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

// Lost reports whether the probe was sent and did not complete its exchange.
func (p *Probe) Lost() bool { return p.Place != Delivered && p.Place != Unsent }

// Flow is a probe's tuple, which a hash always sends the same way.
type Flow struct {
	Path
	SourcePort uint16
}

// Flow returns the probe's tuple.
func (p *Probe) Flow() Flow { return Flow{p.Path, p.SourcePort} }

// Leg is one packet's trip between the hosts: a probe's or its answer's, with witnesses at both ends.
type Leg struct {
	Probe *Probe
	Pair
	Reply bool
	Lost  bool
	// Out and In are the slaves that it left by and came in on, at bonded ends.
	Out, In []string
}

// Legs returns the trips that the probe made: none, one, or with its answer two.
func (p *Probe) Legs() []Leg {
	from, to := p.Trace.GetAtSource(), p.Trace.GetAtDestination()
	left := from.GetRequest() != nil || to.GetRequest() != nil || p.Framed()
	if to == nil || !left || p.Place == Unsent || p.Trace.GetChosenSource() != "" {
		return nil
	}
	request := p.leg(p.Pair(), from.GetRequest(), to.GetRequest())
	if p.Framed() {
		request.Out = p.Source.Stack.SlavesAmong([]string{p.Trace.GetPinnedTo()})
	}
	if aim := p.Trace.GetAimedAt(); aim != "" { // A switch that floods it delivers it to the wrong slave too.
		request.Lost = !slices.Contains(request.In, aim)
	}
	answered := to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT ||
		to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET && to.GetRequest().GetAdmitted()
	if !answered || from == nil || p.Padded() {
		return []Leg{request}
	}
	reply := p.leg(p.Pair().Reverse(), to.GetAnswer(), from.GetAnswer())
	reply.Reply, reply.Lost = true, p.Place == WireBack
	return []Leg{request, reply}
}

func (p *Probe) leg(pair Pair, left, arrived *pb.Sighting) Leg {
	return Leg{
		Probe: p, Pair: pair, Lost: arrived == nil,
		Out: pair.From.Stack.SlavesAmong(left.GetInterfaces()),
		In:  pair.To.Stack.SlavesAmong(arrived.GetInterfaces()),
	}
}
