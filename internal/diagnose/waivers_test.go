package diagnose

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestAWaiverNamesASpokenPortEitherWay(t *testing.T) {
	for waived, want := range map[string]string{"10250/tls": "known", "10250/tcp": "known", "10250/udp": ""} {
		report, err := fixture.Run(fixture.Flat(2), &pb.Request{Spec: &pb.Spec{
			Rules:   []*pb.Rule{{From: []string{"all"}, To: []string{"all"}, Ports: []string{"10250/tls"}}},
			Waivers: []*pb.Waiver{{Code: string(finding.NetworkBlock), Ports: []string{waived}, Reason: "known"}},
		}})
		if err != nil {
			t.Fatal(err)
		}
		fixture.LoseOnWire(report, 0, 1, 0)
		if found := concluded(t, report).GetFindings(); len(found) != 1 || found[0].GetWaived() != want {
			t.Errorf("a waiver of %s: got %v", waived, found)
		}
	}
}
