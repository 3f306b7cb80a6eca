package firewall

import (
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// survey is what a table's rules do by being there, whether or not a packet comes to them. It takes
// the whole table, so it is made only where an answer depends on it.
type survey struct {
	startsConntrack bool
	counts          []*rules.SourceCount
	searched        map[string]bool // The names of sets.
}

func (r *Ruleset) survey(table *rules.Table) *survey {
	if known := r.surveys[table]; known != nil {
		return known
	}
	found := &survey{searched: map[string]bool{}}
	table.Skim(func(rule *rules.Rule) {
		for _, statement := range rule.Statements {
			found.startsConntrack = found.startsConntrack || startsConntrack(statement)
			switch s := statement.(type) {
			case *rules.SourceCount:
				found.counts = append(found.counts, s)
			case rules.Lookup:
				found.searched[s.Set.Name] = true
			}
		}
	})
	r.surveys[table] = found
	return found
}

// startsConntrack reports whether a statement makes the kernel track connections.
func startsConntrack(statement rules.Statement) bool {
	_, tests := rules.Subject(statement).(rules.Conntrack)
	nat, translates := statement.(rules.NAT)
	return tests || translates && nat.Kind != rules.TProxy
}

// tracks reports whether any rule makes the kernel track the connections of an IP version.
func (r *Ruleset) tracks(version rules.Family) bool {
	sees := func(t *rules.Table) bool { return t.Family == version || t.Family == rules.Inet }
	for _, table := range r.tables { // Most rulesets show it in a base chain, which spares the survey.
		if sees(table) && slices.ContainsFunc(table.BaseChains, hasConntrackRule) {
			return true
		}
	}
	return slices.ContainsFunc(r.tables, func(t *rules.Table) bool { return sees(t) && r.survey(t).startsConntrack })
}

func hasConntrackRule(chain *rules.Chain) bool {
	return slices.ContainsFunc(chain.Rules(), func(rule *rules.Rule) bool { return slices.ContainsFunc(rule.Statements, startsConntrack) })
}

// consults reports whether any rule depends on what a list or a set holds.
func (r *Ruleset) consults(counter rules.Counter) bool {
	tests := func(c *rules.SourceCount) bool { return c.Counter == counter && c.Threshold != nil }
	if counter.Table == nil {
		return slices.ContainsFunc(r.counts(), tests)
	}
	own := r.survey(counter.Table) // A set is known only in its table.
	return own.searched[counter.Name] || slices.ContainsFunc(own.counts, tests)
}

// counts returns every statement that counts by source.
func (r *Ruleset) counts() (counts []*rules.SourceCount) {
	for _, table := range r.tables {
		counts = append(counts, r.survey(table).counts...)
	}
	return counts
}
