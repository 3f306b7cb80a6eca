package evidence

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
)

// Entry returns a run in brief. Its sequence and origin are for a history to set.
func Entry(report *pb.Report) *pb.RunEntry {
	findings := report.GetFindings()
	errors := each.Count(findings, func(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR })
	return &pb.RunEntry{
		Id: report.GetId(), Started: report.GetStarted(), Duration: report.GetDuration(), Summary: report.GetSummary(),
		Errors: uint32(errors), Warnings: uint32(len(findings) - errors), Codes: each.Distinct(findings, (*pb.Finding).GetCode),
	}
}
