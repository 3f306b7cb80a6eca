package diff

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Latest chooses what to compare among runs, the newest first. The second is the latest run of the
// whole mesh, so that no later failure is passed over. Either is nil if there is none.
func Latest(runs []*pb.RunEntry) (from, to *pb.RunEntry) {
	if len(runs) == 0 {
		return nil, nil
	}
	position := max(slices.IndexFunc(runs, coversMesh), 0)
	to, earlier := runs[position], runs[position+1:]
	return cmp.Or(first(earlier, func(run *pb.RunEntry) bool { return Follows(to, run) }), first(earlier, coversMesh)), to
}

// Follows reports whether two runs are of one series: they asked the same, or both are scheduled,
// even if the spec was changed in between.
func Follows(run, other *pb.RunEntry) bool {
	const scheduled = pb.RunOrigin_RUN_ORIGIN_SCHEDULED
	return run.GetScope() == other.GetScope() || run.GetOrigin() == scheduled && other.GetOrigin() == scheduled
}

func coversMesh(run *pb.RunEntry) bool {
	return run.GetKind() != pb.RunKind_RUN_KIND_NODES && run.GetKind() != pb.RunKind_RUN_KIND_PROBE
}

func first(runs []*pb.RunEntry, fits func(*pb.RunEntry) bool) *pb.RunEntry {
	if i := slices.IndexFunc(runs, fits); i >= 0 {
		return runs[i]
	}
	return nil
}
