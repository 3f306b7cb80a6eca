package diagnose

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cabling"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/fragments"
	"github.com/probemesh/probemesh/internal/check/hops"
	"github.com/probemesh/probemesh/internal/check/hosts"
	"github.com/probemesh/probemesh/internal/check/install"
	"github.com/probemesh/probemesh/internal/check/loss"
	"github.com/probemesh/probemesh/internal/check/members"
	"github.com/probemesh/probemesh/internal/check/names"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/check/rate"
	"github.com/probemesh/probemesh/internal/check/services"
	"github.com/probemesh/probemesh/internal/check/size"
	"github.com/probemesh/probemesh/internal/check/slaves"
	"github.com/probemesh/probemesh/internal/check/sweep"
	"github.com/probemesh/probemesh/internal/check/tunnels"
	"github.com/probemesh/probemesh/internal/check/vips"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Checks is every kind of check, in the order in which they plan a round and their notes are shown.
var Checks = []check.Check{
	members.Check, hosts.Check, sweep.Check, slaves.Check, size.Check, fragments.Check, tunnels.Check, loss.Check, hops.Check, exchanges.Check, names.Check,
	vips.Check, pods.Check, services.Check, install.Check,
	cabling.Check, rate.Check,
}

// Conclude replaces a report's summary, findings, verdicts and notes with what its evidence shows.
// It fails only if the report contradicts itself.
func Conclude(report *pb.Report) error {
	report.Request = secret.HideInRequest(report.GetRequest()) // An earlier release saved the endpoints' queries.
	ev, err := evidence.Load(report)
	if err != nil {
		return err
	}
	c, err := Examine(ev)
	if err != nil {
		return err
	}
	checks := checksFor(report.GetRequest())
	var caveats []check.Caveat
	for _, kind := range checks {
		if kind.Caveats != nil {
			caveats = append(caveats, kind.Caveats(c)...)
		}
	}
	if !report.GetRequest().GetMembersOnly() {
		unexplained, noise := closeLedger(c, caveats)
		c, caveats = c.With(unexplained...), slices.Concat(caveats, noise, scopeCaveats(c))
	}

	outcome := decide(c, checks, caveats)
	report.Summary, report.Findings = outcome.summary, outcome.findings
	report.Notes, report.RoutineNotes = outcome.notes, outcome.routine
	report.Verdicts, report.EndpointResults = outcome.verdicts, outcome.visits
	report.PodVerdicts = outcome.pods
	NameOwners(report)
	if !report.GetRequest().GetMembersOnly() {
		report.RuleResults = ruleResults(c, outcome.verdicts)
		report.Rates = rate.Results(c)
	}
	return nil
}

// Examine applies every rule to the evidence, in the order of precedence.
func Examine(ev *evidence.Evidence) (*check.Case, error) { return ExamineThrough(ev, check.Remarks) }

// ExamineThrough stops after the rules of a rank. No later one changes their findings, or takes their claims.
func ExamineThrough(ev *evidence.Evidence, last check.Rank) (*check.Case, error) {
	c, err := check.NewCase(ev)
	if err != nil {
		return nil, err
	}
	var rules []check.Rule
	for _, kind := range checksFor(ev.Report.GetRequest()) {
		rules = append(rules, kind.Rules...)
	}
	slices.SortStableFunc(rules, func(a, b check.Rule) int { return cmp.Compare(a.Rank, b.Rank) })
	for _, rule := range rules {
		if rule.Rank <= last {
			c = c.With(rule.Find(c)...)
		}
	}
	return c, nil
}

func checksFor(request *pb.Request) []check.Check {
	if request.GetMembersOnly() {
		return []check.Check{members.Check}
	}
	return Checks
}
