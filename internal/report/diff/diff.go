// Package diff says what changed from one run to another. It does no I/O and reads no clock.
//
// A finding that the later run lacks is cleared only if its paths passed, and were asked as much as
// before. Otherwise it is not shown to be gone. A report holds no ruleset, policy rules or switch
// configuration, so a change to those shows only by its finding.
package diff

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Compare holds the second run against the first.
func Compare(from, to *evidence.Evidence) *pb.Diff {
	d := &pb.Diff{
		From: evidence.Entry(from.Report), To: evidence.Entry(to.Report),
		Findings: compareFindings(from, to), HostChanges: compareHosts(from, to), Notes: caveats(from, to),
	}
	byNode := map[string][]uint32{}
	for i, change := range d.GetHostChanges() {
		byNode[change.GetNode()] = append(byNode[change.GetNode()], uint32(i))
	}
	for _, change := range d.GetFindings() {
		for _, node := range whereabouts(change.GetFinding()) {
			change.HostChanges = append(change.HostChanges, byNode[node]...)
		}
	}
	slices.SortStableFunc(d.Findings, func(a, b *pb.FindingChange) int { return cmp.Compare(a.GetFate(), b.GetFate()) })
	return d
}

// Worse reports whether an error appeared or changed.
func Worse(d *pb.Diff) bool {
	return slices.ContainsFunc(d.GetFindings(), func(change *pb.FindingChange) bool {
		isNew := change.GetFate() == pb.Fate_FATE_APPEARED || change.GetFate() == pb.Fate_FATE_CHANGED
		return isNew && change.GetFinding().GetSeverity() == pb.Severity_SEVERITY_ERROR
	})
}

// whereabouts returns the nodes on which the cause of a finding may lie. Between two nodes, that is either.
func whereabouts(f *pb.Finding) []string {
	if f.GetNode() != "" && len(f.GetPeers()) > 1 {
		return []string{f.GetNode()}
	}
	return without(append([]string{f.GetNode()}, f.GetPeers()...), []string{""})
}

func caveats(from, to *evidence.Evidence) (notes []string) {
	if id := to.Report.GetId(); id != "" && id == from.Report.GetId() {
		notes = append(notes, "Both are the same run.")
	}
	if to.Report.GetStarted().AsTime().Before(from.Report.GetStarted().AsTime()) {
		notes = append(notes, "The second run is the older, so time runs backwards here.")
	}
	before, after := portsOf(from), portsOf(to)
	if dropped := without(before, after); len(dropped) > 0 {
		notes = append(notes, fmt.Sprintf("Only the first run checked %s.", words.List(dropped)))
	}
	if added := without(after, before); len(added) > 0 {
		notes = append(notes, fmt.Sprintf("Only the second run checked %s, so a finding there may be older than it seems.", words.List(added)))
	}
	if from.Report.GetCoverage() != nil || to.Report.GetCoverage() != nil {
		notes = append(notes, "A sample of the pairs was checked, so a finding may appear because its pair was drawn.")
	}
	if unchecked := to.Report.GetSummary().GetUnchecked(); unchecked > 0 {
		notes = append(notes, fmt.Sprintf("The second run left %s unchecked.", words.Count(unchecked, "path")))
	}
	if alone := describedOnce(from, to); len(alone) > 0 {
		notes = append(notes, fmt.Sprintf("Only one run describes %s, so a change there is not seen.", words.List(alone)))
	}
	for _, node := range slices.Concat(from.Nodes, to.Nodes) {
		if node.Host.GetRoutesOmitted() > 0 {
			return append(notes, fmt.Sprintf("Routes are not compared on hosts with too many to list, such as %s.", node.GetName()))
		}
	}
	return notes
}

func describedOnce(from, to *evidence.Evidence) []string {
	reached := func(ev *evidence.Evidence) []string {
		return each.Map(each.Where(ev.Nodes, (*evidence.Node).Reached), (*evidence.Node).GetName)
	}
	return slices.Concat(without(reached(from), reached(to)), without(reached(to), reached(from)))
}

// portsOf returns the ports that a run checked. A range stands as a whole, whichever of its ports were free to sample.
func portsOf(ev *evidence.Evidence) (ports []string) {
	for _, result := range ev.Report.GetRuleResults() {
		ports = append(ports, result.GetRule().GetPorts()...)
	}
	if len(ports) == 0 {
		ports = ev.Report.GetRequest().GetPorts()
	}
	return each.Distinct(ports, func(text string) string {
		if r, err := port.Parse(text); err == nil {
			return r.String()
		}
		return text
	})
}

func without[T comparable](items, others []T) []T {
	excluded := make(map[T]bool, len(others))
	for _, other := range others {
		excluded[other] = true
	}
	return each.Where(items, func(item T) bool { return !excluded[item] })
}
