package render

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

var resultInks = map[pb.Result]ink{pb.Result_RESULT_PASS: green, pb.Result_RESULT_FAIL: red, pb.Result_RESULT_INCONCLUSIVE: yellow}

// RunsJSON returns the protojson form of a list of runs, in which "runs" is always there.
func RunsJSON(list *pb.ListRunsResponse) ([]byte, error) {
	var text bytes.Buffer
	err := writeJSON(&text, list, "runs", len(list.GetRuns()) == 0)
	return text.Bytes(), err
}

// Runs shows a server's history.
func Runs(list *pb.ListRunsResponse, style Style) string {
	p := newPage(style)
	if len(list.GetRuns()) == 0 {
		p.wrap(plain.of("No run is stored yet. Order one with --server, or give probemesh-server a --spec."))
	} else {
		heading := each.Map([]string{"RUN", "STARTED (UTC)", "KIND", "RESULT", "PASSED", "FINDINGS"}, faint.of)
		p.table(0, append([][]span{heading}, each.Map(list.GetRuns(), runRow)...))
	}
	var notes []string
	if slices.ContainsFunc(list.GetRuns(), hasChanged) {
		notes = append(notes, "A * marks a change in findings or hosts since the last run that asked the same.")
	}
	if unstored := each.Where(list.GetRuns(), (*pb.RunEntry).GetUnstored); len(unstored) > 0 {
		notes = append(notes, fmt.Sprintf("The server could not store %s, and runs before that may be missing. Its log says why.",
			words.List(each.Map(unstored, (*pb.RunEntry).GetId))))
	}
	for _, file := range list.GetSetAside() {
		notes = append(notes, fmt.Sprintf("Runs from before %s UTC may be missing: the history was damaged or replaced. The server set it aside as %s. Delete that file to end this notice.",
			file.GetTime().AsTime().Format(time.DateTime), words.Clean(file.GetPath())))
	}
	if list.GetMore() {
		notes = append(notes, "There are older runs. --limit 0 lists all.")
	}
	if list.GetVolatile() {
		notes = append(notes, "This history is in memory, and ends with the server. Give probemesh-server a --data-dir to keep it.")
	}
	if len(notes) > 0 {
		p.gap()
	}
	for _, note := range notes {
		p.wrap(plain.of(note), faint.of("note: "))
	}
	return p.String()
}

func hasChanged(run *pb.RunEntry) bool { return run.GetNovelty() == pb.Novelty_NOVELTY_CHANGED }

func runRow(run *pb.RunEntry) []span {
	id := plain.of(run.GetId())
	if hasChanged(run) {
		id = bold.of(run.GetId() + " *")
	}
	return []span{id, plain.of(run.GetStarted().AsTime().Format(time.DateTime)), plain.of(runKind(run)), runResult(run),
		plain.of(passedShare(run)), plain.of(strings.Join(run.GetCodes(), ", "))}
}

func runKind(run *pb.RunEntry) string {
	if run.GetOrigin() == pb.RunOrigin_RUN_ORIGIN_SCHEDULED {
		return "scheduled"
	}
	return strings.ToLower(strings.TrimPrefix(run.GetKind().String(), "RUN_KIND_"))
}

func runResult(run *pb.RunEntry) span {
	result := run.GetSummary().GetResult()
	return resultInks[result].of(strings.TrimPrefix(result.String(), "RESULT_"))
}

func passedShare(run *pb.RunEntry) string {
	if run.GetKind() == pb.RunKind_RUN_KIND_NODES {
		return "-"
	}
	return fmt.Sprintf("%d/%d", run.GetSummary().GetPassed(), run.GetSummary().GetPaths())
}
