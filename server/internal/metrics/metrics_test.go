package metrics

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/server/internal/history"
)

const scheduled, ordered = pb.RunOrigin_RUN_ORIGIN_SCHEDULED, pb.RunOrigin_RUN_ORIGIN_ORDERED

func newMetrics() *Metrics {
	return New(func() history.Usage { return history.Usage{Runs: 3, Bytes: 4096} })
}

func scrape(m *Metrics) string {
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

// wantLines checks that a line begins with each text, or with none that has "!" before it.
func wantLines(t *testing.T, m *Metrics, texts ...string) {
	t.Helper()
	scraped := scrape(m)
	for _, text := range texts {
		if start, banned := strings.CutPrefix(text, "!"); strings.Contains(scraped, "\nprobemesh_"+start) == banned {
			t.Errorf("want %s in:\n%s", text, scraped)
		}
	}
}

// mesh is a report of nodes n0, n1 and so on, which have one endpoint each.
func mesh(nodes int, result pb.Result, findings ...*pb.Finding) *pb.Report {
	report := &pb.Report{Summary: &pb.Summary{Result: result, Passed: new(uint32(5))}, Findings: findings}
	for i := range nodes {
		name := fmt.Sprint("n", i)
		report.Nodes = append(report.Nodes, &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_REACHED})
		report.Endpoints = append(report.Endpoints, &pb.Endpoint{Node: name})
	}
	return report
}

func block(paths uint32) *pb.Finding {
	return &pb.Finding{Code: "firewall-block", Severity: pb.Severity_SEVERITY_ERROR, Node: "n1", Direction: pb.Direction_DIRECTION_INGRESS, Paths: paths}
}

const blockLabels = `{code="firewall-block",direction="ingress",interface="",node="n1",severity="error"}`

func TestOnlyAScheduledReportClearsAFinding(t *testing.T) {
	m := newMetrics()
	wantLines(t, m, "!check_result", "!check_timestamp", "history_runs 3", "history_bytes 4096", "build_info{")

	m.Observe(mesh(3, pb.Result_RESULT_FAIL, block(2), block(5)), scheduled, nil)
	m.Observe(mesh(2, pb.Result_RESULT_PASS), ordered, nil)
	wantLines(t, m, "findings"+blockLabels+" 2", "finding_paths"+blockLabels+" 7", `check_result{result="fail"} 1`,
		`check_result{result="pass"} 0`, `node_present{node="n2"} 1`, `runs_total{origin="ordered",result="pass"} 1`)

	m.Observe(nil, scheduled, errors.New("no mesh"))
	wantLines(t, m, "findings"+blockLabels, `check_result{result="error"} 1`, "check_timestamp", "!paths", "!node_", "history_write_errors_total 0")

	m.Observe(mesh(2, pb.Result_RESULT_PASS), scheduled, nil)
	wantLines(t, m, "!finding", `check_result{result="pass"} 1`, `paths{verdict="passed"} 5`, `!node_present{node="n2"}`)
}

func TestRunThatIsNotStoredIsNoPass(t *testing.T) {
	usage := history.Usage{Failures: 1, Behind: true}
	m := New(func() history.Usage { return usage })
	m.Observe(mesh(2, pb.Result_RESULT_PASS), scheduled, errors.New("the disk is full"))
	wantLines(t, m, `check_result{result="pass"} 0`, `check_result{result="error"} 1`, "history_write_errors_total 1", "history_last_write_successful 0")
	usage.Behind = false
	m.Observe(mesh(2, pb.Result_RESULT_PASS), scheduled, nil)
	wantLines(t, m, `check_result{result="pass"} 1`, "history_write_errors_total 1", "history_last_write_successful 1")
}

func TestInconclusiveRunClearsOnlyWhatItChecked(t *testing.T) {
	m := newMetrics()
	observe := func(change func(*pb.Report), texts ...string) {
		t.Helper()
		report := fixture.Report(fixture.Flat(4), "6443")
		change(report)
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		m.Observe(report, scheduled, nil)
		wantLines(t, m, texts...)
	}
	dropOut := func(node int) func(*pb.Report) {
		return func(report *pb.Report) { report.Nodes[node].Interruption = "it fell silent" }
	}
	const blocked, inconclusive = `findings{code="network-block"`, `check_result{result="inconclusive"} 1`
	observe(func(report *pb.Report) { fixture.LoseOnWire(report, 0, 1, 0) }, blocked)
	observe(dropOut(1), inconclusive, blocked)
	observe(dropOut(0), inconclusive, blocked)
	observe(dropOut(3), inconclusive, "!"+blocked)
	observe(dropOut(1), inconclusive, "!"+blocked)
}

func TestFailedPathsAreCountedAtBothEnds(t *testing.T) {
	report := mesh(4, pb.Result_RESULT_FAIL)
	report.Nodes[3].Presence = pb.Presence_PRESENCE_UNREACHABLE
	report.Verdicts = []*pb.PathVerdict{
		{Source: 0, Destinations: []uint32{1, 2}, Verdict: pb.Verdict_VERDICT_FAILED},
		{Source: 2, Destinations: []uint32{1, 1}, Verdict: pb.Verdict_VERDICT_PARTIAL},
		{Source: 1, Destinations: []uint32{0, 0}, Verdict: pb.Verdict_VERDICT_UNCHECKED},
	}
	report.EndpointResults = []*pb.EndpointResult{
		{Nodes: []string{"n0"}, Verdict: pb.Verdict_VERDICT_FAILED}, {Nodes: []string{"n1"}, Verdict: pb.Verdict_VERDICT_PASSED},
	}
	m := newMetrics()
	m.Observe(report, scheduled, nil)
	wantLines(t, m, `node_failed_paths{direction="egress",node="n0"} 3`, `node_failed_paths{direction="ingress",node="n1"} 2`,
		`node_failed_paths{direction="egress",node="n1"} 0`, `node_present{node="n3"} 0`)
}

func TestSeriesGrowWithNodesWhenEveryPairFails(t *testing.T) {
	series := func(nodes int) int {
		report := mesh(nodes, pb.Result_RESULT_FAIL)
		for source := range uint32(nodes) {
			report.Verdicts = append(report.Verdicts, &pb.PathVerdict{Source: source, Destinations: []uint32{0, uint32(nodes - 1)}, Verdict: pb.Verdict_VERDICT_FAILED})
		}
		m := newMetrics()
		m.Observe(report, scheduled, nil)
		return strings.Count(scrape(m), "\nprobemesh_")
	}
	if more := series(1000) - series(10); more != 3*990 {
		t.Errorf("990 more nodes make %d more series, want 3 each", more)
	}
}

func TestAnyNameLeavesTheScrapeWhole(t *testing.T) {
	long := strings.Repeat("é", longestLabel)
	name := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"\xff", "\xfe", "a\"} 1\nup 0", "\n", `\n`, "\x1b[2J", long + "a", long + "b"}))
	rapid.Check(t, func(t *rapid.T) {
		report := mesh(0, pb.Result_RESULT_FAIL)
		for _, name := range rapid.SliceOfN(name, 1, 8).Draw(t, "names") {
			report.Nodes = append(report.Nodes, &pb.Node{Name: name})
			report.Findings = append(report.Findings, &pb.Finding{Node: name, Interface: name})
		}
		m := newMetrics()
		m.Observe(report, scheduled, nil)
		scraped, parser := scrape(m), expfmt.NewTextParser(model.LegacyValidation)
		families, err := parser.TextToMetricFamilies(strings.NewReader(scraped))
		var total float64
		for _, metric := range families["probemesh_findings"].GetMetric() {
			total += metric.GetGauge().GetValue()
		}
		if err != nil || int(total) != len(report.GetFindings()) || families["up"] != nil || strings.Contains(scraped, "\x1b") {
			t.Fatalf("%v findings of %d, %v:\n%s", total, len(report.GetFindings()), err, scraped)
		}
	})
}
