package stored

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
)

// scatteredReport has sources that each fared one way with the even endpoints, and another with the odd ones.
func scatteredReport(format uint32, endpoints int) *pb.Report {
	report := &pb.Report{Format: format}
	var even, odd spans.Set
	for position := uint32(0); int(position) < endpoints; position += 2 {
		even.Add(position)
		odd.Add(position + 1)
	}
	for source := range uint32(endpoints) {
		report.Endpoints = append(report.Endpoints, new(pb.Endpoint))
		report.Rows = append(report.Rows, &pb.Row{Source: source, Doubts: []*pb.Doubt{{Destinations: even}}, Proofs: []*pb.Proof{{Destinations: odd}}})
		report.Sizes = append(report.Sizes, &pb.SizeProof{Source: source, Destinations: odd})
		on := func(port uint32, destinations spans.Set, reason string) *pb.PathVerdict {
			return &pb.PathVerdict{Source: source, Destinations: destinations, Port: &pb.Port{Number: port}, Reason: reason}
		}
		report.Verdicts = append(report.Verdicts, on(1, spans.Set{1, 1}, ""), on(1, even, ""), on(2, even, ""), on(3, even, "another"))
	}
	return report
}

func TestOnlyManyScatteredDestinationsAreSavedAsSets(t *testing.T) {
	for _, c := range []struct {
		format          uint32
		endpoints, sets int
	}{{4, 50, 0}, {4, 200, 2}, {3, 200, 0}} {
		report := scatteredReport(c.format, c.endpoints)
		packed := proto.CloneOf(Pack(report))
		if sets, short := len(packed.GetDestinationSets()), packed.GetVerdicts()[0].GetDestinations(); sets != c.sets || len(short) != 2 {
			t.Errorf("%+v: got %d sets, and %v for a short list", c, sets, short)
		}
		if c.sets > 0 && (proto.Size(packed) > 100*c.endpoints || len(packed.GetVerdicts()) != 3*c.endpoints) {
			t.Errorf("%+v: it takes %d bytes, with %d verdicts", c, proto.Size(packed), len(packed.GetVerdicts()))
		}
		if err := Unpack(packed); err != nil || !proto.Equal(packed, scatteredReport(c.format, c.endpoints)) || !proto.Equal(report, packed) {
			t.Errorf("%+v: the report has changed: %v", c, err)
		}
	}
}

func TestUnpackRefusesAMissingSet(t *testing.T) {
	packed := proto.CloneOf(Pack(scatteredReport(4, 200)))
	packed.DestinationSets = packed.GetDestinationSets()[:1]
	if Unpack(packed) == nil {
		t.Error("it is taken for whole")
	}
}
