package replay

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/report/render"
)

var update = flag.Bool("update", false, "strip new recordings and rewrite the expected reports; understand each difference before keeping it")

var jargon = regexp.MustCompile(`(?i)\b(witness|stand-in|sweep|crafted|coordinator|follow-up|steer)\w*`)

func TestReplay(t *testing.T) {
	for _, r := range recordings(t) {
		t.Run(r.String(), func(t *testing.T) {
			t.Parallel()
			bare := stripped(r.report)
			got := operatorsReport(t, concluded(t, bare))
			if *update {
				rewrite(t, r, bare, got)
			} else if !proto.Equal(bare, r.report) {
				t.Error("the recording has not been stripped; run with -update")
			}
			want, err := os.ReadFile(r.stem + ".txt")
			if err != nil {
				t.Fatal(err)
			}
			if word := jargon.FindString(got); word != "" {
				t.Errorf("%q is a word of the implementation; use the operator's", word)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func rewrite(t *testing.T, r recording, bare *pb.Report, text string) {
	t.Helper()
	if !proto.Equal(bare, r.report) {
		if err := writeReport(r.stem+extension, bare); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(r.stem+".txt", []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// operatorsReport is the text of `probemeshctl explain`, with --slaves where a host has any.
func operatorsReport(t *testing.T, report *pb.Report) string {
	t.Helper()
	ev := load(t, report)
	switch request := report.GetRequest(); {
	case request.GetMembersOnly():
		return render.Nodes(ev, render.Style{})
	case request.GetPair() != nil:
		return render.Probe(ev, render.Style{})
	default:
		return render.Matrix(ev, slices.ContainsFunc(report.GetNodes(), hasSlaves), render.Style{})
	}
}

func hasSlaves(n *pb.Node) bool {
	return slices.ContainsFunc(n.GetHost().GetLinks(), func(link *pb.Link) bool { return link.GetSlave() != nil })
}

func load(t failer, report *pb.Report) *evidence.Evidence {
	t.Helper()
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return ev
}

var neverRecorded = map[finding.Code]string{
	finding.KernelLimit:       "the tables' limits are the whole machine's, so no lab lowers them; package hosts tests it",
	finding.LinkErrors:        "the lab's virtual cards count no CRC errors; package rate tests it",
	finding.InventoryMismatch: "it compares a record with a description, and needs no probe; package diagnose tests it",
}

func TestEveryCodeIsReplayed(t *testing.T) {
	seen := map[finding.Code]bool{}
	for _, r := range recordings(t) {
		for _, f := range concluded(t, r.report).GetFindings() {
			seen[finding.Code(f.GetCode())] = true
		}
	}
	for _, entry := range finding.Catalogue {
		switch _, excused := neverRecorded[entry.Code]; {
		case !seen[entry.Code] && !excused:
			t.Errorf("no recording shows %s; add one, or give the reason in neverRecorded", entry.Code)
		case seen[entry.Code] && excused:
			t.Errorf("a recording shows %s; take it out of neverRecorded", entry.Code)
		}
	}
}
