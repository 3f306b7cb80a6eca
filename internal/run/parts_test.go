package run

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestAThousandNodesPackAndStream(t *testing.T) {
	const nodes, grpcDefaultLimit = 1000, 4 << 20
	report := fixture.Report(fixture.Flat(nodes), "2379-2388/tcp")
	for i, row := range report.GetRows() {
		row.RoundTrips = bytes.Repeat([]byte{evidence.PackRoundTrip(250)}, nodes-1)
		for port := 0; i > 0 && port < len(row.GetPorts()); port++ {
			fixture.Doubt(report, i, 0, port, pb.Outcome_OUTCOME_TIMEOUT)
		}
	}
	report.Notes = []string{"a list of strings goes whole"}

	whole, parts := new(pb.Report), 0
	for part := range Parts(report) {
		if parts++; proto.Size(part) > grpcDefaultLimit/2 {
			t.Errorf("part %d has %d bytes", parts, proto.Size(part))
		}
		proto.Merge(whole, part)
	}
	if parts < 2 || !proto.Equal(whole, report) {
		t.Errorf("%d parts do not merge into the report", parts)
	}
	if size := proto.Size(report); size > 2<<20 {
		t.Errorf("ten million paths with one dead host take %d bytes", size)
	}
}
