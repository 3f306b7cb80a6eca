package diagnose

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func concluded(t interface{ Fatal(...any) }, report *pb.Report) *pb.Report {
	if err := Conclude(report); err != nil {
		t.Fatal(err)
	}
	return report
}

func places(report *pb.Report) []string {
	return each.Map(report.GetFindings(), func(f *pb.Finding) string {
		return strings.Join(strings.Fields(fmt.Sprint(f.GetCode(), " ", f.GetNode(), " ", strings.TrimPrefix(f.GetDirection().String(), "DIRECTION_"), f.GetPeers(), f.GetPorts())), " ")
	})
}

func TestLossesAreGroupedByWhatTheyShare(t *testing.T) {
	// Each word is senders, receivers and ports, by their digits.
	for name, c := range map[string]struct {
		dead string
		want []string
	}{
		"one way":             {"1>3:0", []string{"network-block n1 EGRESS[n3] [80/tcp]"}},
		"a pair, both ways":   {"1>3:01 3>1:01", []string{"network-block n1 BOTH[n3] [80/tcp 81/tcp]"}},
		"into a host":         {"12456>3:0", []string{"network-block n3 INGRESS[n1 n2 n4 n5 n6] [80/tcp]"}},
		"out of a host":       {"3>12456:1", []string{"network-block n3 EGRESS[n1 n2 n4 n5 n6] [81/tcp]"}},
		"a host, both ways":   {"3>12456:1 12456>3:1", []string{"network-block n3 BOTH[n1 n2 n4 n5 n6] [81/tcp]"}},
		"a port, everywhere":  {"123456>123456:0", []string{"network-block UNSPECIFIED[n1 n2 n3 n4 n5 n6] [80/tcp]"}},
		"one rack to another": {"123>456:0", []string{"network-block UNSPECIFIED[n1 n2 n3 n4 n5 n6] [80/tcp]"}},
		"a cut":               {"123>456:01 456>123:01", []string{"partition BOTH[n1 n2 n3 n4 n5 n6] [80/tcp 81/tcp]"}},
		"a dead link":         {"3>12456:01 12456>3:01", []string{"link-loss n3 BOTH[n1 n2 n4 n5 n6] [80/tcp 81/tcp]"}},
		"two pairs":           {"1>2:0 3>4:0", []string{"network-block n1 EGRESS[n2] [80/tcp]", "network-block n3 EGRESS[n4] [80/tcp]"}},
		"two hosts": {"123456>12:0", []string{
			"network-block n2 INGRESS[n1 n3 n4 n5 n6] [80/tcp]", "network-block n1 INGRESS[n2 n3 n4 n5 n6] [80/tcp]",
		}},
		"a host, and a pair with it on another port": {"12456>3:0 1>3:1", []string{
			"network-block n3 INGRESS[n1 n2 n4 n5 n6] [80/tcp]", "network-block n1 EGRESS[n3] [81/tcp]",
		}},
	} {
		report := fixture.Report(fixture.Flat(6), "80", "81")
		for word := range strings.FieldsSeq(c.dead) {
			parts := strings.FieldsFunc(word, func(r rune) bool { return r == '>' || r == ':' })
			for _, from := range parts[0] {
				for _, to := range strings.ReplaceAll(parts[1], string(from), "") {
					for _, port := range parts[2] {
						fixture.LoseOnWire(report, int(from-'1'), int(to-'1'), int(port-'0'))
					}
				}
			}
		}
		if diff := cmp.Diff(c.want, places(concluded(t, report))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// Whatever the pattern of losses, each failed path has a finding, no path in doubt passes, and a
// second diagnosis says the same.
func TestEveryPathIsAccountedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := rapid.IntRange(2, 7).Draw(t, "nodes")
		report, lost, doubted := fixture.Report(fixture.Flat(nodes), "80", "81"), uint32(0), uint32(0)
		for i := range nodes * nodes * 2 {
			from, to, port := i/2/nodes, i/2%nodes, i%2
			switch fate := rapid.IntRange(0, 5).Draw(t, "fate"); {
			case from == to || fate < 4:
			case fate == 4:
				fixture.LoseOnWire(report, from, to, port)
				lost++
			default:
				fixture.Doubt(report, from, to, port, rapid.SampledFrom([]pb.Outcome{pb.Outcome_OUTCOME_TIMEOUT, pb.Outcome_OUTCOME_FORBIDDEN}).Draw(t, "outcome"))
				doubted++
			}
		}
		summary := concluded(t, report).GetSummary()
		explained := uint32(0)
		for _, verdict := range report.GetVerdicts() {
			if verdict.Finding != nil {
				explained += uint32(spans.Set(verdict.GetDestinations()).Len())
			}
		}
		if summary.GetPassed() != summary.GetPaths()-lost-doubted || summary.GetFailed() < lost || summary.GetFailed() != explained {
			t.Fatalf("%d lost and %d in doubt give %v, of which %d are explained", lost, doubted, summary, explained)
		}
		if (summary.GetResult() == pb.Result_RESULT_PASS) != (lost+doubted == 0) {
			t.Fatalf("the result is %v", summary.GetResult())
		}
		if again := concluded(t, proto.CloneOf(report)); !proto.Equal(again, report) {
			t.Fatalf("first %v\nthen %v", places(report), places(again))
		}
	})
}

func TestNothingCheckedIsNoPass(t *testing.T) {
	interrupted := fixture.Report(fixture.Flat(3), "80")
	interrupted.Nodes[1].Interruption = "the connection was lost"
	for name, c := range map[string]struct {
		report            *pb.Report
		passed, unchecked uint32
	}{
		"one node":              {fixture.Report(fixture.Flat(1), "80"), 0, 0},
		"a node that drops out": {interrupted, 2, 4},
	} {
		summary := concluded(t, c.report).GetSummary()
		if summary.GetResult() != pb.Result_RESULT_INCONCLUSIVE || summary.GetPassed() != c.passed || summary.GetUnchecked() != c.unchecked || len(c.report.GetNotes()) == 0 {
			t.Errorf("%s: got %v with the notes %q", name, summary, c.report.GetNotes())
		}
	}
}

func TestNodesWithNoFamilyInCommon(t *testing.T) {
	report := fixture.Report(append(fixture.Flat(2), fixture.Host("v6", fixture.NIC("eth0", "2001:db8::1/64"))), "80")
	if diff := cmp.Diff([]string{"address-missing v6 UNSPECIFIED[n1 n2] []"}, places(concluded(t, report))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestProxyARPIsNoDuplicate(t *testing.T) {
	for claimed, want := range map[int]int{1: 1, 3: 0} {
		report := fixture.Report(fixture.Flat(3), "80")
		for i, node := range report.GetNodes()[:claimed] {
			node.Claims = []*pb.Claim{{Address: fmt.Sprint("10.20.0.", i+1), Mac: "02:00:00:00:00:01"}}
		}
		if got := places(concluded(t, report)); len(got) != want {
			t.Errorf("one MAC answers for %d of 3 nodes: got %v", claimed, got)
		}
	}
}
