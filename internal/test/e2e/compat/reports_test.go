package compat

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// conclusions is what a script may depend on. The wording is free to change.
func conclusions(report *pb.Report) []string {
	lines := each.Map(report.GetFindings(), func(f *pb.Finding) string {
		return fmt.Sprintln(f.GetSeverity(), f.GetCode(), f.GetNode(), f.GetInterface(), f.GetDirection(), f.GetPeers(), f.GetPorts())
	})
	slices.Sort(lines)
	summary := report.GetSummary()
	return append(lines, fmt.Sprintln(summary.GetResult(), summary.GetPassed(), summary.GetFailed(), summary.GetUnchecked()))
}

// Each report is of a run in the lab, with planted faults.
func TestSavedReportsKeepTheirConclusions(t *testing.T) {
	t.Parallel()
	for _, path := range kept(t, "reports/*.json") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			saved := new(pb.Report)
			if err := protojson.Unmarshal([]byte(read(t, path)), saved); err != nil { // explain would pass over a lost field.
				t.Fatal(err)
			}
			l := lab.New(t)
			explain := func(format string) lab.Result {
				return l.Operator.Run(l.CtlPath(), "explain", path, "-o", format).WantStatus(command.StatusFail)
			}
			if diff := cmp.Diff(conclusions(saved), conclusions(explain("json").Report().MayWarn(lab.Finding{}).Report)); diff != "" {
				t.Errorf("(-saved +now):\n%s", diff)
			}
			for _, format := range []string{"text", "junit", "markdown", "csv", "html"} {
				explain(format).WantOutput(saved.GetFindings()[0].GetCode())
			}
		})
	}
}
