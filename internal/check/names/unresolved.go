package names

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// unknownNodeNames is one warning for all the nodes' names that their peers cannot resolve.
func unknownNodeNames(d *directory) []*finding.Finding {
	const mostLines = 6
	unknown, inUse := d.unresolvedPeers()
	if len(unknown) == 0 || !inUse {
		return nil
	}
	f := &finding.Finding{
		Code: finding.DNSFailure, Where: among(askers(unknown)), Harmless: true,
		Message: fmt.Sprintf("%s cannot resolve %s", say.Nodes(askers(unknown)), nameList(unknown)),
		Remedy:  "Nothing, if the cluster knows its nodes by address. Otherwise add the names to DNS or /etc/hosts, or correct /etc/resolv.conf.",
	}
	for _, reason := range each.AtMost(mostLines, each.GroupBy(unknown, (*answer).GetDetail)) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s on %s: %s.", nameList(reason.Items), say.Nodes(askers(reason.Items)), reason.Key))
	}
	return []*finding.Finding{f}
}

// unusedNames is enough where no node knows another by name: the cluster evidently does not need that.
func unusedNames(d *directory) []check.Caveat {
	unknown, inUse := d.unresolvedPeers()
	if len(unknown) == 0 || inUse || d.Policy.Spec == nil || len(d.Policy.Rules) == 0 {
		return nil
	}
	return []check.Caveat{check.Routine("No node was found to know another by name (%s). That matters only if the cluster uses names.", unknown[0].GetDetail())}
}

// unresolvedPeers returns the failed look-ups of other nodes' names, and whether any such look-up succeeded.
func (d *directory) unresolvedPeers() (unknown []*answer, inUse bool) {
	for _, owner := range each.GroupBy(d.peerAnswers(), func(a *answer) *evidence.Node { return d.owners[a.name] }) {
		known := each.Distinct(each.Where(owner.Items, (*answer).found), nameOf)
		inUse = inUse || len(known) > 0
		for _, a := range each.Where(owner.Items, (*answer).unresolved) {
			// An alias that resolves nowhere, beside one that does, is only an inventory's label.
			if !a.cutShort() && (len(known) == 0 || slices.Contains(known, a.name)) {
				unknown = append(unknown, a)
			}
		}
	}
	return unknown, inUse
}

// peerAnswers returns the answers for each node's names, without those on the node itself.
func (d *directory) peerAnswers() (answers []*answer) {
	ofEndpoints := d.Policy.TargetNames()
	for _, a := range d.answers {
		owner := d.owners[a.name]
		if owner == nil || !owner.Reached() || slices.Contains(ofEndpoints, a.name) {
			continue
		}
		if peers := a.without(owner); len(peers.nodes) > 0 {
			answers = append(answers, peers)
		}
	}
	return answers
}

// unaskedNames says which look-ups were left out. Those of endpoints show as unchecked visits.
func unaskedNames(d *directory) (caveats []check.Caveat) {
	ofEndpoints := d.Policy.TargetNames()
	unasked := each.Where(d.answers, func(a *answer) bool { return a.unasked() && !slices.Contains(ofEndpoints, a.name) })
	for _, reason := range each.GroupBy(unasked, (*answer).GetDetail) {
		caveats = append(caveats, check.Note("Not looked up on %s, since %s: %s.", say.Nodes(askers(reason.Items)), reason.Key, nameList(reason.Items)))
	}
	if named := d.Policy.NodesNamed(); len(d.answers) > 0 && named < len(d.Nodes) {
		caveats = append(caveats, check.Routine("Each node looked up the names of %d of the %d nodes: its own, and those next in order.", named, len(d.Nodes)))
	}
	return caveats
}
