package names

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/disjoint"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// flaw is a way in which a name's answers can be wrong.
type flaw int

const (
	misleading     flaw = iota // Nodes disagree, or a node's name leads to another machine.
	ownOnLoopback              // A node's own name leads it to loopback.
	outsideNetwork             // It leads to an address that the cluster does not use.
)

// flawedName is a name with the answers that are wrong, and the others.
type flawedName struct {
	flaw         flaw
	name         string
	owner        *evidence.Node // nil for an endpoint's name
	wrong, sound []*answer
}

// mismatchedNames makes one finding of all the names that the same nodes have wrong: one stale file.
func mismatchedNames(d *directory) (found []*finding.Finding) {
	var flawed []flawedName
	for _, name := range each.GroupBy(d.answers, nameOf) {
		if name.Key != plan.Localhost { // It has a rule of its own.
			flawed = append(flawed, d.flawsOf(name.Key, each.Where(name.Items, (*answer).found))...)
		}
	}
	for _, alike := range each.GroupBy(flawed, flawedName.cause) {
		f := d.mismatchFinding(alike.Items)
		f.Harmless = !d.harmful(alike.Items)
		for _, name := range alike.Items {
			f.Where.Ports = append(f.Where.Ports, d.portsAt(name.name)...)
			f.Visits = append(f.Visits, d.ledAstray(name)...)
		}
		found = append(found, f)
	}
	return found
}

// cause is equal for the names that belong in one finding.
func (f flawedName) cause() string {
	if f.flaw != misleading {
		return fmt.Sprint(f.flaw)
	}
	return fmt.Sprint(say.Names(askers(f.wrong)))
}

// harmful is lenient without a spec: such a run asks about ports, and nothing says that the cluster uses its nodes' names.
func (d *directory) harmful(flawed []flawedName) bool {
	return flawed[0].flaw == misleading && (d.Policy.Spec != nil || slices.ContainsFunc(flawed, d.confusesNodes))
}

// confusesNodes reports whether a name leads to a node other than its owner.
func (d *directory) confusesNodes(f flawedName) bool {
	return slices.ContainsFunc(addressesIn(f.wrong), func(addr netip.Addr) bool { return d.isHeld(addr) && !d.holds(f.owner, addr) })
}

// portsAt returns the ports of the endpoints that have a name.
func (d *directory) portsAt(name string) (ports []port.Port) {
	for _, target := range d.Policy.Targets {
		if target.Host == name {
			ports = append(ports, target.Port)
		}
	}
	return ports
}

// ledAstray returns the visits that a name sent to the wrong address. Whatever answers there is beside the point.
func (d *directory) ledAstray(f flawedName) (astray []finding.Visit) {
	for i, target := range d.Policy.Targets {
		if f.flaw == misleading && target.Host == f.name {
			misled := each.Set(askers(f.wrong))
			astray = append(astray, due(each.Where(d.visitsTo(i), func(v *visit) bool { return misled[v.Node] }))...)
		}
	}
	return astray
}

func (d *directory) flawsOf(name string, answers []*answer) (flawed []flawedName) {
	owner := d.owners[name]
	answers, looped := withoutOwnView(answers, owner)
	// Debian puts every host's own name on loopback. That matters only where its peers use the name.
	knownToPeers := slices.ContainsFunc(addressesIn(answers), func(addr netip.Addr) bool { return d.holds(owner, addr) })
	if len(looped) > 0 && knownToPeers {
		flawed = append(flawed, flawedName{ownOnLoopback, name, owner, looped, answers})
	}
	if flaw, wrong := d.wrongAnswers(answers, owner); len(wrong) > 0 {
		isWrong := each.Set(wrong)
		flawed = append(flawed, flawedName{flaw, name, owner, wrong, each.Where(answers, func(a *answer) bool { return !isWrong[a] })})
	}
	return flawed
}

// withoutOwnView takes out what a node makes of its own name where no peer could agree with it:
// loopback, which it returns too, and the list of all its addresses that myhostname gives.
func withoutOwnView(answers []*answer, owner *evidence.Node) (others, looped []*answer) {
	for _, a := range answers {
		loops := !slices.ContainsFunc(a.addrs, netip.Addr.IsGlobalUnicast)
		private := loops || a.GetSource() == pb.NameSource_NAME_SOURCE_MYHOSTNAME
		if !private || !slices.Contains(a.nodes, owner) {
			others = append(others, a)
			continue
		}
		if loops {
			looped = append(looped, &answer{a.Resolution, a.name, []*evidence.Node{owner}, a.addrs})
		}
		if rest := a.without(owner); len(rest.nodes) > 0 {
			others = append(others, rest)
		}
	}
	return others, looped
}

// wrongAnswers returns those of one name's answers that are wrong, if any, and in which way.
func (d *directory) wrongAnswers(answers []*answer, owner *evidence.Node) (flaw, []*answer) {
	var astray, outside []*answer
	if owner != nil {
		astray = each.Where(answers, func(a *answer) bool { return d.leadsElsewhere(a, owner) })
		outside = each.Where(answers, func(a *answer) bool { return !d.leadsTo(a, owner) })
	}
	sides := camps(answers)
	switch disputed := len(sides) > 1; {
	case len(astray) > 0:
		return misleading, astray
	case disputed && d.oneMachine(answers): // Each asker may be given the address nearest to it.
		return outsideNetwork, outside
	case disputed && 0 < len(outside) && len(outside) < len(answers):
		return misleading, outside
	case disputed && (owner != nil || !d.spreadByDNS(answers)):
		return misleading, outvoted(sides)
	case len(outside) > 0 && len(outside) == len(answers) && owner.Reached():
		return outsideNetwork, outside
	default:
		return misleading, nil
	}
}

// camps divides a name's answers into those that agree, the one with the most nodes first. A family
// is compared only among the answers that have it, and the family that divides them most decides.
func camps(answers []*answer) [][]*answer {
	sides := campsIn(answers, netip.Addr.Is4)
	if byIPv6 := campsIn(answers, netip.Addr.Is6); len(byIPv6) > len(sides) {
		sides = byIPv6
	}
	slices.SortStableFunc(sides, func(a, b []*answer) int { return len(askers(b)) - len(askers(a)) })
	return sides
}

// campsIn takes answers that share an address to agree, as the parts of a round robin do.
func campsIn(answers []*answer, inFamily func(netip.Addr) bool) [][]*answer {
	having := each.Where(answers, func(a *answer) bool { return slices.ContainsFunc(a.addrs, inFamily) })
	agreeing, first := disjoint.Sets[*answer]{}, map[netip.Addr]*answer{}
	for _, a := range having {
		for _, addr := range each.Where(a.addrs, inFamily) {
			first[addr] = cmp.Or(first[addr], a)
			agreeing.Join(a, first[addr])
		}
	}
	return each.Map(each.GroupBy(having, agreeing.Root), func(g each.Group[*answer, *answer]) []*answer { return g.Items })
}

// outvoted returns the answers outside the largest camp. If none is the largest, all are in doubt.
func outvoted(sides [][]*answer) []*answer {
	if len(askers(sides[0])) > len(askers(sides[1])) {
		sides = sides[1:]
	}
	return slices.Concat(sides...)
}

// leadsElsewhere reports whether a node's name has an address that is certainly another machine's.
func (d *directory) leadsElsewhere(a *answer, owner *evidence.Node) bool {
	return slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
		switch {
		case addr.IsLoopback():
			return !slices.Equal(a.nodes, []*evidence.Node{owner})
		case d.holds(owner, addr), slices.Contains(d.Member(owner).Declared, addr): // If it is absent, it has a finding of its own.
			return false
		default:
			return d.isHeld(addr) || owner.Reached() && d.onNodeSubnet(addr)
		}
	})
}

// leadsTo reports whether an answer has an address of the node that the cluster may use.
func (d *directory) leadsTo(a *answer, owner *evidence.Node) bool {
	member := d.Member(owner)
	return slices.ContainsFunc(a.addrs, func(addr netip.Addr) bool {
		return slices.Contains(member.Declared, addr) || d.holds(owner, addr) && d.Policy.Keeps(member, addr)
	})
}

// oneMachine reports whether every address in the answers is held by the same node, and by no other.
func (d *directory) oneMachine(answers []*answer) bool {
	first := d.holders[answers[0].addrs[0]]
	return len(first) == 1 && !slices.ContainsFunc(addressesIn(answers), func(addr netip.Addr) bool { return !slices.Equal(d.holders[addr], first) })
}

// spreadByDNS reports whether the answers are those of a public service, which hands each client its own.
func (d *directory) spreadByDNS(answers []*answer) bool {
	setLocally := func(a *answer) bool {
		return a.GetSource() == pb.NameSource_NAME_SOURCE_HOSTS_FILE || a.GetFullName() != answers[0].GetFullName()
	}
	nearby := func(addr netip.Addr) bool {
		return !addr.IsGlobalUnicast() || addr.IsPrivate() || d.isHeld(addr) || d.onNodeSubnet(addr)
	}
	return !slices.ContainsFunc(answers, setLocally) && !slices.ContainsFunc(addressesIn(answers), nearby)
}
