package cli

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/report/render"
)

// measures is the value of --show.
type measures []render.Measure

func (*measures) String() string { return "" }
func (*measures) Type() string   { return "measure" }

// Set adds a comma list.
func (ms *measures) Set(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		measure, err := render.ParseMeasure(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		if !slices.Contains(*ms, measure) {
			*ms = append(*ms, measure)
		}
	}
	return nil
}
