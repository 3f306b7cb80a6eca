package simulation

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// atSource is what the witness of a probe's sender sees.
func (n Network) atSource(f fate, held bool) *pb.Testimony {
	seen := &pb.Testimony{Request: f.request.departure(), Hop: n.hop(f.request.from, f.request.to)}
	if f.answer.arrived {
		seen.Answer, seen.AnswerKind = f.answer.arrival(true), f.answerKind(held)
	}
	if !f.request.left {
		seen.Firewall = &pb.FirewallMatch{Action: pb.FirewallAction_FIREWALL_ACTION_ACCEPT}
	}
	return seen
}

// atDestination is what the other witness sees of a probe that arrives.
func (n Network) atDestination(f fate, held bool) *pb.Testimony {
	seen := &pb.Testimony{Request: f.request.arrival(f.admitted()), Hop: n.hop(f.request.to, f.request.from), Firewall: f.rule}
	if f.answer.left {
		seen.Answer, seen.AnswerKind = f.answer.departure(), f.answerKind(held)
	}
	return seen
}

func (f fate) answerKind(held bool) pb.AnswerKind {
	if f.request.port.IsTCP() && !held {
		return pb.AnswerKind_ANSWER_KIND_RESET
	}
	return pb.AnswerKind_ANSWER_KIND_ACCEPT
}

// hop is a route with the state of its neighbour entry.
func (n Network) hop(from, to int) *pb.Hop {
	hop := route(from, to)
	hop.Neighbor = pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
	if n.resolves(from, to) {
		hop.Neighbor, hop.NeighborMac = pb.NeighborState_NEIGHBOR_STATE_LEARNT, macOf(nextHop(from, to), 0)
	}
	return hop
}

func (t trip) departure() *pb.Sighting {
	switch {
	case !t.left:
		return nil
	case t.pinnedTo != "":
		return &pb.Sighting{Interfaces: []string{t.pinnedTo}}
	case isBonded(t.from):
		return &pb.Sighting{Interfaces: []string{uplinkOf(t.from), t.slaveAt(t.from)}}
	default:
		return &pb.Sighting{Interfaces: []string{uplinkOf(t.from)}}
	}
}

func (t trip) arrival(admitted bool) *pb.Sighting {
	if isBonded(t.to) {
		return &pb.Sighting{Interfaces: []string{t.slaveAt(t.to), uplinkOf(t.to)}, Admitted: admitted}
	}
	return &pb.Sighting{Interfaces: []string{uplinkOf(t.to)}, Admitted: admitted}
}
