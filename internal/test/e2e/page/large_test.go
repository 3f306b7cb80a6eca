package page

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/page"
	"github.com/probemesh/probemesh/internal/test/fixture"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// saved writes the page of a made-up run into the lab, and returns its URL.
func saved(t *testing.T, l *lab.Lab, name string, report *pb.Report) string {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	ev, err := evidence.Load(report)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := page.Write(&text, ev); err != nil {
		t.Fatal(err)
	}
	return "file://" + l.Dir + "/" + l.WriteFile(name, text.String())
}

func TestOneFailedPairAmongAThousandNodes(t *testing.T) {
	l := newLab(t)
	report := fixture.Report(fixture.Flat(1000), "6443")
	fixture.LoseOnWire(report, 612, 287, 0)
	b := open(t, l.Operator, saved(t, l, "run.html", report))
	b.await("#scale", "1,000 nodes", "the worst of")

	failed := b.painted("--failed")
	if len(failed) < 20 {
		t.Fatalf("the failed pair has %d pixels", len(failed))
	}
	b.do(chromedp.MouseClickXY(failed[0].X+2, failed[0].Y+2))
	b.await("#cell", "n613 → n288", "The request is lost at the wire.")

	b.press("+++++" + kb.ArrowRight)
	b.await("#scale", "32 of 1,000 nodes")
	b.await("#cell", "n613 → n289", "Passed.", "not itself traced")

	b.press("0")
	b.focus("#find")
	b.press("N288" + kb.Enter)
	b.await("#spoken", "n613 to n288: fail")
	b.wantFocusOn("#map")

	b.click("#affected")
	b.await("#scale", "2 nodes.")
}

func TestPairsOutsideASampleAreNotDrawnAsPassed(t *testing.T) {
	l := newLab(t)
	report, err := fixture.Run(fixture.Flat(300), &pb.Request{Ports: []string{"6443"}, Sample: 2})
	if err != nil {
		t.Fatal(err)
	}
	report.Coverage = &pb.Coverage{Pairs: 300, AllPairs: 300 * 299 / 2}
	b := open(t, l.Operator, saved(t, l, "run.html", report))
	b.await("#legend", "not in the sample", "the rest not checked")
	if passed := len(b.painted("--passed-fill")); passed > 0 {
		t.Errorf("%d pixels say that a whole tile has passed", passed)
	}
	b.shoot("sample")

	b.focus("#find")
	b.press("n150" + kb.Enter)
	b.await("#cell", "Passed.")
	if len(b.painted("--passed-fill")) == 0 {
		t.Error("close up, a sampled pair is not drawn as passed")
	}
}
