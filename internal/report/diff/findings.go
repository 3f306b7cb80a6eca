package diff

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// place is what two findings must share to be one. Messages and evidence hold counts, which differ from run to run.
type place struct {
	code, node string
	direction  pb.Direction
}

func placeOf(f *pb.Finding) place {
	return place{f.GetCode(), f.GetNode(), f.GetDirection()}
}

func compareFindings(from, to *evidence.Evidence) (changes []*pb.FindingChange) {
	earlier, later := each.Index(from.Report.GetFindings(), placeOf), each.Index(to.Report.GetFindings(), placeOf)
	first := newRecheck(to, from)
	for i, f := range to.Report.GetFindings() {
		change := &pb.FindingChange{Finding: f, Fate: pb.Fate_FATE_APPEARED}
		if old := counterparts(f, earlier); len(old) > 0 {
			change.Fate = pb.Fate_FATE_REMAINS
			if change.Detail = cmp.Or(growth(old, f), first.spread(uint32(i))); change.GetDetail() != "" {
				change.Fate = pb.Fate_FATE_CHANGED
			}
		}
		changes = append(changes, change)
	}
	second := newRecheck(from, to)
	for i, f := range from.Report.GetFindings() {
		if len(counterparts(f, later)) > 0 {
			continue
		}
		change := &pb.FindingChange{Finding: f, Fate: pb.Fate_FATE_CLEARED, Detail: second.doubtAbout(uint32(i))}
		if change.GetDetail() != "" {
			change.Fate = pb.Fate_FATE_UNVERIFIED
		}
		changes = append(changes, change)
	}
	return changes
}

// counterparts returns the other run's findings of the same cause.
func counterparts(f *pb.Finding, others map[place][]*pb.Finding) []*pb.Finding {
	meet := func(a, b []string) bool { return len(a) == 0 || len(b) == 0 || len(without(a, b)) < len(a) }
	return each.Where(others[placeOf(f)], func(other *pb.Finding) bool {
		// A finding names no interface once it concerns several.
		sameDevice := f.GetInterface() == other.GetInterface() || f.GetInterface() == "" || other.GetInterface() == ""
		return sameDevice && meet(f.GetPorts(), other.GetPorts()) && (f.GetNode() != "" || meet(f.GetPeers(), other.GetPeers()))
	})
}

// growth says how a finding differs from its earlier selves, if it does.
func growth(earlier []*pb.Finding, f *pb.Finding) string {
	if slices.ContainsFunc(earlier, func(other *pb.Finding) bool {
		return other.GetSeverity() == f.GetSeverity() && slices.Equal(other.GetPorts(), f.GetPorts()) && slices.Equal(other.GetPeers(), f.GetPeers())
	}) {
		return ""
	}
	var old []string
	for _, other := range earlier {
		old = slices.Concat(old, other.GetPorts(), other.GetPeers())
	}
	old, now := each.Distinct(old, each.Itself), slices.Concat(f.GetPorts(), f.GetPeers())

	var parts []string
	if !slices.ContainsFunc(earlier, func(other *pb.Finding) bool { return other.GetSeverity() == f.GetSeverity() }) {
		parts = append(parts, "was "+severityNames[earlier[0].GetSeverity()])
	}
	if added := without(now, old); len(added) > 0 {
		parts = append(parts, fmt.Sprintf("now also concerns %s", words.List(added)))
	}
	if dropped := without(old, now); len(dropped) > 0 {
		parts = append(parts, fmt.Sprintf("no longer names %s", words.List(dropped)))
	}
	return strings.Join(parts, "; ")
}

var severityNames = map[pb.Severity]string{pb.Severity_SEVERITY_ERROR: "an error", pb.Severity_SEVERITY_WARNING: "a warning"}
