package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Notes says what the policy leaves out, so that a pass is not taken for more than it is.
func (p *Policy) Notes() (notes []string) {
	if len(p.Rules) == 0 {
		notes = append(notes, "Only endpoints are checked, and no path between nodes. Name the cluster's ports with --profile, --port or rules.")
	} else if len(p.Ranges) == 0 {
		flags := "--port"
		if p.Spec != nil {
			flags = "--profile, --port or rules"
		}
		control := "the agents' control port"
		if slices.ContainsFunc(p.Members, func(m *roster.Member) bool { return isGuest(m.Node) }) {
			control = "the port by which each host is reached, such as SSH's"
		}
		notes = append(notes, "No cluster port is checked, only "+control+". Name the cluster's with "+flags+".")
	}
	if p.Only != nil {
		notes = append(notes, fmt.Sprintf("Only the paths to and from %s are checked.", words.List(p.Names(p.Only))))
	}
	if p.Spec == nil {
		return notes
	}
	notes = append(notes, p.Spec.GetRemarks()...)
	notes = append(notes, p.podNetworkNotes()...)
	unlisted := each.Where(p.Members, func(m *roster.Member) bool { return len(m.Records) == 0 })
	if len(unlisted) > 0 && len(p.Spec.GetNodes()) > 0 {
		notes = append(notes, fmt.Sprintf("In the mesh and in no file, and checked by their agents' --role: %s.", words.List(each.Map(unlisted, (*roster.Member).GetName))))
	}
	for c := range clashes(p.Rules, each.Where(p.Rules, func(r Rule) bool { return !r.Written() })) {
		notes = append(notes, fmt.Sprintf("%s lets %s be blocked, and %s needs %s open, as from %s to %s. A port named by its number decides before a range, and then your rule.",
			c.barring.GetOrigin(), c.barred, c.needing.GetOrigin(), c.needed, c.source.GetName(), c.destination.GetName()))
	}
	idle := each.Where(p.Members, func(m *roster.Member) bool { return !p.Needs(m) && !p.callers.Has(m) })
	if len(idle) > 0 && p.Only == nil && len(p.Members) > 1 {
		notes = append(notes, fmt.Sprintf("No rule asks for a path to or from %s.", words.List(each.Map(idle, (*roster.Member).GetName))))
	}
	return notes
}

// Doubts says why no run of the policy can pass, and what to give instead.
func (p *Policy) Doubts() []string {
	if len(p.Spec.GetDoubts()) == 0 {
		return nil
	}
	advice := "The inventory does not show all the ports that the cluster needs, so the run cannot pass. Name them with --profile " +
		strings.Join(p.Spec.GetProfiles(), ",")
	if !slices.ContainsFunc(p.Rules, Rule.mayCarryPods) {
		advice += " and the network plug-in's profile, such as flannel or cilium (`probemeshctl profiles` lists them),"
	}
	return append([]string{advice + " and any others with --port."}, p.Spec.GetDoubts()...)
}

// RoutineNotes says what holds of every run of the policy, however sound.
func (p *Policy) RoutineNotes() (notes []string) {
	for _, r := range each.Where(p.Ranges, p.Sampled) {
		also := ""
		if slices.ContainsFunc(p.Rules, func(rule Rule) bool { return evidence.Bars(rule.GetExpect()) && slices.Contains(rule.Ranges, r) }) {
			also = fmt.Sprintf(", and up to %d on which something listens", mostExposed)
		}
		notes = append(notes, fmt.Sprintf("Of the %d ports in %s, %d unused ones are probed, spread from the first to the last%s. --whole-ranges probes them all.",
			r.Len(), r, RangeSample, also))
	}
	if p.Spec == nil {
		return notes
	}
	var matches []string
	for _, m := range p.Members {
		if name, found := m.Misnamed(); found {
			matches = append(matches, name+" is "+m.GetName())
		}
	}
	if len(matches) > 0 {
		notes = append(notes, "Records whose agent has another name: "+words.List(matches)+".")
	}
	if len(p.Rules) == 0 {
		return notes
	}
	return append(notes, HostsOnly)
}

// HostsOnly is the routine note of a run that finds no pod network to check.
const HostsOnly = "Only traffic between the hosts' own addresses is checked: not the pod traffic that they forward, Services or network policies."
