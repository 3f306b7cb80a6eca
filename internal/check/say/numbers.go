package say

import (
	"fmt"
	"math"
	"time"

	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Span writes a length of time to three digits, in the unit that suits it.
func Span(d time.Duration) string {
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

// Share writes a fraction as a percentage.
func Share(fraction float64) string { return fmt.Sprintf("%.3g%%", 100*fraction) }

// Inexact returns a line of evidence if a size limit is not known to the byte, and otherwise "".
func Inexact(limit evidence.Limit) string {
	if limit.Exact() {
		return ""
	}
	return fmt.Sprintf("The search for the exact size did not finish: the limit is between %d and %d bytes.", limit.Carried, limit.AtMost())
}
