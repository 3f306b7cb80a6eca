package history

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Retention bounds a history. Zero is no bound. The newest run stays, whatever its size.
type Retention struct {
	Runs  int
	Bytes int64 // of the compressed reports
}

// DefaultRetention keeps every run of a long weekend, at one a minute on a small mesh.
var DefaultRetention = Retention{Runs: 10_000, Bytes: 256 << 20}

func (r Retention) exceededBy(runs int, bytes int64) bool {
	return r.Runs > 0 && runs > r.Runs || r.Bytes > 0 && bytes > r.Bytes
}

func sizeOf(runs []*pb.RunEntry) (bytes int64) {
	for _, run := range runs {
		bytes += int64(run.GetStoredBytes())
	}
	return bytes
}

// trim parts runs, the oldest first, into those that fit and the rest. Half of the room is for the
// newest runs. Of those before them, repeats go first, so that quiet days do not push out a bad night.
func (r Retention) trim(runs []*pb.RunEntry) (kept, dropped []*pb.RunEntry) {
	count, bytes, gone := len(runs), sizeOf(runs), map[*pb.RunEntry]bool{}
	if !r.exceededBy(count, bytes) {
		return runs, nil
	}
	older, isRepeat := runs[:len(runs)-r.newest(runs)], repeats(runs)
	for _, run := range slices.Concat(each.Where(older, func(run *pb.RunEntry) bool { return isRepeat[run] }), older) {
		if !gone[run] && r.exceededBy(count, bytes) {
			gone[run], dropped = true, append(dropped, run)
			count, bytes = count-1, bytes-int64(run.GetStoredBytes())
		}
	}
	return each.Where(runs, func(run *pb.RunEntry) bool { return !gone[run] }), dropped
}

// newest returns how many of the last runs fit in half of the room, and at least one.
func (r Retention) newest(runs []*pb.RunEntry) int {
	count, bytes := 0, int64(0)
	for _, run := range slices.Backward(runs) {
		if bytes += int64(run.GetStoredBytes()); r.exceededBy(2*(count+1), 2*bytes) {
			break
		}
		count++
	}
	return max(count, 1)
}

// repeats returns the scheduled runs that are like both the one before and the one after. That
// leaves the two sides of every change, and all that somebody ordered.
func repeats(runs []*pb.RunEntry) map[*pb.RunEntry]bool {
	alike := func(a, b *pb.RunEntry) bool {
		return a.GetState() != "" && a.GetState() == b.GetState() && a.GetScope() == b.GetScope()
	}
	scheduled := each.Where(runs, func(run *pb.RunEntry) bool { return run.GetOrigin() == pb.RunOrigin_RUN_ORIGIN_SCHEDULED })
	isRepeat := map[*pb.RunEntry]bool{}
	for i := 1; i < len(scheduled)-1; i++ {
		isRepeat[scheduled[i]] = alike(scheduled[i-1], scheduled[i]) && alike(scheduled[i], scheduled[i+1])
	}
	return isRepeat
}
