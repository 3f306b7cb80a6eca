package size_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// addLadder records a search for the size on a new flow from n1 to n2, as far as it got.
func addLadder(report *pb.Report, reached evidence.Limit) {
	sourcePort := uint32(40000 + len(report.GetTraces()))
	seen := &pb.Sighting{Interfaces: []string{"eth0"}, Admitted: true}
	for _, size := range append(slices.Repeat([]int{1500}, evidence.ConvincingLosses), reached.Vanished, reached.Carried) {
		trace := &pb.Trace{
			Destination: 1, Port: report.GetRows()[0].GetPorts()[0], SourcePorts: []uint32{sourcePort}, Size: uint32(size),
			Round: 2, Purpose: pb.Purpose_PURPOSE_SIZE, Method: pb.Method_METHOD_PACKET, Outcome: pb.Outcome_OUTCOME_SENT,
			AtSource: &pb.Testimony{Request: seen}, AtDestination: new(pb.Testimony),
		}
		if size == reached.Carried {
			trace.AtDestination.Request = seen
		}
		report.Traces = append(report.Traces, trace)
	}
}

func TestABlackHoleIsNoMoreExactThanItsSearch(t *testing.T) {
	const unfinished, parallel = "did not finish", "parallel paths"
	exact, cutShort := evidence.Limit{Carried: 1400, Vanished: 1401}, evidence.Limit{Carried: 1394, Vanished: 1403}
	for name, c := range map[string]struct {
		ladders        []evidence.Limit
		want, unwanted []string
	}{
		"finished":        {[]evidence.Limit{exact}, []string{"above 1400 bytes", "to 1400."}, []string{unfinished, parallel}},
		"cut short":       {[]evidence.Limit{cutShort}, []string{"above 1402 bytes", "between 1394 and 1402", "to 1394."}, []string{parallel}},
		"one flow of two": {[]evidence.Limit{exact, cutShort}, []string{"above 1400 bytes", "to 1400."}, []string{"1394", unfinished, parallel}},
		"a wider way":     {[]evidence.Limit{exact, {Carried: 1450, Vanished: 1451}}, []string{"above 1400 bytes", parallel}, []string{unfinished}},
	} {
		report := fixture.Report(fixture.Flat(2), "4789/udp")
		for _, ladder := range c.ladders {
			addLadder(report, ladder)
		}
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		findings := report.GetFindings()
		if len(findings) != 1 || findings[0].GetCode() != string(finding.MTUBlackhole) {
			t.Fatalf("%s: got %v", name, findings)
		}
		said := strings.Join(append([]string{findings[0].GetMessage(), findings[0].GetRemedy()}, findings[0].GetEvidence()...), "\n")
		says := func(text string) bool { return strings.Contains(said, text) }
		if slices.ContainsFunc(c.unwanted, says) || slices.ContainsFunc(c.want, func(text string) bool { return !says(text) }) {
			t.Errorf("%s: want %q and not %q in:\n%s", name, c.want, c.unwanted, said)
		}
	}
}
