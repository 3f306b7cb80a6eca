package diagnose

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// gap is something about a host or a limit that the run could not check.
type gap struct {
	note string
	// asked says that a spec or a profile set the limit, so that the run cannot pass without it.
	asked bool
}

func (d *diagnosis) leaveOpen(asked bool, format string, args ...any) {
	d.gaps = append(d.gaps, gap{fmt.Sprintf(format, args...), asked})
}

func (d *diagnosis) limitUnchecked() bool {
	return slices.ContainsFunc(d.gaps, func(g gap) bool { return g.asked })
}

func (d *diagnosis) gapNotes() (notes []string) {
	for _, g := range d.gaps {
		notes = append(notes, g.note)
	}
	return notes
}

// span writes a length of time to three digits, in the unit that suits it.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	for _, unit := range []struct {
		from, size time.Duration
		name       string
	}{
		{730 * day, 8766 * time.Hour, "years"}, {2 * day, day, "days"}, {2 * time.Hour, time.Hour, "hours"}, {2 * time.Minute, time.Minute, "minutes"},
		{time.Second - time.Millisecond/2, time.Second, "s"}, {time.Millisecond - time.Microsecond/2, time.Millisecond, "ms"},
	} {
		if d.Abs() >= unit.from {
			return fmt.Sprintf("%.3g %s", math.Abs(float64(d))/float64(unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d µs", d.Abs().Microseconds())
}

// share writes a fraction as a percentage.
func share(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }
