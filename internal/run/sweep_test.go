package run

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestWhatOneProbeProves(t *testing.T) {
	const answered, sent, refused = pb.Outcome_OUTCOME_ANSWERED, pb.Outcome_OUTCOME_SENT, pb.Outcome_OUTCOME_REFUSED
	service, standIn := &pb.PortState{Listeners: []string{"0.0.0.0"}}, &pb.PortState{StandIn: true}
	for name, c := range map[string]struct {
		outcome                  pb.Outcome
		state                    *pb.PortState
		admitted, blind, expired bool
		want                     bool
	}{
		"a handshake that the node saw":          {outcome: answered, state: service, admitted: true, want: true},
		"a handshake with someone else":          {outcome: answered, state: service},
		"a handshake that its stand-in missed":   {outcome: answered, state: standIn, blind: true},
		"a handshake that nobody could confirm":  {outcome: answered, state: service, blind: true, want: true},
		"a datagram that was admitted":           {outcome: sent, admitted: true, want: true},
		"a datagram that was only sent":          {outcome: sent, blind: true},
		"the reset of a closed port":             {outcome: refused, admitted: true, want: true},
		"a firewall's reset":                     {outcome: refused},
		"a reset although a service listens":     {outcome: refused, state: service, admitted: true},
		"a reset although a stand-in listens":    {outcome: refused, state: standIn, admitted: true},
		"a reset after the stand-in has expired": {outcome: refused, state: standIn, admitted: true, expired: true, want: true},
		"an answer that was lost":                {outcome: pb.Outcome_OUTCOME_TIMEOUT, admitted: true},
	} {
		ev, err := evidence.Load(fixture.Report(fixture.Flat(2), "80"))
		if err != nil {
			t.Fatal(err)
		}
		destination := ev.Endpoints[1]
		destination.Node.Witnessing = !c.blind
		if c.state != nil {
			c.state.Port, destination.Node.Ports = port.TCP(80).Proto(), []*pb.PortState{c.state}
		}
		if got := proves(c.outcome, c.admitted, destination, port.TCP(80), c.expired); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}
}
