package size

import (
	"cmp"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// unclamped stands for the MSS of a crafted SYN that arrived as it was sent.
const unclamped = 1 << 16

// clampedMSS reports whether only TCP crosses a black hole, and its senders are told an MSS that fits.
func clampedMSS(c *check.Case, hole *cut.Cut, limit evidence.Limit) (mss int, fits bool) {
	for _, way := range each.Distinct(hole.Probes, (*evidence.Probe).Pair) {
		told := largestMSSTold(c, way)
		if checksDatagrams(c, way) || told > 0 && told+tcpOverhead(way.From) > limit.Carried {
			return 0, false
		}
		mss = max(mss, told)
	}
	return mss, mss > 0
}

// largestMSSTold returns the most that a way's sender was seen to be allowed, or zero. It learns that
// from the packets that come the other way, so a clamp on its own SYNs does not restrain it.
func largestMSSTold(c *check.Case, way evidence.Pair) (mss int) {
	for _, l := range c.LegsFrom[way.From] {
		if l.To == way.To && !l.Reply {
			mss = max(mss, int(l.Probe.Trace.GetAtSource().GetAnswer().GetOfferedMss()))
		}
	}
	for _, l := range c.LegsTo[way.From] {
		if p := l.Probe; l.From == way.To && !l.Reply && !l.Lost && p.Crafted() && p.Port.IsTCP() {
			mss = max(mss, cmp.Or(int(p.Trace.GetAtDestination().GetRequest().GetClampedMss()), unclamped))
		}
	}
	return mss
}

func checksDatagrams(c *check.Case, way evidence.Pair) bool {
	return slices.ContainsFunc(c.Between(way), func(path evidence.Path) bool { return path.Port.IsOneWay() })
}

func tcpOverhead(e *evidence.Endpoint) int {
	if e.Addr().Is4() {
		return 40
	}
	return 60
}
