package exchanges_test

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestOnlyAnExchangeProvesAPathThatAsksForOne(t *testing.T) {
	const handshake = pb.ExchangeStep_EXCHANGE_STEP_HANDSHAKE
	for name, c := range map[string]struct {
		standIn bool
		record  *pb.ServiceRecord // of n1's exchange with n2
		want    pb.Result
	}{
		"answered":         {true, &pb.ServiceRecord{Answered: []uint32{0, 0}}, pb.Result_RESULT_PASS},
		"nothing listens":  {false, nil, pb.Result_RESULT_PASS},
		"not on record":    {true, nil, pb.Result_RESULT_INCONCLUSIVE},
		"withheld":         {true, trouble(&pb.Exchange{Withheld: "no time"}), pb.Result_RESULT_INCONCLUSIVE},
		"dropped":          {true, trouble(&pb.Exchange{Step: handshake, End: pb.ExchangeEnd_EXCHANGE_END_TIMEOUT}), pb.Result_RESULT_FAIL},
		"another's answer": {true, trouble(&pb.Exchange{Step: handshake, End: pb.ExchangeEnd_EXCHANGE_END_ANSWERED}), pb.Result_RESULT_FAIL},
	} {
		spec := &pb.Spec{Rules: []*pb.Rule{{From: []string{"n1"}, To: []string{"n2"}, Ports: []string{"6443/tls"}}}}
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: spec})
		if err != nil {
			t.Fatal(err)
		}
		tls := report.GetRows()[0].GetPorts()[0]
		report.Nodes[1].Ports = []*pb.PortState{{Port: tls, StandIn: c.standIn}}
		if c.record != nil {
			c.record.Endpoint, c.record.Port = 1, tls
			report.Services = []*pb.ServiceRecord{c.record}
		}
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		if got := report.GetSummary().GetResult(); got != c.want {
			t.Errorf("%s: got %v, want %v; the verdicts are %v", name, got, c.want, report.GetVerdicts())
		}
	}
}

func trouble(x *pb.Exchange) *pb.ServiceRecord {
	return &pb.ServiceRecord{Troubles: []*pb.ExchangeTrouble{{Sources: []uint32{0, 0}, Exchange: x}}}
}
