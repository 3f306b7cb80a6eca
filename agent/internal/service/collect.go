package service

import (
	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (t *tracer) collect(order *pb.CollectOrder) (*pb.CollectResult, error) {
	t.endShield()
	sentHere, err := t.parseFlows(order.GetFlows())
	if err != nil {
		return nil, err
	}
	probes := t.probes
	t.probes = nil
	if err := probe.Shortage(probes); err != nil { // What they were to find would pass for absent.
		return nil, internal(err)
	}
	result := &pb.CollectResult{LinkErrors: host.Errors(t.host.GetLinks())}
	for _, p := range probes {
		result.Sent = append(result.Sent, &pb.SentProbe{
			Outcome: p.Outcome, Source: p.Flow.Source.Addr().String(), SourcePort: uint32(p.Flow.Source.Port()),
			Tag: p.Tag, Size: uint32(p.Size), RoundTripMicros: micros(p.RoundTrip),
			FollowedUp: p.FollowUp && p.Outcome == pb.Outcome_OUTCOME_ANSWERED, ThroughProxy: p.ThroughProxy,
		})
	}
	if t.witness == nil {
		return result, nil
	}

	// Neighbours are read before the witness. The other way round, a probe could leave in
	// between, and seem to have been stopped although its next hop was known.
	examiner, err := t.newExaminer()
	if err != nil {
		return nil, internal(err)
	}
	defer examiner.close()
	result.Drops = t.drops.collect()
	round := t.witness.EndRound()

	for i, p := range probes {
		passage := round.Sent(p.Flow, p.Tag)
		if p.Outcome != pb.Outcome_OUTCOME_ANSWERED || p.FollowUp {
			round.ExplainSent(passage)
		}
		examiner.sent(p, passage)
		result.Sent[i].Tag, result.Sent[i].Testimony = passage.Tag, passage.Testimony
		result.Packets = append(result.Packets, passage.Packets...)
		if seen := passage.Testimony; round.Complete && p.HalfOpened && seen.GetRequest() != nil && seen.GetAnswer() == nil {
			// What came was no answer to this SYN, and TCP would have refused it.
			result.Sent[i].Outcome, result.Sent[i].FollowedUp = pb.Outcome_OUTCOME_TIMEOUT, false
		}
		// A socket that gives up says nothing, and would leave the peer half-open if only the answer was lost.
		if p.Outcome == pb.Outcome_OUTCOME_TIMEOUT && p.Flow.Port.IsTCP() && passage.Testimony.GetRequest() != nil {
			p.Tag = passage.Tag
			probe.Reset(p, t.injector)
		}
	}
	for _, passage := range round.Received(sentHere) {
		flow := passage.Flow
		if t.host.LinkOf(flow.Destination) == nil { // It was flooded or is being routed.
			continue
		}
		round.ExplainReceived(passage)
		examiner.received(passage)
		received := receivedIn(flow)
		received.Tag, received.Testimony = passage.Tag, passage.Testimony
		result.Received = append(result.Received, received)
		if passage.Tag != 0 { // An empty datagram bears no mark, so it may be somebody else's.
			result.Packets = append(result.Packets, passage.Packets...)
		}
	}
	result.Complete = round.Complete
	result.Claims, result.Beacons = t.survey.Heard()
	result.Broadcasts = t.survey.Broadcasts()
	result.Solicitations = t.solicitations()
	result.NeighborBlocks = t.neighborBlocks(examiner)
	if examiner.lostHere {
		result.Tables = host.Tables()
	}
	return result, nil
}
