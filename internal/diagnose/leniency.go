package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// spareOtherNodes makes a warning of each fault that --only puts out of the run's concern.
// It needs the verdicts, which tell whether a fault breaks a path.
func (d *diagnosis) spareOtherNodes() {
	if d.policy.Only == nil {
		return
	}
	// These keep paths from being planned at all.
	hiding := []Code{NodeMissing, NodeUnreachable, NameConflict, AddressMissing}
	for _, c := range each.Where(d.causes, (*cause).isError) {
		owner := d.policy.Member(c.GetNode())
		switch {
		case owner == nil || d.policy.Only[owner] || c.GetPaths() > 0:
		case Code(c.GetCode()) == DNSMismatch && slices.ContainsFunc(c.GetPeers(), func(name string) bool { return d.policy.Only[d.policy.Member(name)] }):
		case slices.Contains(hiding, Code(c.GetCode())) && (d.policy.Needs(owner) || owner.GetHost() == nil && len(owner.Records) == 0):
		default:
			c.Severity = pb.Severity_SEVERITY_WARNING
			c.Evidence = append(c.Evidence, "It breaks no path of "+words.List(d.policy.Names(d.policy.Only))+".")
		}
	}
}

// waive applies the spec's waivers, and returns a note for each that matches nothing.
func (d *diagnosis) waive() (notes []string) {
	for _, waiver := range d.policy.Spec.GetWaivers() {
		matched := each.Where(d.causes, func(c *cause) bool { return d.waives(waiver, c) })
		for _, c := range matched {
			c.Severity, c.Waived = pb.Severity_SEVERITY_WARNING, words.Clean(waiver.GetReason())
		}
		if len(matched) == 0 {
			notes = append(notes, fmt.Sprintf("The waiver of %s at %s matches no finding.", waiver.GetCode(), waiver.GetOrigin()))
		}
	}
	return notes
}

// waives holds a waiver to all of a finding's ports, so that one known fault hides no new one.
func (d *diagnosis) waives(waiver *pb.Waiver, c *cause) bool {
	ranges, _ := port.ParseAll(waiver.GetPorts()) // The scope has checked them.
	ports := slices.Collect(maps.Keys(c.ports))
	covered := each.Count(ports, func(p port.Port) bool {
		return slices.ContainsFunc(ranges, func(r port.Range) bool { return r.Covers(p) })
	})
	return strings.EqualFold(waiver.GetCode(), c.GetCode()) &&
		(waiver.GetNode() == "" || d.policy.Select(waiver.GetNode())[d.policy.Member(c.GetNode())]) &&
		(waiver.GetInterface() == "" || waiver.GetInterface() == c.GetInterface()) &&
		(len(ranges) == 0 || covered > 0 && covered == len(ports))
}
