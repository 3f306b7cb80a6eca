package members

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// byReason groups the nodes for which a reason is given.
func byReason(nodes []*evidence.Node, reason func(*evidence.Node) string) []each.Group[string, *evidence.Node] {
	return each.GroupBy(each.Where(nodes, func(n *evidence.Node) bool { return reason(n) != "" }), reason)
}

func unprivilegedLogins(c *check.Case) (caveats []check.Caveat) {
	reached := each.Where(c.Nodes, (*evidence.Node).Reached)
	for _, group := range byReason(reached, func(n *evidence.Node) string { return n.GetLogin().GetUnprivileged() }) {
		caveats = append(caveats, check.Note("The agent ran without root on %s (%s), so it could not watch packets, read firewall rules or hold a low port there.",
			say.Nodes(group.Items), group.Key))
	}
	return caveats
}

func relayedNodes(c *check.Case) (caveats []check.Caveat) {
	contacted := each.Where(c.Nodes, func(n *evidence.Node) bool { return n.Reached() && len(n.GetContacts()) > 0 })
	for _, group := range byReason(contacted, func(n *evidence.Node) string { return relaysOf(n.GetContacts()[0]) }) {
		caveats = append(caveats, check.Note("%s did not answer directly, and %s reached through %s.",
			say.Nodes(group.Items), words.Agree(len(group.Items), "was", "were"), group.Key))
	}
	return caveats
}

func unheardNodes(c *check.Case) (caveats []check.Caveat) {
	for _, group := range byReason(c.Nodes, (*evidence.Node).GetUnheardBy) {
		caveats = append(caveats, check.Note("Gossip from %s does not reach %s, which answered when dialled. Check --join, and port 9046 (TCP and UDP) between them.",
			group.Key, say.Nodes(group.Items)))
	}
	return caveats
}

// interruptedNodes keeps a run from passing if a node did not last it, even one that has no path.
func interruptedNodes(c *check.Case) (caveats []check.Caveat) {
	for _, group := range byReason(c.Nodes, (*evidence.Node).GetInterruption) {
		format := "%s took no part in the run: %s."
		if slices.ContainsFunc(group.Items, (*evidence.Node).Reached) {
			format = "%s dropped out of the run: %s."
		}
		caveats = append(caveats, check.Caveat{Note: fmt.Sprintf(format, say.Nodes(group.Items), group.Key), Blocking: true})
	}
	return caveats
}

func nodesWithoutCapture(c *check.Case) []check.Caveat {
	blind := each.Where(c.Nodes, func(n *evidence.Node) bool {
		return len(n.Endpoints) > 0 && !n.GetWitnessing() && n.GetInterruption() == ""
	})
	if len(blind) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("Without CAP_NET_RAW on %s, packet size, bond slaves, duplicate addresses, "+
		"what follows a handshake and the place of a loss were not checked there.", say.Nodes(blind))}
}
