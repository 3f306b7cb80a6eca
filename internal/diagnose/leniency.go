package diagnose

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// besideTheNamedSlave says why a fault of a named slave's sibling is only a warning, or returns "".
func besideTheNamedSlave(c *check.Case, cause *cause) string {
	slave, named := c.NamedSlave()
	if !named || cause.Where.Node != slave.Node.GetName() {
		return ""
	}
	other := slave.Node.Host.Link(cause.Where.Interface)
	if other == slave.Link || other.GetSlave() == nil || other.GetMaster() != slave.Link.GetMaster() {
		return ""
	}
	return "The verdict is on " + slave.Link.GetName() + " alone. A run on the whole bond fails."
}

// besideTheChosenNodes says why --only puts a fault out of the run's concern, or returns "".
// It needs the fault's paths to have been counted.
func besideTheChosenNodes(c *check.Case, cause *cause) string {
	chosen, owner := c.Policy.Only, c.Policy.Member(cause.Where.Node)
	if chosen == nil || owner == nil || chosen.Has(owner) || cause.paths > 0 {
		return ""
	}
	switch cause.Code {
	case finding.DNSMismatch:
		if slices.ContainsFunc(cause.Where.Peers, func(name string) bool { return chosen.Has(c.Policy.Member(name)) }) {
			return ""
		}
	case finding.NodeMissing, finding.NodeUnreachable, finding.NameConflict, finding.AddressMissing: // These keep paths from being planned at all.
		if unknown := owner.GetHost() == nil && len(owner.Records) == 0; unknown || c.Policy.Needs(owner) {
			return ""
		}
	default:
	}
	return "It breaks no path of " + words.List(c.Policy.Names(chosen)) + "."
}

// waive applies the spec's waivers, and returns a note for each that excuses nothing.
func waive(c *check.Case, causes []*cause) (idle []check.Caveat) {
	for _, waiver := range c.Policy.Spec.GetWaivers() {
		matched := each.Where(causes, func(cause *cause) bool { return matches(c, waiver, cause) })
		switch {
		case strings.EqualFold(waiver.GetCode(), string(finding.Unexplained)):
			idle = append(idle, check.Note("The waiver at %s does nothing: what is unexplained could be any fault, and cannot be waived.", waiver.GetOrigin()))
		case len(matched) == 0:
			idle = append(idle, check.Note("The waiver of %s at %s matches no finding.", waiver.GetCode(), waiver.GetOrigin()))
		case hasExpired(waiver, c.Report):
			for _, cause := range each.Where(matched, func(cause *cause) bool { return cause.waived == "" }) {
				cause.lapsed = fmt.Sprintf("Its waiver at %s expired on %s: %s", waiver.GetOrigin(), waiver.GetExpires(), waiver.GetReason())
			}
		default:
			for _, cause := range matched {
				cause.isError, cause.waived, cause.lapsed = false, waiver.GetReason(), ""
			}
		}
	}
	return idle
}

// hasExpired goes by the run's own time, so that a saved report keeps its verdict.
func hasExpired(waiver *pb.Waiver, report *pb.Report) bool {
	return waiver.GetExpires() != "" && waiver.GetExpires() < report.GetStarted().AsTime().Format(time.DateOnly)
}

// coversPeers reports whether a finding has peers, and the selectors include them all.
func coversPeers(c *check.Case, selectors []string, cause *cause) bool {
	allowed := c.Policy.Select(selectors...)
	peers := each.Where(slices.Collect(maps.Keys(cause.peers)), func(name string) bool { return name != cause.Where.Node })
	return len(peers) > 0 && !slices.ContainsFunc(peers, func(name string) bool { return !allowed.Has(c.Policy.Member(name)) })
}

// matches holds a waiver to all of a finding's ports and peers, so that one known fault hides no new one.
func matches(c *check.Case, waiver *pb.Waiver, cause *cause) bool {
	switch {
	case !strings.EqualFold(waiver.GetCode(), string(cause.Code)):
		return false
	case waiver.GetNode() != "" && !c.Policy.Select(waiver.GetNode()).Has(c.Policy.Member(cause.Where.Node)):
		return false
	case len(waiver.GetPeers()) > 0 && !coversPeers(c, waiver.GetPeers(), cause):
		return false
	case waiver.GetInterface() != "" && waiver.GetInterface() != cause.Where.Interface:
		return false
	case len(waiver.GetPorts()) == 0:
		return true
	}
	ranges, _ := port.ParseAll(waiver.GetPorts()) // The scope has checked them.
	for p := range cause.ports {
		if !slices.ContainsFunc(ranges, func(r port.Range) bool { return r.Covers(p) }) {
			return false
		}
	}
	return len(cause.ports) > 0
}
