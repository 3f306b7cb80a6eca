package replay

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/report/page"
)

// The page counts paths from its own rows and verdicts, so those must be the report's.
func TestThePageHasEveryPath(t *testing.T) {
	for _, r := range recordings(t) {
		report := concluded(t, r.report)
		view := page.NewView(load(t, report))
		paths, failed := 0, 0
		for _, row := range view.Rows {
			if !row.Uncounted {
				paths += row.Destinations.Len() * len(view.Demands[row.Demands])
			}
		}
		for _, v := range view.Verdicts {
			if v.Verdict >= pb.Verdict_VERDICT_PARTIAL {
				failed += v.Destinations.Len() * len(v.Ports)
			}
		}
		for _, result := range report.GetEndpointResults() {
			if result.GetVerdict() != pb.Verdict_VERDICT_UNSPECIFIED {
				paths += len(result.GetNodes())
			}
			if result.GetVerdict() >= pb.Verdict_VERDICT_PARTIAL {
				failed += len(result.GetNodes())
			}
		}
		if summary := report.GetSummary(); paths != int(summary.GetPaths()) || failed != int(summary.GetFailed()) {
			t.Errorf("%s: the page has %d failed paths of %d, and the report %v", r, failed, paths, summary)
		}
		if text, err := json.Marshal(view); err != nil || strings.Contains(string(text), "invalid IP") {
			t.Errorf("%s: %v, or an address is missing in %s", r, err, text)
		}
	}
}

var remedyWord = regexp.MustCompile(`[\w.-]*\w`)

// The page says that a remedy is for its finding's node.
func TestAnInterfaceInARemedyHasAnOwner(t *testing.T) {
	for _, r := range recordings(t) {
		owners := map[string][]string{}
		for _, n := range r.report.GetNodes() {
			for _, link := range n.GetHost().GetLinks() {
				owners[link.GetName()] = append(owners[link.GetName()], n.GetName())
			}
		}
		for _, f := range concluded(t, r.report).GetFindings() {
			said := remedyWord.FindAllString(f.GetRemedy(), -1)
			isNamed := func(node string) bool { return node == f.GetNode() || slices.Contains(said, node) }
			for _, word := range said {
				if nodes := owners[word]; len(nodes) > 0 && !slices.ContainsFunc(nodes, isNamed) {
					t.Errorf("%s: whose is %s in %q?", r, word, f.GetRemedy())
				}
			}
		}
	}
}
