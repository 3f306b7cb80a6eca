package plan

import (
	"fmt"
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
		if role.GetRequired() && len(p.Select(role.GetName())) == 0 {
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
	if p.Only != nil && len(p.Only) == 0 {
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
	source, destination := func(m *roster.Member) bool { return rule.Sources[m] }, func(m *roster.Member) bool { return rule.Destinations[m] }
	among := ""
	if rule.GetNetwork() != "" {
		among = " of the network " + rule.GetNetwork()
	}
	switch _, _, paired := anyPair(p.Members, source, destination); {
	case len(rule.Sources) == 0:
		why = fmt.Sprintf("no node%s is %s", among, strings.Join(rule.GetFrom(), " or "))
	case len(rule.Destinations) == 0:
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
	for _, c := range p.clashes(Rule.Written) {
		if c.barring.GetExpect() == pb.Expectation_EXPECTATION_BLOCKED {
			return fmt.Errorf("%s wants %s from %s to %s blocked, and %s wants it open; narrow one of them",
				c.barring.GetOrigin(), c.barred, c.source.GetName(), c.destination.GetName(), c.needing.GetOrigin())
		}
	}
	return nil
}

// clash is a rule of the user's that bars a path which another rule needs.
type clash struct {
	barring, needing    Rule
	barred, needed      port.Range
	source, destination *roster.Member
}

func (p *Policy) clashes(among func(Rule) bool) (clashes []clash) {
	for _, barring := range each.Where(p.Rules, func(r Rule) bool { return r.Written() && evidence.Bars(r.GetExpect()) }) {
		for _, needing := range each.Where(p.Rules, func(r Rule) bool {
			return among(r) && !evidence.Bars(r.GetExpect()) && overlap(r.Prefixes, barring.Prefixes)
		}) {
			shared := slices.IndexFunc(barring.Ranges, func(r port.Range) bool { return slices.ContainsFunc(needing.Ranges, r.Overlaps) })
			source, destination, found := anyPair(p.Members,
				func(m *roster.Member) bool { return barring.Sources[m] && needing.Sources[m] },
				func(m *roster.Member) bool { return barring.Destinations[m] && needing.Destinations[m] })
			if shared >= 0 && found {
				barred := barring.Ranges[shared]
				clashes = append(clashes, clash{barring, needing, barred, needing.Ranges[slices.IndexFunc(needing.Ranges, barred.Overlaps)], source, destination})
			}
		}
	}
	return clashes
}
