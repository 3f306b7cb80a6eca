package stored

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// reportOf has the testimonies that are easiest to confuse: none, an empty one, and an empty sighting.
func reportOf(traces int) *pb.Report {
	random, report := rand.New(rand.NewPCG(1, 2)), &pb.Report{Id: "run"}
	testimony := func() *pb.Testimony {
		named := &pb.Testimony{Hop: &pb.Hop{NeighborMac: strconv.Itoa(random.IntN(50))}}
		return []*pb.Testimony{nil, {}, {Request: new(pb.Sighting)}, named}[random.IntN(4)]
	}
	for i := range traces {
		trace := &pb.Trace{
			Source: random.Uint32N(9), Destination: random.Uint32N(9), Port: &pb.Port{Number: random.Uint32N(3)}, Round: random.Uint32N(3),
			FollowedUp: random.IntN(2) == 0, AtSource: testimony(), AtDestination: testimony(),
		}
		probes := random.IntN(3)
		if i/blockSize == 1 { // A block in which each trace has one.
			probes = 1
		}
		for range probes {
			trace.SourcePorts = append(trace.SourcePorts, random.Uint32N(1<<16))
		}
		report.Traces = append(report.Traces, trace)
	}
	return report
}

func TestUnpackUndoesPack(t *testing.T) {
	for traces, wantListed := range map[int]int{0: 0, MostListed: MostListed, MostListed + 1: 0} {
		report := reportOf(traces)
		packed := proto.CloneOf(Pack(report))
		if listed := len(packed.GetTraces()); listed != wantListed {
			t.Errorf("of %d traces, %d are listed, want %d", traces, listed, wantListed)
		}
		if err := Unpack(packed); err != nil || !proto.Equal(packed, reportOf(traces)) || !proto.Equal(report, packed) {
			t.Errorf("a report of %d traces has changed: %v", traces, err)
		}
	}
}

func TestUnpackRefusesDamage(t *testing.T) {
	whole := Pack(reportOf(MostListed + 1))
	for name, damage := range map[string]func(*pb.Report, *pb.TraceBlock){
		"no kinds":         func(r *pb.Report, _ *pb.TraceBlock) { r.TraceKinds = nil },
		"few testimonies":  func(r *pb.Report, _ *pb.TraceBlock) { r.Testimonies = r.GetTestimonies()[1:] },
		"a short list":     func(_ *pb.Report, b *pb.TraceBlock) { b.AtSources = b.GetAtSources()[1:] },
		"few sources":      func(_ *pb.Report, b *pb.TraceBlock) { b.Sources = b.GetSources()[1:] },
		"too many probes":  func(_ *pb.Report, b *pb.TraceBlock) { b.Probes[0] = 1<<32 - 1 },
		"a port left over": func(_ *pb.Report, b *pb.TraceBlock) { b.SourcePorts = append(b.SourcePorts, 0, 1) },
		"half a port":      func(_ *pb.Report, b *pb.TraceBlock) { b.SourcePorts = append(b.SourcePorts, 1) },
	} {
		report := proto.CloneOf(whole)
		damage(report, report.GetTraceBlocks()[0])
		if Unpack(report) == nil {
			t.Errorf("with %s, the report is taken for whole", name)
		}
	}
}
