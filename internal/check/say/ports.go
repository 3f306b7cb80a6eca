package say

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// Ports lists the ports of some probes.
func Ports(probes []*evidence.Probe) string { return words.List(port.Strings(check.PortsOf(probes))) }

// PortsOn lists the ports of some paths.
func PortsOn(paths []evidence.Path) string {
	return words.List(port.Strings(each.Distinct(paths, func(p evidence.Path) port.Port { return p.Port })))
}

// RangesOf returns the ports of probes as they were asked for. Opening only the sampled ports of a
// range would pass the next run and mend nothing.
func RangesOf(policy *plan.Policy, probes []*evidence.Probe) []port.Range {
	ports := slices.SortedFunc(slices.Values(check.PortsOf(probes)), port.Compare)
	return each.Distinct(ports, func(p port.Port) port.Range {
		i := slices.IndexFunc(policy.Ranges, func(r port.Range) bool { return r.Contains(p) })
		if i < 0 || policy.Named(p) {
			return port.Range{Protocol: p.Protocol, First: p.Number, Last: p.Number}
		}
		return policy.Ranges[i]
	})
}

// PortsAsAsked is Ports, with a range in place of its sample if all of that is there.
func PortsAsAsked(policy *plan.Policy, probes []*evidence.Probe) string {
	ports := check.PortsOf(probes)
	var names []string
	for _, r := range RangesOf(policy, probes) {
		within := each.Where(ports, r.Contains)
		if whole := len(within) == r.Len() || policy.Sampled(r) && len(within) >= plan.RangeSample; whole {
			names = append(names, r.String())
		} else {
			names = append(names, each.Map(port.Runs(within), port.Range.String)...)
		}
	}
	return words.List(each.Unique(names))
}
