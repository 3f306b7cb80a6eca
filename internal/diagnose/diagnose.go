// Package diagnose draws a report's conclusions from its evidence: one finding for each fault, and
// a verdict for each path. It is a pure function, so a saved report can be diagnosed again.
package diagnose

import (
	"cmp"
	"errors"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// membershipRules are all that `nodes` judges.
var membershipRules = []func(*diagnosis){missingNodes, unreachableNodes, failedLogins, nameConflicts}

// pathRules is the order of precedence. A rule sees only the losses that no rule before it has
// explained, which is how a cause hides its symptoms.
var pathRules = []func(*diagnosis){
	// What a host's own description shows.
	linksDown,
	missingAddresses,
	inventoryMismatches,
	clusterRangeOverlaps,
	slavesDown,
	lacpFaults,
	duplicateAddresses,
	duplicateMACs,
	misboundServices,
	absentServices,
	bondSettings,

	// Losses on a host.
	prefixMismatches,
	reversePathFilters,
	routeConflicts,
	staleNeighbors,
	fullTables,
	rateLimitingFirewalls,
	forwardedPorts,
	blockingFirewalls,
	stalledServices,

	// Losses between hosts, from the narrowest place to the widest.
	lossySlaves,
	deafStandbys,
	deadLinks,
	partitions,
	erraticLoss,
	networkBlocks,
	halfOpenPaths,

	// Packets that arrive, but not as they were sent.
	undersizedLinks,
	mtuMismatches,
	narrowSlaves,
	blackHoles,
	oversizedOverlays,
	rewrittenSources,
	strayDefaultSources,

	unexpectedlyOpen,
	unverifiedSlaves,
	unexplainedLoss,
	failedExchanges,

	// Names, and what runs no agent.
	mismatchedNames,
	unknownNodeNames,
	unaskedNames,
	checkTargets,

	// What loses no packet.
	slowTrips,
	skewedClocks,
	interceptingProxies,
}

// Conclude replaces a report's summary, findings, verdicts and notes with what its evidence shows.
// It fails only if the report contradicts itself.
func Conclude(report *pb.Report) error {
	report.Request = secret.HideInRequest(report.GetRequest()) // An earlier release saved the endpoints' queries.
	ev, err := evidence.Load(report)
	if err != nil {
		return err
	}
	d, err := examine(ev)
	if err != nil {
		return err
	}
	d.spareOtherSlaves()
	verdicts, summary := d.judgePaths()
	d.spareOtherNodes()
	notes := slices.Concat(d.waive(), d.sideNetworkNotes(verdicts), d.gapNotes(), d.exchangeNotes(), d.notes())
	slices.SortStableFunc(d.causes, func(a, b *cause) int { return cmp.Compare(b.GetSeverity(), a.GetSeverity()) })
	report.Verdicts, report.Summary = each.Map(verdicts, d.linkToFinding), summary
	report.EndpointResults = d.concludeTargets(summary)
	report.Findings = each.Map(d.causes, func(c *cause) *pb.Finding { return c.finish(d.PortLabel) })
	d.nameOwners(report.GetFindings())
	report.Notes = each.Map(notes, words.Clean)
	if !report.GetRequest().GetMembersOnly() {
		report.RuleResults = d.ruleResults(report.GetVerdicts())
	}
	report.Summary.Result = d.result(summary)
	return nil
}

// MaybeRateLimited returns sets of paths whose losses could be a rate limit, which only slow
// probes can tell.
func MaybeRateLimited(ev *evidence.Evidence) [][]evidence.Path {
	d, err := examine(ev)
	if err != nil {
		return nil
	}
	return each.Where(each.Map(d.causes, func(c *cause) []evidence.Path { return c.worthPacing }), func(paths []evidence.Path) bool { return len(paths) > 0 })
}

func examine(ev *evidence.Evidence) (*diagnosis, error) {
	scope, err := plan.ParseScope(ev.Report.GetRequest())
	if err != nil {
		return nil, err
	}
	if ev.Report.GetFormat() < evidence.FormatOfNames { // Its release left the endpoints out.
		scope.Targets = nil
	}
	policy, err := scope.Bind(ev.Report.GetNodes())
	if err != nil {
		return nil, err
	}
	d := newDiagnosis(ev, policy)
	if !d.demandsFit() {
		return nil, errors.New("a row names a rule that the request lacks")
	}
	if !d.readDirectory() {
		return nil, errors.New("a name or an endpoint refers to a node that the report lacks")
	}
	rules := membershipRules
	if !ev.Report.GetRequest().GetMembersOnly() {
		rules = slices.Concat(rules, pathRules)
	}
	for _, rule := range rules {
		rule(d)
	}
	return d, nil
}

// Fails reports whether a finding fails the run of a request.
func Fails(finding *pb.Finding, request *pb.Request) bool {
	return finding.GetSeverity() == pb.Severity_SEVERITY_ERROR || request.GetFailOnWarning() && finding.GetWaived() == ""
}

func (d *diagnosis) result(summary *pb.Summary) pb.Result {
	interrupted := slices.ContainsFunc(d.Nodes, func(n *evidence.Node) bool { return n.GetInterruption() != "" })
	switch {
	case slices.ContainsFunc(d.causes, func(c *cause) bool { return Fails(c.Finding, d.Report.GetRequest()) }):
		return pb.Result_RESULT_FAIL
	case d.limitUnchecked(), interrupted:
		return pb.Result_RESULT_INCONCLUSIVE
	case d.Report.GetRequest().GetMembersOnly():
		return pb.Result_RESULT_PASS
	case summary.GetPassed() == 0 || summary.GetUnchecked() > 0 || d.namedSlaveIdle() || len(d.idleRules()) > 0 ||
		len(d.idleTargets()) > 0 || d.onlyTargetsChecked():
		return pb.Result_RESULT_INCONCLUSIVE
	default:
		return pb.Result_RESULT_PASS
	}
}
