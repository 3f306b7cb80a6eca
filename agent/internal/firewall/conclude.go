package firewall

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	"github.com/probemesh/probemesh/agent/internal/firewall/syntax"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// cause is a rule that would explain the loss.
type cause struct {
	site    site
	action  pb.FirewallAction
	guessed bool // It does so only if an undecided condition holds.
}

func (w *walk) conclude() *pb.FirewallMatch {
	if unread := w.ruleset.unread; unread != nil {
		return &pb.FirewallMatch{Doubt: words.Clean(unread.Error())}
	}
	if w.abandoned {
		return &pb.FirewallMatch{Doubt: "the ruleset is too involved to follow"}
	}
	causes, unread := w.causes(), w.unread()
	switch {
	case len(causes) == 0:
		return &pb.FirewallMatch{Action: pb.FirewallAction_FIREWALL_ACTION_ACCEPT, Doubt: unread}
	case len(causes) > 1 && !slices.ContainsFunc(causes, func(c cause) bool { return c.action != pb.FirewallAction_FIREWALL_ACTION_REDIRECT }):
		return doubt(causes, "more than one rule could have diverted it: "+candidates(causes))
	case len(causes) > 1:
		return doubt(causes, "more than one rule could have stopped it: "+candidates(causes))
	case causes[0].guessed:
		return doubt(causes, fmt.Sprintf("%s (%s) may have stopped it, but the ruleset alone cannot tell", causes[0].site, causes[0].site.text()))
	case unread != "" && slices.ContainsFunc(w.passed, func(p path) bool { return p.guessed }):
		// The loss no longer proves that the rule which may have accepted the packet did not.
		return doubt(causes, fmt.Sprintf("%s may have stopped it, but %s", causes[0].site, unread))
	default:
		return causes[0].match()
	}
}

func (w *walk) causes() []cause {
	var causes []cause
	for _, s := range w.stops {
		c := cause{s.site, s.action, s.path.guessed}
		if limit, ok := w.decidingLimit(s.path); ok {
			c.site, c.action = limit, pb.FirewallAction_FIREWALL_ACTION_LIMIT
		}
		if i := slices.IndexFunc(causes, func(other cause) bool { return other.site.is(c.site) }); i < 0 {
			causes = append(causes, c)
		} else if causes[i].guessed && !c.guessed {
			causes[i] = c
		}
	}
	return causes
}

// decidingLimit returns the rate limit on whose other side a stopped packet would have got through.
func (w *walk) decidingLimit(stopped path) (limit site, ok bool) {
	for _, passed := range w.passed {
		switch {
		case stopped.exceeded > passed.exceeded:
			return stopped.limit, true
		case stopped.exceeded < passed.exceeded && !passed.guessed && !stopped.guessed: // As with "limit rate 1/second drop".
			limit, ok = passed.limit, true
		}
	}
	return limit, ok
}

// unread names the filters that may be in the packet's way and that the walk did not cover.
func (w *walk) unread() string {
	var reasons []string
	mayBeBridged := len(w.packet.Devices) != 1
	if mayBeBridged && slices.ContainsFunc(w.ruleset.tables,
		func(t *rules.Table) bool { return t.Family == rules.Bridge && len(t.BaseChains) > 0 }) {
		reasons = append(reasons, "bridge tables are loaded, and their rules were not read")
	}
	if gap := w.ruleset.legacy[w.packet.version()]; gap != "" {
		reasons = append(reasons, words.Clean(string(gap)))
	}
	return strings.Join(reasons, "; ")
}

// doubt names no rule. It still names the manager if all candidates share it, for the remedy's sake.
func doubt(causes []cause, why string) *pb.FirewallMatch {
	match := &pb.FirewallMatch{Manager: causes[0].site.manager(), Doubt: why}
	if slices.ContainsFunc(causes, func(c cause) bool { return c.site.manager() != match.GetManager() }) {
		match.Manager = pb.FirewallManager_FIREWALL_MANAGER_UNSPECIFIED
	}
	return match
}

func candidates(causes []cause) string {
	var names []string
	for _, c := range causes {
		names = append(names, c.site.String())
	}
	return words.List(names)
}

func (c cause) match() *pb.FirewallMatch {
	table := c.site.chain.Table
	match := &pb.FirewallMatch{
		Action: c.action, Manager: c.site.manager(), Rule: c.site.text(), Legacy: table.Legacy,
		Family: table.Family.String(), Table: words.Clean(table.Name), Chain: words.Clean(c.site.chain.Name),
	}
	if c.site.rule != nil {
		match.Handle = uint32(c.site.rule.Handle)
	}
	for _, chain := range c.site.via {
		match.Via = append(match.Via, words.Clean(chain.Name))
	}
	return match
}

// String returns "inet filter input handle 7" or "iptables-legacy filter INPUT policy".
func (s site) String() string {
	family, unit, place := s.chain.Table.Family.String(), "handle ", "policy"
	if s.chain.Table.Legacy {
		family, unit = family+"tables-legacy", "rule "
	}
	if s.rule != nil {
		place = fmt.Sprint(unit, s.rule.Handle)
	}
	return words.Clean(strings.Join([]string{family, s.chain.Table.Name, s.chain.Name, place}, " "))
}

func (s site) text() string {
	if s.rule == nil {
		return "policy drop"
	}
	return syntax.Rule(s.chain.Table.Family, s.rule)
}
