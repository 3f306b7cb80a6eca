package replay

import (
	"maps"

	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// manyLosses is more probes than a working path loses one after another.
const manyLosses = 12

// deliveredTrace returns the probes of some sockets, which got through in a round after all others.
func deliveredTrace(report *pb.Report, path evidence.Path, purpose pb.Purpose, count int) *pb.Trace {
	left := func(e *evidence.Endpoint) *pb.Sighting { return &pb.Sighting{Interfaces: []string{e.Link.GetName()}} }
	arrived := func(e *evidence.Endpoint) *pb.Sighting {
		return &pb.Sighting{Interfaces: []string{e.Link.GetName()}, Admitted: true}
	}
	trace := &pb.Trace{
		Source: path.Source.Position, Destination: path.Destination.Position, Port: path.Port.Proto(),
		Round: 1, Purpose: purpose, Method: pb.Method_METHOD_SOCKET, Outcome: pb.Outcome_OUTCOME_SENT,
		AtSource: &pb.Testimony{Request: left(path.Source)}, AtDestination: &pb.Testimony{Request: arrived(path.Destination)},
	}
	if !path.Port.IsOneWay() {
		trace.Outcome = pb.Outcome_OUTCOME_ANSWERED
		trace.AtDestination.Answer, trace.AtDestination.AnswerKind = left(path.Destination), pb.AnswerKind_ANSWER_KIND_ACCEPT
		trace.AtSource.Answer, trace.AtSource.AnswerKind = arrived(path.Source), pb.AnswerKind_ANSWER_KIND_ACCEPT
	}
	for _, earlier := range report.GetTraces() {
		trace.Round = max(trace.GetRound(), earlier.GetRound()+1)
	}
	for i := range uint32(count) {
		trace.SourcePorts = append(trace.SourcePorts, 20000+i)
	}
	return trace
}

// Each of these rewrites a trace that was delivered, and that both ends witnessed.
var (
	requestLosses = map[string]func(*pb.Trace){
		"source address": func(trace *pb.Trace) {
			holdRequest(trace, nil)
			trace.Outcome = pb.Outcome_OUTCOME_ADDRESS_UNUSABLE
		},
		"source route": func(trace *pb.Trace) {
			holdRequest(trace, noRoute())
			trace.Outcome = pb.Outcome_OUTCOME_NO_ROUTE
		},
		"source filter":      func(trace *pb.Trace) { holdRequest(trace, trace.GetAtSource().GetHop()) },
		"source neighbour":   func(trace *pb.Trace) { holdRequest(trace, unresolved()) },
		"wire out":           func(trace *pb.Trace) { loseRequest(trace, nil) },
		"wrong MAC":          func(trace *pb.Trace) { loseRequest(trace, misaddressed(trace.GetAtDestination().GetRequest())) },
		"destination filter": func(trace *pb.Trace) { loseRequest(trace, discarded(trace.GetAtDestination().GetRequest())) },
	}
	answerLosses = map[string]func(*pb.Trace){
		"impostor": func(trace *pb.Trace) {
			trace.Outcome, trace.AtDestination = pb.Outcome_OUTCOME_ANSWERED, new(pb.Testimony)
		},
		"backlog": func(trace *pb.Trace) {
			holdAnswer(trace, nil)
			trace.AtDestination.BacklogFull = true
		},
		"reply route":     func(trace *pb.Trace) { holdAnswer(trace, noRoute()) },
		"reply filter":    func(trace *pb.Trace) { holdAnswer(trace, trace.GetAtDestination().GetHop()) },
		"reply neighbour": func(trace *pb.Trace) { holdAnswer(trace, unresolved()) },
		"wire back":       func(trace *pb.Trace) { loseAnswer(trace, nil) },
		"reply wrong MAC": func(trace *pb.Trace) { loseAnswer(trace, misaddressed(trace.GetAtSource().GetAnswer())) },
		"return filter":   func(trace *pb.Trace) { loseAnswer(trace, discarded(trace.GetAtSource().GetAnswer())) },
	}
	followUpLosses = map[string]func(*pb.Trace){
		"follow-up held": func(trace *pb.Trace) { loseFollowUp(trace, nil, nil) },
		"follow-up lost": func(trace *pb.Trace) { loseFollowUp(trace, trace.GetAtSource().GetRequest(), nil) },
		"follow-up filtered": func(trace *pb.Trace) {
			loseFollowUp(trace, trace.GetAtSource().GetRequest(), discarded(trace.GetAtDestination().GetRequest()))
		},
	}
)

// lose ends a trace's probes at any location that their kind can reach.
func lose(t *rapid.T, trace *pb.Trace) {
	possible := maps.Clone(requestLosses)
	if trace.GetAtSource().GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_ACCEPT && trace.GetMethod() != pb.Method_METHOD_FRAME {
		maps.Copy(possible, answerLosses)
		if port.FromProto(trace.GetPort()).IsTCP() && trace.GetMethod() == pb.Method_METHOD_SOCKET {
			maps.Copy(possible, followUpLosses)
		}
	}
	possible[drawKey(t, "location", possible)](trace)
}

func noRoute() *pb.Hop    { return &pb.Hop{Error: pb.RouteError_ROUTE_ERROR_UNREACHABLE} }
func unresolved() *pb.Hop { return &pb.Hop{Neighbor: pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED} }

func discarded(seen *pb.Sighting) *pb.Sighting { return &pb.Sighting{Interfaces: seen.GetInterfaces()} }

func misaddressed(seen *pb.Sighting) *pb.Sighting {
	return &pb.Sighting{Interfaces: seen.GetInterfaces(), OtherHost: true}
}

func holdRequest(trace *pb.Trace, hop *pb.Hop) {
	loseRequest(trace, nil)
	trace.AtSource.Request, trace.AtSource.Hop = nil, hop
}

// loseRequest and loseAnswer take what the receiver saw of the packet, if anything.
func loseRequest(trace *pb.Trace, arrival *pb.Sighting) {
	holdAnswer(trace, nil)
	if trace.AtDestination.Request = arrival; arrival == nil {
		trace.SeenSource = ""
	}
}

func holdAnswer(trace *pb.Trace, hop *pb.Hop) {
	loseAnswer(trace, nil)
	trace.AtDestination = &pb.Testimony{Request: trace.GetAtDestination().GetRequest(), Hop: hop}
}

func loseAnswer(trace *pb.Trace, arrival *pb.Sighting) {
	from := trace.GetAtSource()
	trace.FollowedUp, from.FollowUp, trace.AtDestination.FollowUp = false, nil, nil
	if from.Answer = arrival; arrival == nil {
		from.AnswerKind = pb.AnswerKind_ANSWER_KIND_UNSPECIFIED
	}
	trace.Outcome = pb.Outcome_OUTCOME_TIMEOUT
	if port.FromProto(trace.GetPort()).IsOneWay() {
		trace.Outcome = pb.Outcome_OUTCOME_SENT
	}
}

func loseFollowUp(trace *pb.Trace, departure, arrival *pb.Sighting) {
	trace.FollowedUp, trace.AtSource.FollowUp, trace.AtDestination.FollowUp = true, departure, arrival
}
