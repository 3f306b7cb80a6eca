package diagnose

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/words"
)

func (d *diagnosis) nodesThatAre(presence pb.Presence) []*node {
	return each.Where(d.Nodes, func(n *node) bool { return n.GetPresence() == presence })
}

func missingNodes(d *diagnosis) {
	const remedy = "Start probemesh-agent there with this mesh's agent.token and --join, and open port 9046 (TCP and UDP) to it. If it is still starting, give --wait."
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
		finding.Evidence = append(each.Map(member.Records, d.describeRecord), present)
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
		if n.GetInterruption() != "" { // It was not given the time.
			continue
		}
		d.fail(NodeUnreachable, &pb.Finding{
			Node: n.GetName(), Message: n.GetName() + " is a member of the mesh, and its agent cannot be reached",
			Evidence: each.Map(n.GetContacts(), func(c *pb.Contact) string { return c.GetAddress() + ": " + c.GetError() }),
			Remedy:   "Check that the host is up and its agent runs, and that its control port is open to the coordinator.",
		})
	}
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
