package evidence

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Leg is one packet's trip between the hosts: a probe's or its answer's, with witnesses at both ends.
// A large run has half a million, so it holds little.
type Leg struct {
	Probe *Probe
	Pair
	Reply bool
	Lost  bool
}

// Legs returns the trips that the probe made: none, one, or with its answer two.
func (p *Probe) Legs() []Leg { return p.AppendLegs(make([]Leg, 0, 2)) }

// AppendLegs appends what Legs returns.
func (p *Probe) AppendLegs(legs []Leg) []Leg {
	from, to := p.Trace.GetAtSource(), p.Trace.GetAtDestination()
	left := from.GetRequest() != nil || to.GetRequest() != nil || p.Framed()
	if to == nil || !left || p.LastSeen == Unsent || p.Trace.GetChosenSource() != "" || p.padsFollowUp() && !p.Trace.GetFollowedUp() {
		return legs
	}
	request := Leg{Probe: p, Pair: p.Pair()}
	request.Lost = request.sighting(to) == nil
	if aim := p.Trace.GetAimedAt(); aim != "" { // A switch that floods it delivers it to the wrong slave too.
		request.Lost = !slices.Contains(request.In(), aim)
	}
	answered := to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT ||
		to.GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET && to.GetRequest().GetAdmitted()
	if !answered || from == nil || p.Padded() {
		return append(legs, request)
	}
	return append(legs, request, Leg{Probe: p, Pair: p.Pair().Reverse(), Reply: true, Lost: p.LastSeen == WireBack})
}

// padsFollowUp reports whether the large packet is the one after the handshake.
func (p *Probe) padsFollowUp() bool { return p.Padded() && p.BySocket() }

// sighting returns what one end of the probe saw of the leg's packet.
func (l Leg) sighting(end *pb.Testimony) *pb.Sighting {
	switch {
	case l.Reply:
		return end.GetAnswer()
	case l.Probe.padsFollowUp():
		return end.GetFollowUp()
	default:
		return end.GetRequest()
	}
}

func (l Leg) testimonies() (sender, receiver *pb.Testimony) {
	if l.Reply {
		return l.Probe.Trace.GetAtDestination(), l.Probe.Trace.GetAtSource()
	}
	return l.Probe.Trace.GetAtSource(), l.Probe.Trace.GetAtDestination()
}

// Out returns the slaves that the packet left by, at a bonded end.
func (l Leg) Out() []string {
	if l.Probe.Framed() && !l.Reply {
		return l.From.Stack.SlavesAmong([]string{l.Probe.Trace.GetPinnedTo()})
	}
	sender, _ := l.testimonies()
	return l.From.Stack.SlavesAmong(l.sighting(sender).GetInterfaces())
}

// In returns the slaves that it came in on.
func (l Leg) In() []string {
	_, receiver := l.testimonies()
	return l.To.Stack.SlavesAmong(l.sighting(receiver).GetInterfaces())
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
	if l.Reply || !slices.ContainsFunc(l.From.Stack.Slaves, l.From.Stack.Standby) {
		return false
	}
	out := l.Out()
	return len(out) == 1 && l.From.Stack.Standby(l.From.Node.Host.Link(out[0]))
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
