package members

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func nodesThatAre(c *check.Case, presence pb.Presence) []*evidence.Node {
	return each.Where(c.Nodes, func(n *evidence.Node) bool { return n.GetPresence() == presence })
}

func missingNodes(c *check.Case) (found []*finding.Finding) {
	missing, present, remedy := nodesThatAre(c, pb.Presence_PRESENCE_MISSING), whoIsPresent(c), howToJoin(c)
	for _, n := range missing {
		found = append(found, missingNode(c, n, present, remedy))
	}
	joined, expected := int(c.Report.GetMembers()), int(c.Report.GetRequest().GetExpectedCount())
	if joined > 0 && joined+len(missing) < expected {
		found = append(found, &finding.Finding{
			Code:     finding.NodeMissing,
			Message:  fmt.Sprintf("only %d of the %d expected nodes have joined", joined, expected),
			Evidence: []string{present},
			Remedy:   "Find the hosts that are not listed. " + remedy,
		})
	}
	return found
}

func missingNode(c *check.Case, n *evidence.Node, present, remedy string) *finding.Finding {
	member := c.Member(n)
	f := &finding.Finding{
		Code: finding.NodeMissing, Where: finding.Place{Node: n.GetName()},
		Evidence: slices.Concat(DescribeRecords(c, n), []string{present}, waysTried(n)),
		Remedy:   remedy,
	}
	switch trouble := member.Trouble(); {
	case trouble != "":
		f.Message = n.GetName() + " has no agent, and its record says why it may not be up"
		f.Evidence = slices.Insert(f.Evidence, 0, strings.TrimSuffix(trouble, ".")+".")
		f.Remedy = "Mend that first. Nothing here points to the network."
	case len(member.Records) > 0:
		f.Message = n.GetName() + " is expected, and no agent has its name, address or MAC"
	default:
		f.Message = n.GetName() + " is expected, and no agent of that name has joined"
	}
	return f
}

func whoIsPresent(c *check.Case) string {
	if c.Policy.Pair != nil || c.Report.GetMembers() == 0 { // The report has only the pair, or no mesh answered.
		return ""
	}
	present := each.Where(c.Nodes, func(n *evidence.Node) bool { return n.GetPresence() != pb.Presence_PRESENCE_MISSING })
	return fmt.Sprintf("The mesh has %s: %s.", words.Count(len(present), "member"), say.Nodes(present))
}

func howToJoin(c *check.Case) string {
	if c.Report.GetRequest().GetCluster() != nil {
		return "It is no Node of the cluster. To check a host before it joins, give --ssh too."
	}
	if slices.ContainsFunc(c.Nodes, func(n *evidence.Node) bool { return n.GetLogin() != nil }) {
		return "Add it to the list after --ssh. With no list, every host of the inventory is logged in to."
	}
	return "Start probemesh-agent there with this mesh's agent.token and --join, and open port 9046 (TCP and UDP) to it. " +
		"If it is still starting, give --wait."
}

// DescribeRecords returns a line of evidence for each record that lists a node.
func DescribeRecords(c *check.Case, n *evidence.Node) (lines []string) {
	for _, record := range c.Member(n).Records {
		known := slices.Clone(record.GetAliases())
		for _, address := range slices.Concat(record.GetAddresses(), record.GetOtherAddresses()) {
			known = append(known, withHolder(c, address))
		}
		if len(known) == 0 {
			lines = append(lines, record.GetOrigin()+" lists it.")
		} else {
			lines = append(lines, fmt.Sprintf("%s lists it, with %s.", record.GetOrigin(), words.List(known)))
		}
	}
	return lines
}

// withHolder adds to an address the node that has it, if one does.
func withHolder(c *check.Case, address string) string {
	addr, _ := netip.ParseAddr(address)
	for _, n := range c.Nodes {
		if n.Host.LinkOf(addr) != nil {
			return fmt.Sprintf("%s (which %s has)", address, n.GetName())
		}
	}
	return address
}

func unreachableNodes(c *check.Case) (found []*finding.Finding) {
	for _, n := range nodesThatAre(c, pb.Presence_PRESENCE_UNREACHABLE) {
		if n.GetInterruption() != "" || n.GetLogin() != nil { // It was not given the time, or is no member.
			continue
		}
		found = append(found, &finding.Finding{
			Code: finding.NodeUnreachable, Where: finding.Place{Node: n.GetName()},
			Message:  n.GetName() + " is a member of the mesh, and its agent cannot be reached",
			Evidence: waysTried(n),
			Remedy: "Check that the host is up and its agent runs, and that its control port is open to the machine that runs the check, or to another node. " +
				"If it is gone for good, `probemeshctl forget` removes it.",
		})
	}
	return found
}

// waysTried lists the failed attempts to reach a node, the direct ones first. Relays that met the
// same failure share a line.
func waysTried(n *evidence.Node) (lines []string) {
	var relayed []*pb.Contact
	for _, contact := range n.GetContacts() {
		if len(contact.GetRelays()) > 0 {
			relayed = append(relayed, contact)
		} else {
			lines = append(lines, contact.GetAddress()+": "+contact.GetError())
		}
	}
	type failure struct{ address, err string }
	for _, alike := range each.GroupBy(relayed, func(contact *pb.Contact) failure { return failure{contact.GetAddress(), contact.GetError()} }) {
		lines = append(lines, fmt.Sprintf("%s through %s: %s", alike.Key.address, words.List(each.Distinct(alike.Items, relaysOf)), alike.Key.err))
	}
	return lines
}

func relaysOf(contact *pb.Contact) string { return strings.Join(contact.GetRelays(), " then ") }

func nameConflicts(c *check.Case) (found []*finding.Finding) {
	for _, n := range nodesThatAre(c, pb.Presence_PRESENCE_CONFLICT) {
		addresses := each.Map(n.GetContacts(), (*pb.Contact).GetAddress)
		found = append(found, &finding.Finding{
			Code: finding.NameConflict, Where: finding.Place{Node: n.GetName()},
			Message:  fmt.Sprintf("%d hosts claim the name %s", len(addresses), n.GetName()),
			Evidence: []string{fmt.Sprintf("Different agents answer to it at %s. Only the first takes part in runs.", words.List(addresses))},
			Remedy:   "Give each host a name of its own, or start its agent with --name. A cluster will confuse them too.",
		})
	}
	return found
}
