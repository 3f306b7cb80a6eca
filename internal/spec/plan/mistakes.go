package plan

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Mistake returns the first thing that would have a run check less than was meant, or contradict itself.
//
// An unlisted agent that cannot be reached may have any role, and keeps the run from passing as it is.
func (p *Policy) Mistake() error {
	if slices.ContainsFunc(p.Members, func(m *roster.Member) bool {
		return m.GetPresence() == pb.Presence_PRESENCE_UNREACHABLE && len(m.Records) == 0
	}) {
		return p.contradiction()
	}
	for _, role := range p.Spec.GetRoles() {
		if role.GetRequired() && p.Select(role.GetName()).Len() == 0 {
			return fmt.Errorf("%s needs a node with the role %s, and %s; give it in the inventory or the spec, or start the agent with --role",
				role.GetOrigin(), role.GetName(), p.rolesAtHand())
		}
	}
	for _, network := range p.Spec.GetNetworks() {
		if err := p.unknownTerm(network.GetOrigin(), network.GetRoles()); err != nil {
			return err
		}
	}
	for _, rule := range each.Where(p.Rules, Rule.Written) {
		if err := p.emptyRule(rule); err != nil {
			return err
		}
	}
	for _, target := range p.Targets {
		if err := p.unknownTerm(target.GetOrigin(), target.GetFrom()); err != nil {
			return err
		}
	}
	if err := p.unknownTerm("--only", p.only); err != nil {
		return err
	}
	if p.Only != nil && p.Only.Len() == 0 {
		return fmt.Errorf("--only %s selects no node; `probemeshctl plan` lists their roles and states", strings.Join(p.only, ","))
	}
	return p.contradiction()
}

func (p *Policy) rolesAtHand() string {
	if roles := p.Roles(); len(roles) > 0 {
		return "the nodes have only " + words.List(roles)
	}
	return "no node has a role"
}

func (p *Policy) unknownTerm(origin string, selectors []string) error {
	term, found := p.Unknown(selectors...)
	if !found {
		return nil
	}
	if likely, near := words.Nearest(term, p.Terms()); near {
		return fmt.Errorf("%s: %q is no node or role; did you mean %s?", origin, term, likely)
	}
	return fmt.Errorf("%s: %q is no node or role, and %s; correct it, or add it to the inventory or the spec's nodes", origin, term, p.rolesAtHand())
}

func (p *Policy) emptyRule(rule Rule) error {
	if err := p.unknownTerm(rule.GetOrigin(), slices.Concat(rule.GetFrom(), rule.GetTo())); err != nil {
		return err
	}
	var why string
	among := ""
	if rule.GetNetwork() != "" {
		among = " of the network " + rule.GetNetwork()
	}
	switch _, _, paired := anyPair(rule.Sources.All(), rule.Destinations.All()); {
	case rule.Sources.Len() == 0:
		why = fmt.Sprintf("no node%s is %s", among, strings.Join(rule.GetFrom(), " or "))
	case rule.Destinations.Len() == 0:
		why = fmt.Sprintf("no node%s is %s", among, strings.Join(rule.GetTo(), " or "))
	case !paired:
		why = words.List(p.Names(rule.Sources)) + " is its only source and its only destination"
	case len(p.within) > 0 && !overlap(rule.Prefixes, p.within):
		why = "--network leaves out its network"
	default:
		return nil
	}
	return fmt.Errorf("%s: the rule selects no path, since %s; correct it or remove it", rule.GetOrigin(), why)
}

// overlap takes an empty list for every address.
func overlap(a, b []netip.Prefix) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(prefix netip.Prefix) bool { return slices.ContainsFunc(b, prefix.Overlaps) })
}

func (p *Policy) contradiction() error {
	blocks := func(r Rule) bool { return r.GetExpect() == pb.Expectation_EXPECTATION_BLOCKED }
	for c := range clashes(each.Where(p.Rules, blocks), each.Where(p.Rules, Rule.Written)) {
		return fmt.Errorf("%s wants %s from %s to %s blocked, and %s wants it open; narrow one of them",
			c.barring.GetOrigin(), c.barred, c.source.GetName(), c.destination.GetName(), c.needing.GetOrigin())
	}
	return nil
}

// clash is a rule of the user's that bars a path which another rule needs.
type clash struct {
	barring, needing    Rule
	barred, needed      port.Range
	source, destination *roster.Member
}

// clashes holds the user's barring rules among some against the needing ones among others.
func clashes(some, others []Rule) iter.Seq[clash] {
	// However many the rules, they have few lists of ports.
	needs := each.GroupBy(each.Where(others, func(r Rule) bool { return !evidence.Bars(r.GetExpect()) }), func(r Rule) string { return fmt.Sprint(r.Ranges) })
	return func(yield func(clash) bool) {
		for _, barring := range each.Where(some, func(r Rule) bool { return r.Written() && evidence.Bars(r.GetExpect()) }) {
			for _, alike := range needs {
				ranges := alike.Items[0].Ranges
				shared := slices.IndexFunc(barring.Ranges, func(r port.Range) bool { return slices.ContainsFunc(ranges, r.Overlaps) })
				if shared < 0 {
					continue
				}
				barred := barring.Ranges[shared]
				needed := ranges[slices.IndexFunc(ranges, barred.Overlaps)]
				for i := range alike.Items {
					needing := &alike.Items[i]
					if !barring.Sources.Meets(needing.Sources) || !barring.Destinations.Meets(needing.Destinations) || !overlap(needing.Prefixes, barring.Prefixes) {
						continue
					}
					source, destination, found := anyPair(barring.Sources.Among(needing.Sources), barring.Destinations.Among(needing.Destinations))
					if found && !yield(clash{barring, *needing, barred, needed, source, destination}) {
						return
					}
				}
			}
		}
	}
}
