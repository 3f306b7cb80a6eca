package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// mostLines bounds each kind of evidence on drops.
const mostLines = 4

// dropEvidence adds to each finding what the hosts' kernels said of its losses. Where they said
// nothing and the finding names no culprit, it adds what else may bear on them, as no more than that.
func dropEvidence(c *check.Case) (found []*finding.Finding) {
	claimed := each.Where(c.Losses, func(p *evidence.Probe) bool { return c.Claimant(p) != nil })
	for _, group := range each.GroupBy(claimed, c.Claimant) {
		f, lost := group.Key, group.Items
		lines := kernelLines(lost)
		if !f.Harmless && !f.NamesDropper {
			lines = slices.Concat(lines, untoldLines(c, f, lost), bystanderLines(f, lost))
		}
		if len(lines) > 0 {
			found = append(found, &finding.Finding{Joins: f, Evidence: lines})
		}
	}
	return found
}

// kernelLines leaves out the packets that waited for a MAC, of which the kernel can say only that.
func kernelLines(lost []*evidence.Probe) (lines []string) {
	told := each.Where(lost, func(p *evidence.Probe) bool { return p.Drop() != nil && !p.LastSeen.Stalled() })
	for _, alike := range each.GroupBy(told, func(p *evidence.Probe) string { return evidence.DropText(p.Drop()) }) {
		nodes := each.Distinct(alike.Items, func(p *evidence.Probe) *evidence.Node { return p.Filter().Node })
		lines = append(lines, fmt.Sprintf("The kernel of %s gives the reason %s.", say.Nodes(nodes), alike.Key))
	}
	slices.Sort(lines)
	return each.AtMost(mostLines, lines)
}

// untoldLines says what there was to go on, for a host that drops packets by no rule that could be read.
func untoldLines(c *check.Case, f *finding.Finding, lost []*evidence.Probe) (lines []string) {
	untold := each.Where(lost, func(p *evidence.Probe) bool { return isUntold(c, p) && !p.Framed() })
	if f.Code != finding.FirewallBlock || len(untold) == 0 || slices.ContainsFunc(lost, (*evidence.Probe).ClearsFirewall) {
		return nil
	}
	for _, p := range untold {
		lines = append(lines, each.Map(suspectHooks(p), hook.line)...)
		if policy := p.IPsecPolicy(); policy != nil {
			lines = append(lines, fmt.Sprintf("The IPsec policy %q covers it. A capture cannot follow what leaves encrypted, so it may be lost beyond the host.", policy.GetSelector()))
		}
	}
	n := untold[0].Filter().Node
	return append(each.AtMost(mostLines, each.Unique(lines)), countersLine(n, countersOf(n, pb.DropCounterKind_DROP_COUNTER_KIND_STACK)), noReasonsLine(n))
}

// noReasonsLine returns "" if the host's kernel was asked.
func noReasonsLine(n *evidence.Node) string {
	if n.GetDrops().GetNoReasons() == "" {
		return ""
	}
	return fmt.Sprintf("%s had only its counters and settings to go by: %s.", n.GetName(), n.GetDrops().GetNoReasons())
}

// bystanderLines names the filters that could have taken what seems to be lost in the network.
func bystanderLines(f *finding.Finding, lost []*evidence.Probe) (lines []string) {
	if f.Code != finding.NetworkBlock && f.Code != finding.LinkLoss && f.Code != finding.Partition && f.Code != finding.RouteConflict {
		return nil
	}
	var hooks []hook
	for _, p := range each.Where(lost, func(p *evidence.Probe) bool { return p.LastSeen.BetweenHosts() }) {
		from, to := p.Way().From, p.Way().To
		hooks = append(hooks, hooksAt(to, onXDP)...)
		if p.LastSeen.Stalled() { // It takes the question and its answer.
			tc := slices.Concat(hooksAt(from, onEgress), hooksAt(to, onIngress), hooksAt(to, onEgress), hooksAt(from, onIngress))
			hooks = slices.Concat(hooks, hooksAt(from, onXDP), each.Where(tc, func(h hook) bool { return h.counted() > 0 }))
		}
		hooks = each.Unique(hooks)
	}
	for _, h := range each.AtMost(mostLines, hooks) {
		line := h.line() + " What that drops would look the same."
		if h.counted() > 0 {
			line += fmt.Sprintf(" Its count of drops rose by %d meanwhile.", h.counted())
		}
		lines = append(lines, line)
	}
	return lines
}
