package metrics

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
)

// openFindings carries errors over the inconclusive runs that did not check them, so that a run which
// times out or loses a node resolves no alert. A conclusive run speaks for itself.
type openFindings struct {
	failed *pb.Report // the last conclusive run, for as long as any of its errors is open
	errors []*pb.Finding
}

// after returns the findings that stand after a run.
func (o *openFindings) after(report *pb.Report) []*pb.Finding {
	var carried []*pb.Finding
	if report.GetSummary().GetResult() == pb.Result_RESULT_INCONCLUSIVE {
		carried = o.unverifiedBy(report)
		o.errors = carried
	} else {
		o.failed = report
		o.errors = each.Where(report.GetFindings(), func(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR })
	}
	if len(o.errors) == 0 {
		o.failed = nil
	}
	return slices.Concat(report.GetFindings(), carried)
}

func (o *openFindings) unverifiedBy(report *pb.Report) (open []*pb.Finding) {
	if o.failed == nil {
		return nil
	}
	from, fromErr := evidence.Load(o.failed)
	to, toErr := evidence.Load(report)
	if fromErr != nil || toErr != nil {
		return o.errors
	}
	for _, change := range diff.Compare(from, to).GetFindings() {
		if change.GetFate() == pb.Fate_FATE_UNVERIFIED && slices.Contains(o.errors, change.GetFinding()) {
			open = append(open, change.GetFinding())
		}
	}
	return open
}
