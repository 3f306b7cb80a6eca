package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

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
	if to == nil || !left || p.LastSeen == Unsent || p.Trace.GetChosenSource() != "" {
		return nil
	}
	if p.Padded() && p.BySocket() { // Only its follow-up is large.
		if !p.Trace.GetFollowedUp() {
			return nil
		}
		return []Leg{p.leg(p.Pair(), from.GetFollowUp(), to.GetFollowUp())}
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
	reply.Reply, reply.Lost = true, p.LastSeen == WireBack
	return []Leg{request, reply}
}

func (p *Probe) leg(pair Pair, left, arrived *pb.Sighting) Leg {
	return Leg{
		Probe: p, Pair: pair, Lost: arrived == nil,
		Out: pair.From.Stack.SlavesAmong(left.GetInterfaces()),
		In:  pair.To.Stack.SlavesAmong(arrived.GetInterfaces()),
	}
}

// IsLost is Lost, for use as a predicate.
func (l Leg) IsLost() bool { return l.Lost }

// Small reports whether the packet was not padded.
func (l Leg) Small() bool { return !l.Probe.Padded() }

// AimedAt returns the slave to whose own MAC the packet was addressed, or "".
func (l Leg) AimedAt() string {
	if l.Reply {
		return ""
	}
	return l.Probe.Trace.GetAimedAt()
}

// ByStandby reports whether the packet was put on a slave that the bond is not using.
func (l Leg) ByStandby() bool {
	return !l.Reply && len(l.Out) == 1 && l.From.Stack.Standby(l.From.Node.Host.Link(l.Out[0]))
}

// AsTraffic reports whether the packet was small, and took a way that real traffic takes.
func (l Leg) AsTraffic() bool { return l.Small() && l.AimedAt() == "" && !l.ByStandby() }

// Stream is the packets that a rule on the way can tell apart: a port's requests, or its answers.
type Stream struct {
	Port  port.Port
	Reply bool
}

// Channel is a stream from one endpoint to another.
type Channel struct {
	Pair
	Stream
}

// Channel returns the one that the packet was sent on.
func (l Leg) Channel() Channel { return Channel{l.Pair, Stream{l.Probe.Port, l.Reply}} }

// Channel returns the one on which the probe's lost packet was sent.
func (p *Probe) Channel() Channel { return Channel{p.Way(), Stream{p.Port, p.LastSeen.OnReturn()}} }

// Path returns the path whose packets the channel carries.
func (c Channel) Path() Path {
	if c.Reply {
		return Path{c.To, c.From, c.Port}
	}
	return Path{c.From, c.To, c.Port}
}

// HalfFlow is one direction of one tuple, which a hash always sends the same way.
type HalfFlow struct {
	Flow
	Reply bool
}

// HalfFlow returns the one that the packet belongs to.
func (l Leg) HalfFlow() HalfFlow { return HalfFlow{l.Probe.Flow(), l.Reply} }
