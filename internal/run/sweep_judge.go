package run

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// sweepResult is what became of one path in the sweep.
type sweepResult struct {
	evidence.Path
	outcome pb.Outcome
	// admitted and established say that the destination took in the probe, and a packet after the handshake.
	admitted, established bool
	standInsExpired       bool
	mustServe             bool
}

// proof returns what the one probe has shown, or zero if it leaves a doubt.
func (r sweepResult) proof() pb.ProofKind {
	node, state := r.Destination.Node, r.Destination.Node.Port(r.Port)
	switch r.outcome {
	case pb.Outcome_OUTCOME_SENT:
		if r.admitted {
			return pb.ProofKind_PROOF_KIND_ADMITTED
		}
	case pb.Outcome_OUTCOME_ANSWERED:
		// Without CAP_NET_RAW, a source can follow up only a handshake with a stand-in.
		followedUp := r.Port.IsTCP() && (r.Source.Node.GetWitnessing() || state.GetStandIn())
		switch {
		case r.admitted && r.established:
			return pb.ProofKind_PROOF_KIND_ESTABLISHED
		case r.admitted && !followedUp:
			return pb.ProofKind_PROOF_KIND_ANSWERED
		case !r.admitted && !node.GetWitnessing() && !state.GetStandIn(): // Any machine can answer: the node must confirm it if it is able to.
			return pb.ProofKind_PROOF_KIND_ANSWERED
		}
	case pb.Outcome_OUTCOME_REFUSED: // The reset of a closed port has made the round trip.
		closed := !r.Destination.Served(r.Port) && (!state.GetStandIn() || r.standInsExpired)
		// Where a port may be forwarded, only the outcome tells whether anything serves it.
		unserved := r.mustServe && state.GetMaybeServed()
		if r.admitted && closed && !unserved && !state.GetDropsEstablished() {
			return pb.ProofKind_PROOF_KIND_RESET
		}
	default:
	}
	return pb.ProofKind_PROOF_KIND_UNSPECIFIED
}

// judge fills in the row's proofs, doubts and round trips.
func (s *sweepRow) judge(tallies *tallies, prepared map[port.Port]uint32) {
	type trouble struct {
		port     port.Port
		outcome  pb.Outcome
		admitted bool
	}
	doubts, proved := map[trouble]*pb.Doubt{}, make([]provedByKind, len(s.ports))
	sourcePorts, earlier := map[*pb.Doubt][]uint16{}, len(s.Doubts)
	positions := each.Map(s.ports, func(p port.Port) uint32 { return prepared[p] })
	for i, destination := range s.destinations {
		if i == len(s.RoundTrips) {
			s.RoundTrips = append(s.RoundTrips, at(s.roundTrips, s.turnOf(i)))
		}
		admission, standInsExpired := tallies.between(s.source, destination), tallies.of[destination.Node].standInsExpired
		for j, p := range s.ports {
			outcome, sourcePort := s.outcome(i, j)
			if outcome == leftOut {
				continue
			}
			result := sweepResult{
				Path: evidence.Path{Source: s.source, Destination: destination, Port: p}, outcome: outcome,
				admitted: has(admission.GetPorts(), positions[j]), established: has(admission.GetEstablished(), positions[j]),
				standInsExpired: standInsExpired, mustServe: at(s.GetDemands(), j).GetExpect() == pb.Expectation_EXPECTATION_SERVING,
			}
			if kind := result.proof(); kind != pb.ProofKind_PROOF_KIND_UNSPECIFIED {
				proved[j][kind].Add(destination.Position)
				continue
			}
			k := trouble{p, outcome, result.admitted}
			if doubts[k] == nil {
				doubts[k] = &pb.Doubt{Port: p.Proto(), Outcome: outcome, Admitted: k.admitted}
				s.Doubts = append(s.Doubts, doubts[k])
			}
			(*spans.Set)(&doubts[k].Destinations).Add(destination.Position)
			sourcePorts[doubts[k]] = append(sourcePorts[doubts[k]], sourcePort)
		}
	}
	s.addProofs(proved)
	s.passOn(s.Doubts[earlier:], sourcePorts)
}

// passOn has the ports that fared alike share one list of destinations, which can be long.
func (s *sweepRow) passOn(doubts []*pb.Doubt, sourcePorts map[*pb.Doubt][]uint16) {
	for i, doubt := range doubts {
		if i > 0 && slices.Equal(doubt.GetDestinations(), doubts[i-1].GetDestinations()) {
			doubt.Destinations = doubts[i-1].GetDestinations()
		}
		if slices.Max(sourcePorts[doubt]) == 0 { // None was sent, or the agent did not say.
			delete(sourcePorts, doubt)
		}
		s.doubted(s.source, doubt, sourcePorts[doubt])
	}
}

// provedByKind is the destinations of one port.
type provedByKind [pb.ProofKind_PROOF_KIND_RESET + 1]spans.Set

// addProofs has the ports that fared alike share a proof.
func (s *sweepRow) addProofs(proved []provedByKind) {
	for position, byKind := range proved {
		for kind, destinations := range byKind {
			if len(destinations) == 0 {
				continue
			}
			i := slices.IndexFunc(s.Proofs, func(proof *pb.Proof) bool {
				return proof.GetKind() == pb.ProofKind(kind) && slices.Equal(proof.GetDestinations(), destinations)
			})
			if i < 0 {
				i, s.Proofs = len(s.Proofs), append(s.Proofs, &pb.Proof{Kind: pb.ProofKind(kind), Destinations: destinations})
			}
			s.Proofs[i].Ports = append(s.Proofs[i].Ports, uint32(position))
		}
	}
}
