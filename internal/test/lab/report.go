package lab

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/report/stored"
)

// Report is what probemeshctl printed under -o json. Its checks show the findings when they fail.
// A warning that the test has not named by its end, with WantWarnings or MayWarn, fails it.
type Report struct {
	*pb.Report
	Run Result

	named map[*pb.Finding]bool
}

// Report parses the program's output.
func (r Result) Report() Report {
	r.t.Helper()
	report := new(pb.Report)
	if err := protojson.Unmarshal([]byte(r.Stdout), report); err != nil {
		r.t.Fatalf("no report (%v):\n%s", err, r)
	}
	if err := stored.Unpack(report); err != nil {
		r.t.Fatalf("the report is damaged: %v", err)
	}
	if err := record(r.t.Name(), r.Stdout); err != nil {
		r.t.Fatalf("recording the report: %v", err)
	}
	parsed := Report{Report: report, Run: r, named: map[*pb.Finding]bool{}}
	r.t.Cleanup(parsed.wantNoOtherWarning)
	return parsed
}

func (r Report) wantNoOtherWarning() {
	r.Run.t.Helper()
	for _, f := range r.findings(pb.Severity_SEVERITY_WARNING) {
		if !r.named[f] {
			r.Run.t.Errorf("want no warning but those named, and got %s:\n%s", f.GetCode(), r)
		}
	}
}

// WantPass checks that paths were probed, that all passed, and that the exit status says so.
func (r Report) WantPass() Report {
	r.Run.t.Helper()
	summary := r.GetSummary()
	if r.Run.Status != command.StatusPass || len(r.findings(pb.Severity_SEVERITY_ERROR)) > 0 ||
		summary.GetPassed() == 0 || summary.GetPassed() != summary.GetPaths() {
		r.Run.t.Errorf("want every path to pass:\n%s", r)
	}
	return r
}

// WantErrors checks that exactly these findings are errors, and that the exit status is a failure.
func (r Report) WantErrors(first Finding, others ...Finding) Report {
	r.Run.t.Helper()
	wanted, found := append([]Finding{first}, others...), r.findings(pb.Severity_SEVERITY_ERROR)
	if r.Run.Status != command.StatusFail || len(found) != len(wanted) || matchEach(wanted, found) == nil {
		r.Run.t.Errorf("want exit status 1 and exactly the errors %v:\n%s", wanted, r)
	}
	return r
}

// WantWarnings checks that each of these findings is a warning.
func (r Report) WantWarnings(first Finding, others ...Finding) Report {
	r.Run.t.Helper()
	wanted := append([]Finding{first}, others...)
	matched := matchEach(wanted, r.findings(pb.Severity_SEVERITY_WARNING))
	if matched == nil {
		r.Run.t.Errorf("want the warnings %v:\n%s", wanted, r)
	}
	for _, f := range matched {
		r.named[f] = true
	}
	return r
}

// MayWarn allows every warning that fits a description, for a test that cannot know whether one is due.
func (r Report) MayWarn(allowed Finding) Report {
	for _, f := range r.GetFindings() {
		if allowed.Matches(f) {
			r.named[f] = true
		}
	}
	return r
}

// Paths is how many paths had each verdict.
type Paths struct{ Passed, Failed, Unchecked uint32 }

// WantPaths checks the totals.
func (r Report) WantPaths(want Paths) Report {
	r.Run.t.Helper()
	if r.Paths() != want || r.GetSummary().GetPaths() != want.Passed+want.Failed+want.Unchecked {
		r.Run.t.Errorf("want the paths %+v:\n%s", want, r)
	}
	return r
}

// Paths returns the totals.
func (r Report) Paths() Paths {
	summary := r.GetSummary()
	return Paths{summary.GetPassed(), summary.GetFailed(), summary.GetUnchecked()}
}

// Node returns a node of the report, or nil.
func (r Report) Node(name string) *pb.Node {
	if i := slices.IndexFunc(r.GetNodes(), func(node *pb.Node) bool { return node.GetName() == name }); i >= 0 {
		return r.GetNodes()[i]
	}
	return nil
}

func (r Report) findings(severity pb.Severity) []*pb.Finding {
	return slices.DeleteFunc(slices.Clone(r.GetFindings()), func(f *pb.Finding) bool { return f.GetSeverity() != severity })
}

// String gives the conclusions, and leaves out the long evidence.
func (r Report) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%sexit status %d, %d nodes, %d paths: %+v\n",
		r.Run.command, r.Run.Stderr, r.Run.Status, r.GetSummary().GetNodes(), r.GetSummary().GetPaths(), r.Paths())
	for _, f := range r.GetFindings() {
		fmt.Fprintf(&text, "%v %s node=%s interface=%s %v peers=%v ports=%v\n",
			f.GetSeverity(), f.GetCode(), f.GetNode(), f.GetInterface(), f.GetDirection(), f.GetPeers(), f.GetPorts())
		for _, line := range prose(f) {
			fmt.Fprintf(&text, "    %s\n", line)
		}
	}
	var reasons []string
	for _, verdict := range r.GetVerdicts() {
		if reason := verdict.GetReason(); reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
			fmt.Fprintf(&text, "unchecked: %s\n", reason)
		}
	}
	for _, verdict := range r.GetPodVerdicts() {
		if reason := verdict.GetReason(); reason != "" && !slices.Contains(reasons, reason) {
			reasons = append(reasons, reason)
			fmt.Fprintf(&text, "unproved in the pod network: %s\n", reason)
		}
	}
	for _, note := range r.GetNotes() {
		fmt.Fprintf(&text, "note: %s\n", note)
	}
	return text.String()
}
