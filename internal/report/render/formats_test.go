package render

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

type fataler interface{ Fatal(...any) }

// asConcluded indexes a report whose conclusions the test has written.
func asConcluded(t fataler, report *pb.Report) *evidence.Evidence {
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

// gate returns a failed check with one of everything.
func gate() *pb.Report {
	rules := []*pb.Rule{
		{From: []string{"worker"}, To: []string{"control-plane"}, Ports: []string{"6443/tcp"}, Purpose: "API server", Origin: "profile kubeadm"},
		{From: []string{"n2"}, To: []string{"n3"}, Ports: []string{"30000-32767/tcp"}, Purpose: "NodePorts", Origin: "profile kubeadm"},
		{From: []string{"n1"}, To: []string{"n2"}, Ports: []string{"22/tcp"}, Expect: pb.Expectation_EXPECTATION_BLOCKED, Origin: "spec.yaml:7"},
		{From: []string{"etcd"}, To: []string{"etcd"}, Ports: []string{"2380/tcp"}, Purpose: "etcd peers", Origin: "profile kubeadm"},
	}
	row := func(from, to uint32, ports ...port.Port) *pb.Row {
		return &pb.Row{Source: from, Destinations: []uint32{to, to}, Ports: port.Protos(ports)}
	}
	report := fixture.Report(fixture.Flat(3), "6443")
	report.Request = &pb.Request{Spec: &pb.Spec{Rules: rules}}
	report.Rows = []*pb.Row{row(0, 1, port.TCP(22)), row(1, 0, port.TCP(6443)), row(1, 2, port.TCP(30000), port.TCP(32767)), row(2, 0, port.TCP(6443))}
	report.Rows[0].Demands = []*pb.Demand{{Expect: pb.Expectation_EXPECTATION_BLOCKED}}
	report.Summary = &pb.Summary{Paths: new(uint32(5)), Passed: new(uint32(3)), Failed: new(uint32(1)), Unchecked: new(uint32(1)), Result: pb.Result_RESULT_FAIL}
	report.Findings = []*pb.Finding{
		{Code: "firewall-block", Severity: pb.Severity_SEVERITY_ERROR, Node: "n1", Direction: pb.Direction_DIRECTION_INGRESS, Paths: 1,
			Message: "n1 drops 6443/tcp from n3", Evidence: []string{"The rule is -A INPUT -j DROP"}, Remedy: "Admit it, then run `probemeshctl check`."},
		{Code: "mtu-mismatch", Severity: pb.Severity_SEVERITY_WARNING, Node: "n2", Interface: "eth0", Waived: "until the move",
			Message: "n2 has MTU 1400", Remedy: "Raise it."},
	}
	report.Verdicts = []*pb.PathVerdict{
		{Source: 2, Destinations: []uint32{0, 0}, Port: port.TCP(6443).Proto(), Verdict: pb.Verdict_VERDICT_FAILED, Finding: new(uint32(0))},
		{Source: 1, Destinations: []uint32{2, 2}, Port: port.TCP(32767).Proto(), Verdict: pb.Verdict_VERDICT_UNCHECKED, Reason: "n2 may not probe it"},
	}
	report.RuleResults = []*pb.RuleResult{
		{Rule: rules[0], Passed: 1, Failed: 1, Findings: []uint32{0}}, {Rule: rules[1], Passed: 1, Unchecked: 1}, {Rule: rules[2], Passed: 1}, {Rule: rules[3]},
	}
	report.Notes = []string{"Pod traffic was not checked."}
	return report
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func csvOf(t fataler, ev *evidence.Evidence) string {
	var text strings.Builder
	if err := CSV(&text, ev); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func parseCSV(t fataler, text string) [][]string {
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func parseJUnit(t fataler, text string) (file junitFile) {
	if err := xml.Unmarshal([]byte(text), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestLayouts(t *testing.T) {
	ev := asConcluded(t, gate())
	for name, got := range map[string]string{
		"gate.txt": Matrix(ev, false, Style{}), "gate-narrow.txt": Matrix(ev, false, Style{Width: 60}),
		"gate.xml": JUnit(ev.Report), "gate.md": Markdown(ev), "gate.csv": csvOf(t, ev),
	} {
		t.Run(name, func(t *testing.T) { wantGolden(t, name, got) })
	}
}

func TestWarningsFailOnlyOnRequestAndNeverWhenWaived(t *testing.T) {
	for _, c := range []struct {
		strict   bool
		waived   string
		result   pb.Result
		failures int // of the verdict and the finding
		totals   string
	}{
		{false, "", pb.Result_RESULT_PASS, 0, ", 1 warning, "},
		{true, "", pb.Result_RESULT_FAIL, 2, ", 1 warning with --fail-on warning, "},
		{true, "known", pb.Result_RESULT_PASS, 0, "unchecked, 1 waived finding, "},
	} {
		report := gate()
		report.Request.FailOnWarning, report.Summary.Result = c.strict, c.result
		report.Findings, report.RuleResults = report.Findings[:1], report.RuleResults[:1]
		report.Findings[0].Severity, report.Findings[0].Waived = pb.Severity_SEVERITY_WARNING, c.waived
		file := parseJUnit(t, JUnit(report))
		if file.Failures != c.failures || file.Errors != 0 || len(file.Suites[2].Cases) != 1 || !strings.Contains(totals(report), c.totals) {
			t.Errorf("%+v:\n%s", c, JUnit(report))
		}
	}
}

func TestWhatWasNotCheckedNeverLooksGreen(t *testing.T) {
	lone := load(t, fixture.Report(fixture.Flat(1), "6443"))
	for name, text := range map[string]string{"one node": JUnit(lone.Report), "no report": JUnitOfError(errors.New("no mesh"))} {
		if file := parseJUnit(t, text); file.Errors == 0 || file.Suites[0].Cases[0].Error == nil {
			t.Errorf("%s:\n%s", name, text)
		}
	}
	if text := csvOf(t, lone); !strings.Contains(text, "\nrun,,,,,,,,,unchecked,") {
		t.Errorf("one node:\n%s", text)
	}

	report := fixture.Report(fixture.Flat(2), "6443")
	report.Nodes = append(report.Nodes, &pb.Node{Name: "n3", Presence: pb.Presence_PRESENCE_MISSING})
	text := csvOf(t, load(t, report))
	for _, want := range []string{"\nrun,,,,,,,,,failed,", "\nnode,n3,,,,,,,,unchecked,,missing,", "\nfinding,n3,,,,,,,,failed,node-missing,"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
}

func TestJUnitNamesAreDistinct(t *testing.T) {
	report := gate()
	report.Findings[1] = report.Findings[0]
	cases := parseJUnit(t, JUnit(report)).Suites[2].Cases
	wantText(t, cases[0].Name+"; "+cases[1].Name, "firewall-block n1 ingress; firewall-block n1 ingress (2)")
}

func TestMarkdownOfAThousandBrokenNodesFitsAJobSummary(t *testing.T) {
	report := fixture.Report(fixture.Flat(1000), "6443")
	long := strings.Repeat("` | ", 300)
	for i := range 1000 {
		report.Endpoints[i].Network = fmt.Sprint("network ", i)
		report.Findings = append(report.Findings, &pb.Finding{Message: long, Evidence: []string{long}})
		report.RuleResults = append(report.RuleResults, &pb.RuleResult{Rule: &pb.Rule{Purpose: long}})
		report.Notes = append(report.Notes, long)
	}
	report.Rows = nil
	if text := Markdown(asConcluded(t, report)); len(text) > 1<<19 || strings.Count(text, "more did not fit") < 3 {
		t.Errorf("%d bytes, with %d sections cut", len(text), strings.Count(text, "more did not fit"))
	}
}

func BenchmarkFormats(b *testing.B) {
	ev := load(b, fixture.Report(fixture.Flat(1000), "6443", "10250"))
	b.Run("markdown", func(b *testing.B) {
		for b.Loop() {
			Markdown(ev)
		}
	})
	b.Run("csv", func(b *testing.B) {
		for b.Loop() {
			if err := CSV(io.Discard, ev); err != nil {
				b.Fatal(err)
			}
		}
	})
}
