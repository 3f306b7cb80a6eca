package diagnose

import (
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// nameFlaw is a way in which a name's answers can be wrong.
type nameFlaw int

const (
	misleading     nameFlaw = iota // Nodes disagree, or a node's name leads to another machine.
	ownOnLoopback                  // A node's own name leads it to loopback.
	outsideNetwork                 // It leads to an address that the cluster does not use.
)

// flawedName is a name with the answers that are wrong, and the others.
type flawedName struct {
	flaw       nameFlaw
	name       string
	owner      *node // nil for an endpoint's name
	odd, sound []*nameAnswer
}

// mismatchedNames makes one finding of all the names that the same nodes have wrong: one stale file.
func mismatchedNames(d *diagnosis) {
	var flawed []flawedName
	owners := d.namedNodes()
	for _, name := range d.answers {
		flawed = append(flawed, d.judgeName(name.Key, owners[name.Key], each.Where(name.Items, (*nameAnswer).found))...)
	}
	for _, group := range each.GroupBy(flawed, func(f flawedName) string {
		if f.flaw != misleading {
			return fmt.Sprint(f.flaw)
		}
		return fmt.Sprint(sortedNames(askers(f.odd)))
	}) {
		d.nameMismatch(group.Items)
	}
}

func (d *diagnosis) namedNodes() map[string]*node {
	byName, owners := each.Index(d.Nodes, func(n *node) string { return n.GetName() }), map[string]*node{}
	for name, member := range d.policy.NameOwners() {
		if member != nil {
			owners[name] = byName[member.GetName()][0]
		}
	}
	return owners
}

func (d *diagnosis) judgeName(name string, owner *node, answers []*nameAnswer) (flawed []flawedName) {
	flaw := func(kind nameFlaw, odd []*nameAnswer) []flawedName {
		return append(flawed, flawedName{kind, name, owner, odd, each.Where(answers, func(a *nameAnswer) bool { return !slices.Contains(odd, a) })})
	}
	var looped []*nameAnswer
	if answers, looped = withoutOwnView(answers, owner); len(looped) > 0 {
		flawed = flaw(ownOnLoopback, looped)
	}
	divided := camps(answers)
	astray := each.Where(answers, func(a *nameAnswer) bool { return d.leadsAstray(a, owner) })
	outside := each.Where(answers, func(a *nameAnswer) bool { return owner != nil && !d.leadsTo(a, owner) })
	switch {
	case len(astray) > 0:
		return flaw(misleading, astray)
	case len(divided) > 1 && d.oneMachine(answers): // Each asker may be given the address nearest to it.
		if len(outside) == 0 {
			return flawed
		}
		return flaw(outsideNetwork, outside)
	case len(divided) > 1 && len(outside) > 0 && len(outside) < len(answers):
		return flaw(misleading, outside)
	case len(divided) > 1 && (owner != nil || !d.spreadByDNS(answers)):
		if len(askers(divided[0])) > len(askers(divided[1])) { // With no majority, all are in doubt.
			divided = divided[1:]
		}
		return flaw(misleading, slices.Concat(divided...))
	case len(outside) > 0 && len(outside) == len(answers) && owner.Reached():
		return flaw(outsideNetwork, outside)
	default:
		return flawed
	}
}

// withoutOwnView takes out what a node makes of its own name where no peer could agree with it:
// loopback, which it returns too, and the list of all its addresses that myhostname gives.
func withoutOwnView(answers []*nameAnswer, owner *node) (others, looped []*nameAnswer) {
	for _, a := range answers {
		loops := !slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool { return addr.IsGlobalUnicast() })
		if !slices.Contains(a.nodes, owner) || !loops && a.GetSource() != pb.NameSource_NAME_SOURCE_MYHOSTNAME {
			others = append(others, a)
			continue
		}
		own, rest := *a, *a
		own.nodes, rest.nodes = []*node{owner}, each.Where(a.nodes, func(n *node) bool { return n != owner })
		if loops {
			looped = append(looped, &own)
		}
		if len(rest.nodes) > 0 {
			others = append(others, &rest)
		}
	}
	return others, looped
}

// leadsAstray reports whether a node's name has an address that is certainly another machine's.
func (d *diagnosis) leadsAstray(a *nameAnswer, owner *node) bool {
	return owner != nil && slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
		switch {
		case addr.IsLoopback():
			return !slices.Equal(a.nodes, []*node{owner})
		case slices.Contains(d.holders[addr], owner):
			return false
		default: // A declared address that is absent has a finding of its own.
			return !slices.Contains(d.member(owner).Declared, addr) && (len(d.holders[addr]) > 0 || owner.Reached() && d.onNodeSubnet(addr))
		}
	})
}

// leadsTo reports whether an answer has an address of the node that the cluster may use.
func (d *diagnosis) leadsTo(a *nameAnswer, owner *node) bool {
	member := d.member(owner)
	return slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
		return slices.Contains(member.Declared, addr) || slices.Contains(d.holders[addr], owner) && d.policy.Keeps(member, addr)
	})
}

// oneMachine reports whether every address in the answers is held by the same node, and by no other.
func (d *diagnosis) oneMachine(answers []*nameAnswer) bool {
	first := d.holders[answers[0].addrs[0]]
	return len(first) == 1 && !slices.ContainsFunc(answers, func(a *nameAnswer) bool {
		return slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool { return !slices.Equal(d.holders[addr], first) })
	})
}

// spreadByDNS reports whether the answers are those of a public service, which hands each client its own.
func (d *diagnosis) spreadByDNS(answers []*nameAnswer) bool {
	return !slices.ContainsFunc(answers, func(a *nameAnswer) bool {
		return a.GetSource() == pb.NameSource_NAME_SOURCE_HOSTS_FILE || a.GetFullName() != answers[0].GetFullName() ||
			slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
				return !addr.IsGlobalUnicast() || addr.IsPrivate() || len(d.holders[addr]) > 0 || d.onNodeSubnet(addr)
			})
	})
}

func (d *diagnosis) nameMismatch(flawed []flawedName) {
	var odd, sound []*nameAnswer
	var owners []*node
	for _, f := range flawed {
		if odd, sound = append(odd, f.odd...), append(sound, f.sound...); f.owner != nil {
			owners = append(owners, f.owner)
		}
	}
	first, one, nodes := flawed[0], len(flawed) == 1, askers(odd)
	names := words.List(each.Map(flawed, func(f flawedName) string { return f.name }))
	leads := words.List(each.Map(each.Distinct(slices.Concat(each.Map(odd, func(a *nameAnswer) []netip.Addr { return a.addrs })...), each.Itself), d.whose))
	finding := &pb.Finding{Peers: sortedNames(slices.Concat(nodes, owners)), Evidence: d.answerLines(slices.Concat(odd, sound)),
		Remedy: "Correct " + whereToCorrect(odd) + "."}
	if len(nodes) == 1 {
		finding.Node = nodes[0].GetName()
	} else if len(sound) == 0 && len(each.Distinct(owners, each.Itself)) == 1 {
		finding.Node = owners[0].GetName()
	}
	subject := pick(one, "the name "+names+" leads", "the names "+names+" lead")
	switch {
	case first.flaw == ownOnLoopback:
		finding.Message = fmt.Sprintf("%s %s to loopback", nodeList(nodes), pick(len(nodes) == 1, "resolves its own name", "resolve their own names"))
		finding.Evidence = d.answerLines(odd)
		finding.Remedy = "Nothing, unless a service binds or advertises the address of its host's name. Then give the name the node's address in /etc/hosts."
	case first.flaw == outsideNetwork:
		finding.Message = fmt.Sprintf("%s to %s, outside the cluster's network", subject, leads)
		finding.Remedy = "Nothing, if the cluster knows its nodes by address. Otherwise correct " + whereToCorrect(odd) + "."
	case len(sound) > 0:
		finding.Message = fmt.Sprintf("on %s, %s to %s, unlike on %s", nodeList(nodes), subject, leads, nodeList(askers(sound)))
	case len(camps(first.odd)) > 1:
		finding.Message = fmt.Sprintf("%s disagree on the %s %s", nodeList(nodes), pick(one, "name", "names"), names)
	case slices.ContainsFunc(flawed, d.confusesNodes):
		finding.Message = fmt.Sprintf("%s to another machine: %s", subject, leads)
	default:
		finding.Message = fmt.Sprintf("%s to %s, which no node holds", subject, leads)
	}
	// A run without a spec asks about ports, and nothing says that the cluster uses its nodes' names.
	c := d.add(DNSMismatch, severity(first.flaw == misleading && (d.policy.Spec != nil || slices.ContainsFunc(flawed, d.confusesNodes))), finding)
	for _, target := range d.policy.Targets {
		if slices.ContainsFunc(flawed, func(f flawedName) bool { return f.name == target.Host }) {
			c.ports[target.Port] = true
		}
	}
	for _, a := range odd {
		if first.flaw == misleading {
			a.cause = c
		}
	}
}

// confusesNodes reports whether a name leads to a node other than its owner.
func (d *diagnosis) confusesNodes(f flawedName) bool {
	return slices.ContainsFunc(f.odd, func(a *nameAnswer) bool {
		return slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
			return len(d.holders[addr]) > 0 && !slices.Contains(d.holders[addr], f.owner)
		})
	})
}

// nodeNameAnswers returns the answers for each node's names, without those on the node itself.
func (d *diagnosis) nodeNameAnswers() []each.Group[*node, *nameAnswer] {
	var answers []*nameAnswer
	owners, ofTargets := d.namedNodes(), d.policy.TargetNames()
	for _, name := range d.answers {
		for _, a := range name.Items {
			peers := *a
			if peers.nodes = each.Where(a.nodes, func(n *node) bool { return n != owners[a.name] }); len(peers.nodes) > 0 &&
				owners[a.name] != nil && owners[a.name].Reached() && !slices.Contains(ofTargets, a.name) {
				answers = append(answers, &peers)
			}
		}
	}
	return each.GroupBy(answers, func(a *nameAnswer) *node { return owners[a.name] })
}

// unknownNodeNames is one warning for all. Where no node knows another by name, the cluster
// evidently does not need that, and a note is enough.
func unknownNodeNames(d *diagnosis) {
	var unknown []*nameAnswer
	inUse := false
	for _, owner := range d.nodeNameAnswers() {
		known := setOf(each.Distinct(each.Where(owner.Items, (*nameAnswer).found), func(a *nameAnswer) string { return a.name }))
		inUse = inUse || len(known) > 0
		// An alias that resolves nowhere, beside one that does, is only an inventory's label.
		unknown = append(unknown, each.Where(owner.Items, func(a *nameAnswer) bool { return !a.found() && !a.unasked() && (len(known) == 0 || known[a.name]) })...)
	}
	if len(unknown) == 0 {
		return
	}
	reasons := each.GroupBy(unknown, (*nameAnswer).GetDetail)
	if !inUse {
		if d.policy.Spec != nil && len(d.policy.Rules) > 0 {
			d.nameNotes = append(d.nameNotes, "No node was found to know another by name ("+reasons[0].Key+"). That matters only if the cluster uses names.")
		}
		return
	}
	const mostLines = 6
	finding, nodes := new(pb.Finding), askers(unknown)
	if finding.Peers = sortedNames(nodes); len(nodes) == 1 {
		finding.Node = nodes[0].GetName()
	}
	finding.Message = fmt.Sprintf("%s cannot resolve %s", nodeList(nodes), nameList(unknown))
	finding.Evidence = each.Map(reasons[:min(len(reasons), mostLines)], func(g each.Group[string, *nameAnswer]) string {
		return fmt.Sprintf("%s on %s: %s.", nameList(g.Items), nodeList(askers(g.Items)), g.Key)
	})
	finding.Remedy = "Nothing, if the cluster knows its nodes by address. Otherwise add the names to DNS or /etc/hosts, or correct /etc/resolv.conf."
	d.warn(DNSFailure, finding)
}

func nameList(answers []*nameAnswer) string {
	return words.List(each.Distinct(answers, func(a *nameAnswer) string { return a.name }))
}

// unaskedNames says which look-ups were left out.
func unaskedNames(d *diagnosis) {
	var unasked []*nameAnswer
	for _, name := range d.answers {
		if !slices.ContainsFunc(d.policy.Targets, func(t plan.Target) bool { return t.Host == name.Key }) {
			unasked = append(unasked, each.Where(name.Items, (*nameAnswer).unasked)...)
		}
	}
	for _, group := range each.GroupBy(unasked, (*nameAnswer).GetDetail) {
		d.nameNotes = append(d.nameNotes, fmt.Sprintf("Not looked up on %s, since %s: %s.", nodeList(askers(group.Items)), group.Key, nameList(group.Items)))
	}
	if named := d.policy.NodesNamed(); len(d.answers) > 0 && named < len(d.Nodes) {
		d.nameNotes = append(d.nameNotes, fmt.Sprintf("Each node looked up the names of %d of the %d nodes: its own, and those next in order.", named, len(d.Nodes)))
	}
}
