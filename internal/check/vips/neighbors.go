package vips

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// outdated returns the views whose neighbour entry has a MAC that was shown not to answer for it.
func (v *vip) outdated() []view {
	if v.moved() || v.isContested() {
		return nil
	}
	answerers, wrong := v.answerers(), map[string]bool{}
	for _, w := range each.Where(v.askers(), func(w view) bool { return w.GetCachedMac() != "" && len(w.GetAnswers()) > 0 }) {
		cached := v.identify(w.GetCachedMac())
		stillAnswers := slices.ContainsFunc(answerers, func(a answerer) bool { return a.machine() == cached.machine() })
		wrong[cached.mac] = cached.contends() && cached.standing != holder && !stillAnswers
	}
	return each.Where(v.views, func(w view) bool { return wrong[w.GetCachedMac()] && !w.holds() && !w.holdsLocally() })
}

// staleEntries finds the nodes that a failover has left behind.
func staleEntries(c *check.Case, s *scene) (found []*finding.Finding) {
	for _, v := range s.vips {
		for _, alike := range each.GroupBy(v.outdated(), view.GetCachedStatic) {
			nodes := nodesOf(alike.Items)
			calls := each.Where(unexplained(c, v.remoteCalls()), func(call visit) bool { return slices.Contains(nodes, call.Node) })
			failed := each.Where(calls, func(call visit) bool { return !call.connected() })
			pinnedInVain := alike.Key && len(calls) == 0
			// The slaves of a balancer's bond cannot be told from two machines.
			if len(failed) == 0 && !pinnedInVain && !slices.ContainsFunc(v.answerers(), func(a answerer) bool { return a.node != nil }) {
				continue
			}
			f := staleFinding(v, alike.Items)
			f.Visits = keysOf(failed)
			f.Harmless = len(f.Visits) == 0 && !pinnedInVain
			found = append(found, f)
		}
	}
	return found
}

func staleFinding(v *vip, stale []view) *finding.Finding {
	nodes := nodesOf(stale)
	f := &finding.Finding{
		Code: finding.NeighborStale, Where: among(nodes),
		Message: fmt.Sprintf("%s %s the virtual IP %s at a MAC that does not answer for it", say.Nodes(nodes), words.Agree(len(nodes), "has", "have"), v.addr),
		Remedy: "The holder's announcement did not reach them. Have it repeat that, as with keepalived's vrrp_garp_master_refresh, " +
			"and see whether the switches drop gratuitous ARP.",
	}
	if len(nodes) == 1 {
		f.Where.Interface = stale[0].GetLink()
	}
	kind := "learnt"
	if stale[0].GetCachedStatic() {
		kind, f.Remedy = "static", "Delete the entry, and whatever configures it. A virtual IP must be free to change its MAC."
	}
	for _, same := range each.GroupBy(stale, view.GetCachedMac) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("On %s, the %s entry has %s.", say.Nodes(nodesOf(same.Items)), kind, v.identify(same.Key)))
	}
	f.Evidence = slices.Concat(f.Evidence, v.holderLines(), v.answerLines())
	for _, w := range each.Where(stale, func(w view) bool { return w.GetCachedStatic() && say.IsNftName(w.GetLink()) }) {
		flush := shell.Command{"ip", "neighbor", "flush", "to", v.addr.String(), "dev", w.GetLink(), "nud", "all"}
		f.Commands = append(f.Commands, finding.Command{Node: w.node.GetName(), Line: flush.String()})
	}
	return f
}
