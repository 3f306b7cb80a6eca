package evidence

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Entry returns a run in brief. A history adds what only it knows, such as the sequence and origin.
func Entry(report *pb.Report) *pb.RunEntry {
	findings := report.GetFindings()
	errors := each.Count(findings, func(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR })
	return &pb.RunEntry{
		Id: report.GetId(), Started: report.GetStarted(), Duration: report.GetDuration(), Summary: report.GetSummary(),
		Errors: uint32(errors), Warnings: uint32(len(findings) - errors), Codes: each.Distinct(findings, (*pb.Finding).GetCode),
		Kind: kindOf(report.GetRequest()),
	}
}

func kindOf(request *pb.Request) pb.RunKind {
	switch {
	case request.GetMembersOnly():
		return pb.RunKind_RUN_KIND_NODES
	case request.GetPair() != nil:
		return pb.RunKind_RUN_KIND_PROBE
	case len(request.GetSpec().GetRules()) > 0:
		return pb.RunKind_RUN_KIND_CHECK
	default:
		return pb.RunKind_RUN_KIND_MATRIX
	}
}
