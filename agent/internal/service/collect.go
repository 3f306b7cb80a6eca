package service

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/witness"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (t *tracer) collect() (*pb.CollectResult, error) {
	probes := t.probes
	t.probes = nil
	result := new(pb.CollectResult)
	for _, p := range probes {
		result.Sent = append(result.Sent, &pb.SentProbe{
			Outcome: p.Outcome, Source: p.Flow.Source.Addr().String(), SourcePort: uint32(p.Flow.Source.Port()),
			Tag: p.Tag, Size: uint32(p.Size), RoundTripMicros: micros(p.RoundTrip),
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
	defer examiner.router.Close()
	round := t.witness.EndRound()

	for i, p := range probes {
		passage := round.Sent(p.Flow, p.Tag)
		examiner.sent(p, passage)
		result.Sent[i].Tag, result.Sent[i].Testimony = passage.Tag, passage.Testimony
		result.Packets = append(result.Packets, passage.Packets...)
	}
	for _, passage := range round.Received() {
		flow := passage.Flow
		if t.host.LinkOf(flow.Destination) == nil { // It was flooded or is being routed.
			continue
		}
		examiner.received(passage)
		result.Received = append(result.Received, &pb.ReceivedProbe{
			Source: flow.Source.Addr().String(), SourcePort: uint32(flow.Source.Port()),
			Destination: flow.Destination.String(), Port: flow.Port.Proto(), Tag: passage.Tag, Testimony: passage.Testimony,
		})
		if passage.Tag != 0 { // An empty datagram bears no mark, so it may be somebody else's.
			result.Packets = append(result.Packets, passage.Packets...)
		}
	}
	result.Complete = round.Complete
	result.Claims, result.Beacons = t.survey.Heard()
	if examiner.lostHere {
		result.Tables = host.Tables()
	}
	return result, nil
}

// examiner adds to testimonies what the host's state says of them: the route, the neighbour
// entry, and for a packet that was lost here, the likely places.
type examiner struct {
	router    *host.Router
	listeners func() ([]host.Listener, error)
	lostHere  bool
}

func (t *tracer) newExaminer() (*examiner, error) {
	router, err := host.NewRouter(t.host.GetLinks())
	if err != nil {
		return nil, err
	}
	if err := router.ReadNeighbors(); err != nil {
		router.Close()
		return nil, err
	}
	return &examiner{
		router:    router,
		listeners: sync.OnceValues(func() ([]host.Listener, error) { return host.Listeners(pb.Protocol_PROTOCOL_TCP) }),
	}, nil
}

func (e *examiner) sent(p *probe.Probe, passage witness.Passage) {
	seen := passage.Testimony
	seen.Hop, _ = e.router.Hop(p.Flow.Source.Addr(), p.Flow.Destination) // No hop is no evidence.
	switch {
	case p.Frame != nil:
	case seen.GetRequest() == nil:
		e.lostHere = true
	case seen.GetAnswer() != nil && !seen.GetAnswer().GetAdmitted():
		e.lostHere = true
	}
}

func (e *examiner) received(passage witness.Passage) {
	seen, flow := passage.Testimony, passage.Flow
	seen.Hop, _ = e.router.Hop(flow.Destination, flow.Source.Addr())
	switch {
	case !seen.GetRequest().GetAdmitted():
		e.lostHere = true
	case seen.GetAnswer() == nil && !flow.Port.IsUDP():
		e.lostHere = true
		listeners, _ := e.listeners()
		seen.BacklogFull = flow.Port.IsTCP() && slices.ContainsFunc(listeners, func(l host.Listener) bool {
			return l.BacklogFull && l.Serves(netip.AddrPortFrom(flow.Destination, flow.Port.Number))
		})
	}
}
