package run

import (
	"cmp"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestWhatOneProbeProves(t *testing.T) {
	const (
		answered, sent, refused = pb.Outcome_OUTCOME_ANSWERED, pb.Outcome_OUTCOME_SENT, pb.Outcome_OUTCOME_REFUSED
		established, answer     = pb.ProofKind_PROOF_KIND_ESTABLISHED, pb.ProofKind_PROOF_KIND_ANSWERED
		admission, reset        = pb.ProofKind_PROOF_KIND_ADMITTED, pb.ProofKind_PROOF_KIND_RESET
	)
	service, standIn := &pb.PortState{Listeners: []string{"0.0.0.0"}}, &pb.PortState{StandIn: true}
	udp := port.UDP(80)
	for name, c := range map[string]struct {
		outcome pb.Outcome
		port    port.Port // 80/tcp, unless given
		state   *pb.PortState
		// blind and blindSource say that the destination, or the source, has no capture.
		admitted, followed, blind, blindSource, expired, mustServe bool
		want                                                       pb.ProofKind
	}{
		"a handshake and the packet after it":         {outcome: answered, state: service, admitted: true, followed: true, want: established},
		"a handshake and nothing after it":            {outcome: answered, state: service, admitted: true},
		"a handshake that its source cannot follow":   {outcome: answered, state: service, admitted: true, blindSource: true, want: answer},
		"but any source can follow up at a stand-in":  {outcome: answered, state: standIn, admitted: true, blindSource: true},
		"a handshake with someone else":               {outcome: answered, state: service},
		"the same, and a stray packet after it":       {outcome: answered, state: service, followed: true},
		"a handshake that its stand-in missed":        {outcome: answered, state: standIn, blind: true},
		"a handshake that nobody could confirm":       {outcome: answered, state: service, blind: true, want: answer},
		"a datagram that was echoed":                  {outcome: answered, port: udp, state: standIn, admitted: true, want: answer},
		"a datagram that was admitted":                {outcome: sent, port: udp, admitted: true, want: admission},
		"a datagram that was only sent":               {outcome: sent, port: udp, blind: true},
		"the reset of a closed port":                  {outcome: refused, admitted: true, want: reset},
		"a reset from a host that passes only SYNs":   {outcome: refused, state: &pb.PortState{DropsEstablished: true}, admitted: true},
		"a firewall's reset":                          {outcome: refused},
		"a reset although a service listens":          {outcome: refused, state: service, admitted: true},
		"a reset although a stand-in listens":         {outcome: refused, state: standIn, admitted: true},
		"a reset after the stand-in has expired":      {outcome: refused, state: standIn, admitted: true, expired: true, want: reset},
		"a reset where a port may be forwarded":       {outcome: refused, state: &pb.PortState{MaybeServed: true}, admitted: true, want: reset},
		"a reset where a forwarded port has to serve": {outcome: refused, state: &pb.PortState{MaybeServed: true}, admitted: true, mustServe: true},
		"an answer that was lost":                     {outcome: pb.Outcome_OUTCOME_TIMEOUT, admitted: true},
	} {
		ev, err := evidence.Load(fixture.Report(fixture.Flat(2), "80"))
		if err != nil {
			t.Fatal(err)
		}
		path := evidence.Path{Source: ev.Endpoints[0], Destination: ev.Endpoints[1], Port: cmp.Or(c.port, port.TCP(80))}
		path.Source.Node.Witnessing, path.Destination.Node.Witnessing = !c.blindSource, !c.blind
		if c.state != nil {
			c.state.Port, path.Destination.Node.Ports = path.Port.Proto(), []*pb.PortState{c.state}
		}
		result := sweepResult{Path: path, outcome: c.outcome, admitted: c.admitted, established: c.followed, standInsExpired: c.expired, mustServe: c.mustServe}
		if got := result.proof(); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
