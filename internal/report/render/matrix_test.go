package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func load(t interface{ Fatal(...any) }, report *pb.Report) *evidence.Evidence {
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	return ev
}

func wantPrefix(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("(-want +got):\n%s", cmp.Diff(want, got))
	}
}

func wantMatrix(t *testing.T, report *pb.Report, want string) {
	t.Helper()
	wantCount(t, Matrix(load(t, report), false, Style{}), "\n\n"+want, 1)
}

func TestMatrixMarksAsymmetryAndKeepsAbsentNodes(t *testing.T) {
	report := fixture.Report(fixture.Flat(3), "6443")
	report.Nodes = append(report.Nodes, &pb.Node{Name: "n4", Presence: pb.Presence_PRESENCE_MISSING})
	fixture.LoseOnWire(report, 0, 2, 0)
	wantMatrix(t, report, `10.20.0.0/16   6443/tcp

from \ to   n1  n2  n3  n4
n1          ·   ✓   ✗*  ?
n2          ✓   ·   ✓   ?
n3          ✓   ✓   ·   ?
n4          ?   ?   ?   ·

✓ pass  ✗ fail  ? unchecked  * the reverse passes
`)
}

func TestMatrixFoldsWhatIsAlike(t *testing.T) {
	report := fixture.Report(fixture.Flat(200), "6443")
	wantMatrix(t, report, "10.20.0.0/16   6443/tcp\n\n✓ All 200 nodes reach each other.\n")

	for from := range 200 {
		if from != 41 {
			fixture.LoseOnWire(report, from, 41, 0)
		}
	}
	fixture.LoseOnWire(report, 6, 150, 0)
	wantMatrix(t, report, `10.20.0.0/16   6443/tcp

from \ to   n7  n42  n151  n1 +196
n7          ·    ✗*   ✗*      ✓
n42         ✓    ·    ✓       ✓
n151        ✓    ✗*   ·       ✓
n1 +196     ✓    ✗*   ✓       ✓
n1 +196 is 197 nodes that fare alike: n1, n2, n3, n4, n5 and 192 more.
`)
}

func TestMatrixFitsTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes, width := rapid.IntRange(2, 40).Draw(t, "nodes"), rapid.IntRange(narrowestPage, 160).Draw(t, "width")
		hosts, stem := fixture.Flat(nodes), rapid.SampledFrom([]string{"n", "worker-", "ノード", "ip-10-0-0-1.eu-west-"}).Draw(t, "stem")
		for i, host := range hosts {
			host.Name = fmt.Sprint(stem, i)
		}
		report := fixture.Report(hosts, "6443")
		for _, cell := range rapid.SliceOfNDistinct(rapid.IntRange(0, nodes*nodes-1), 0, 30, rapid.ID).Draw(t, "failures") {
			if cell/nodes != cell%nodes {
				fixture.LoseOnWire(report, cell/nodes, cell%nodes, 0)
			}
		}
		for line := range strings.Lines(Matrix(load(t, report), true, Style{Width: width})) {
			if columns.StringWidth(strings.TrimSuffix(line, "\n")) > width {
				t.Fatalf("too wide for %d columns: %q", width, line)
			}
		}
	})
}

func TestTextFromHostsStaysText(t *testing.T) {
	const hostile = "n\x1b]0;owned\a\r\n"
	hosts := fixture.Flat(3)
	hosts[0].Name, hosts[0].Links[0].Name, hosts[0].Roles = hostile, hostile, []string{hostile}
	report := fixture.Report(hosts, "6443")
	report.Request.Pair = &pb.Pair{Source: hostile, Destination: "n2"}
	fixture.LoseOnWire(report, 0, 1, 0)
	ev := load(t, report)
	for view, text := range map[string]string{"matrix": Matrix(ev, true, Style{}), "nodes": Nodes(ev, Style{}), "probe": Probe(ev, Style{})} {
		if strings.ContainsAny(text, "\x1b\a\r") || !strings.Contains(text, `n\x1b]0;owned`) {
			t.Errorf("%s: %q", view, text)
		}
	}
}

func TestColorChangesNothingElse(t *testing.T) {
	report := fixture.Report(fixture.Flat(3), "6443")
	fixture.LoseOnWire(report, 0, 2, 0)
	ev := load(t, report)
	colored := Matrix(ev, false, Style{Color: true})
	stripped := strings.NewReplacer("\x1b[0m", "", "\x1b[1m", "", "\x1b[2m", "", "\x1b[31m", "", "\x1b[32m", "").Replace(colored)
	if diff := cmp.Diff(strings.Fields(Matrix(ev, false, Style{})), strings.Fields(stripped)); diff != "" || stripped == colored {
		t.Errorf("(-plain +colored):\n%s", diff)
	}
}
