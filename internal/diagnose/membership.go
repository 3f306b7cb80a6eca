package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

func (d *diagnosis) nodesThatAre(presence pb.Presence) []*node {
	return each.Where(d.Nodes, func(n *node) bool { return n.GetPresence() == presence })
}

func missingNodes(d *diagnosis) {
	remedy := "Start probemesh-agent there with this mesh's agent.token and --join, and open port 9046 (TCP and UDP) to it. If it is still starting, give --wait."
	if slices.ContainsFunc(d.Nodes, func(n *node) bool { return n.GetLogin() != nil }) {
		remedy = "Add it to the list after --ssh. With no list, every host of the inventory is logged in to."
	}
	missing := d.nodesThatAre(pb.Presence_PRESENCE_MISSING)
	members := each.Where(d.Nodes, func(n *node) bool { return n.GetPresence() != pb.Presence_PRESENCE_MISSING })
	present := fmt.Sprintf("The mesh has %s: %s.", words.Count(len(members), "member"), nodeList(members))
	if d.policy.Pair != nil || d.Report.GetMembers() == 0 { // The report has only the pair, or no mesh answered.
		present = ""
	}
	for _, n := range missing {
		member := d.member(n)
		finding := &pb.Finding{Node: n.GetName(), Message: n.GetName() + " is expected, and no agent of that name has joined", Remedy: remedy}
		if len(member.Records) > 0 {
			finding.Message = n.GetName() + " is expected, and no agent has its name, address or MAC"
		}
		finding.Evidence = slices.Concat(each.Map(member.Records, d.describeRecord), []string{present}, waysTried(n))
		if trouble := member.Trouble(); trouble != "" {
			finding.Message = n.GetName() + " has no agent, and its record says why it may not be up"
			finding.Evidence = slices.Insert(finding.Evidence, 0, strings.TrimSuffix(trouble, ".")+".")
			finding.Remedy = "Mend that first. Nothing here points to the network."
		}
		d.fail(NodeMissing, finding)
	}
	if joined, expected := int(d.Report.GetMembers()), int(d.Report.GetRequest().GetExpectedCount()); joined+len(missing) < expected && joined > 0 {
		d.fail(NodeMissing, &pb.Finding{
			Message:  fmt.Sprintf("only %d of the %d expected nodes have joined", joined, expected),
			Evidence: []string{present}, Remedy: "Find the hosts that are not listed. " + remedy,
		})
	}
}

func (d *diagnosis) describeRecord(record *pb.NodeRecord) string {
	known := slices.Concat(record.GetAliases(), each.Map(record.GetAddresses(), d.withHolder), each.Map(record.GetOtherAddresses(), d.withHolder))
	return record.GetOrigin() + " lists it" + pick(len(known) == 0, ".", ", with "+words.List(known)+".")
}

// withHolder adds to an address the node that has it, if one does.
func (d *diagnosis) withHolder(address string) string {
	addr, _ := netip.ParseAddr(address)
	if i := slices.IndexFunc(d.Nodes, func(n *node) bool { return n.Host.LinkOf(addr) != nil }); i >= 0 {
		return address + " (which " + d.Nodes[i].GetName() + " has)"
	}
	return address
}

func unreachableNodes(d *diagnosis) {
	for _, n := range d.nodesThatAre(pb.Presence_PRESENCE_UNREACHABLE) {
		if n.GetInterruption() != "" || n.GetLogin() != nil { // It was not given the time, or is no member.
			continue
		}
		d.fail(NodeUnreachable, &pb.Finding{
			Node: n.GetName(), Message: n.GetName() + " is a member of the mesh, and its agent cannot be reached",
			Evidence: waysTried(n),
			Remedy: "Check that the host is up and its agent runs, and that its control port is open to the coordinator or to another node. " +
				"If it is gone for good, `probemeshctl forget` removes it.",
		})
	}
}

// waysTried lists the failed attempts to reach a node, the direct ones first. Relays that met the
// same failure share a line.
func waysTried(n *node) (lines []string) {
	for _, c := range each.Where(n.GetContacts(), func(c *pb.Contact) bool { return !relayed(c) }) {
		lines = append(lines, c.GetAddress()+": "+c.GetError())
	}
	for _, alike := range each.GroupBy(each.Where(n.GetContacts(), relayed), func(c *pb.Contact) [2]string { return [2]string{c.GetAddress(), c.GetError()} }) {
		lines = append(lines, fmt.Sprintf("%s through %s: %s", alike.Key[0], words.List(each.Distinct(alike.Items, route)), alike.Key[1]))
	}
	return lines
}

func relayed(c *pb.Contact) bool { return len(c.GetRelays()) > 0 }

func route(c *pb.Contact) string { return strings.Join(c.GetRelays(), " then ") }

// reachNotes says which nodes took part by other than the usual way.
func (d *diagnosis) reachNotes() (notes []string) {
	indirect := each.Where(d.Nodes, func(n *node) bool { return n.Reached() && len(n.GetContacts()) > 0 && relayed(n.GetContacts()[0]) })
	for _, group := range each.GroupBy(indirect, func(n *node) string { return route(n.GetContacts()[0]) }) {
		notes = append(notes, fmt.Sprintf("%s did not answer the coordinator directly, and %s reached through %s.",
			nodeList(group.Items), pick(len(group.Items) == 1, "was", "were"), group.Key))
	}
	unheard := each.Where(d.Nodes, func(n *node) bool { return n.GetUnheardBy() != "" })
	for _, group := range each.GroupBy(unheard, (*node).GetUnheardBy) {
		notes = append(notes, fmt.Sprintf("Gossip from %s does not reach %s, which answered when dialled. Check --join, and port 9046 (TCP and UDP) between them.",
			group.Key, nodeList(group.Items)))
	}
	return notes
}

func nameConflicts(d *diagnosis) {
	for _, n := range d.nodesThatAre(pb.Presence_PRESENCE_CONFLICT) {
		addresses := each.Map(n.GetContacts(), (*pb.Contact).GetAddress)
		d.fail(NameConflict, &pb.Finding{
			Node: n.GetName(), Message: fmt.Sprintf("%d hosts claim the name %s", len(addresses), n.GetName()),
			Evidence: []string{fmt.Sprintf("Different agents answer to it at %s. Only the first takes part in runs.", words.List(addresses))},
			Remedy:   "Give each host a name of its own, or start its agent with --name. A cluster will confuse them too.",
		})
	}
}
