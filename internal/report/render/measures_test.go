package render

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestFiguresShowOnlyWhatWasMeasured(t *testing.T) {
	for nodes, wanted := range map[int][]string{
		3:  {"262!", "0.26", "- not measured, ! above the limit of 100ms", "in bytes: nothing was measured."},
		40: {"Of 2 pairs measured, the best has 0.26", "n1 → n3  262!"},
	} {
		report := fixture.Report(fixture.Flat(nodes), "6443")
		report.Rows[0].RoundTrips, report.Rows[0].Slow = []byte{evidence.PackRoundTrip(1 << 8), evidence.PackRoundTrip(1 << 18)}, []uint32{2, 2}
		text := Matrix(load(t, report), false, Style{}, Latency, MTU)
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("%d nodes: want %q in\n%s", nodes, want, text)
			}
		}
	}
}
