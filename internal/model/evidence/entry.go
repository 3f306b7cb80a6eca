package evidence

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Entry returns a run in brief. A history adds what only it knows, such as the sequence and origin.
func Entry(report *pb.Report) *pb.RunEntry {
	findings := report.GetFindings()
	errors := each.Count(findings, func(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR })
	return &pb.RunEntry{
		Id: report.GetId(), Started: report.GetStarted(), Duration: report.GetDuration(), Summary: report.GetSummary(),
		Errors: uint32(errors), Warnings: uint32(len(findings) - errors), Codes: each.Distinct(findings, (*pb.Finding).GetCode),
		Kind: kindOf(report.GetRequest()), Headlines: headlinesOf(findings),
	}
}

// A history holds every entry in memory, so what one says of its findings is bounded.
const mostHeadlines, longestHeadline = 3, 160

func headlinesOf(findings []*pb.Finding) []string {
	firstOfEachCode := each.Map(each.GroupBy(findings, (*pb.Finding).GetCode), func(alike each.Group[string, *pb.Finding]) *pb.Finding { return alike.Items[0] })
	chosen := each.AtMost(mostHeadlines, each.Unique(append(firstOfEachCode, findings...)))
	return each.Map(chosen, func(f *pb.Finding) string {
		message := []rune(words.Clean(f.GetMessage()))
		if len(message) > longestHeadline {
			return string(message[:longestHeadline-1]) + "…"
		}
		return string(message)
	})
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
