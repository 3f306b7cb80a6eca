package check

import (
	"cmp"
	"errors"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Case is what a rule reads: the evidence, what was asked, and the ledger of the findings so far.
// It never changes.
type Case struct {
	*evidence.Evidence
	*Index
	Policy *plan.Policy

	findings  []*finding.Finding
	claimants []*finding.Finding // by the probe's ID
}

// NewCase returns a case with no finding. It fails if the report contradicts itself.
func NewCase(ev *evidence.Evidence) (*Case, error) {
	scope, err := plan.ParseScope(ev.Report.GetRequest())
	if err != nil {
		return nil, err
	}
	if !ev.TriedEndpoints() {
		scope.Targets = nil
	}
	policy, err := scope.Bind(ev.Report.GetNodes())
	if err != nil {
		return nil, err
	}
	if err := checkReferences(ev.Report, policy); err != nil {
		return nil, err
	}
	return &Case{Evidence: ev, Index: newIndex(ev), Policy: policy, claimants: make([]*finding.Finding, len(ev.Probes))}, nil
}

func checkReferences(report *pb.Report, policy *plan.Policy) error {
	for _, row := range report.GetRows() {
		for _, demand := range row.GetDemands() {
			if slices.ContainsFunc(demand.GetRules(), func(i uint32) bool { return int(i) >= len(policy.Rules) }) {
				return errors.New("a row names a rule that the request lacks")
			}
		}
	}
	for _, nodes := range slices.Concat(each.Map(report.GetNames(), (*pb.NameAnswer).GetNodes), each.Map(report.GetEndpointChecks(), (*pb.EndpointCheck).GetNodes)) {
		if !spans.Set(nodes).Valid(len(report.GetNodes())) {
			return errors.New("a name or an endpoint refers to a node that the report lacks")
		}
	}
	return nil
}

// With returns the case as it stands after more findings. A probe goes to the first that claims it.
func (c *Case) With(found ...*finding.Finding) *Case {
	next := *c
	next.findings = slices.Concat(c.findings, found)
	if slices.ContainsFunc(found, func(f *finding.Finding) bool { return len(f.Claims) > 0 }) {
		next.claimants = slices.Clone(c.claimants)
	}
	for _, f := range found {
		for _, p := range f.Claims {
			if next.claimants[p.ID] == nil {
				next.claimants[p.ID] = cmp.Or(f.Joins, f)
			}
		}
	}
	return &next
}

// Entries returns all that the rules have returned, in order, with the findings that join others.
func (c *Case) Entries() []*finding.Finding { return c.findings }

// Faults returns the findings that are no mere oddities, and join no other.
func (c *Case) Faults() []*finding.Finding {
	return each.Where(c.findings, func(f *finding.Finding) bool { return !f.Harmless && f.Joins == nil })
}

// Found returns an earlier finding on an interface, or nil.
func (c *Case) Found(on evidence.Device, codes ...finding.Code) *finding.Finding {
	for _, f := range c.findings {
		if f.Joins == nil && f.Where.Node == on.Node.GetName() && f.Where.Interface == on.Link.GetName() && slices.Contains(codes, f.Code) {
			return f
		}
	}
	return nil
}

// Claimant returns the finding that explains a probe, or nil.
func (c *Case) Claimant(p *evidence.Probe) *finding.Finding {
	if p.ID < 0 {
		return nil
	}
	return c.claimants[p.ID]
}

// IsUnclaimed reports whether a small probe was lost, and no finding explains it yet.
func (c *Case) IsUnclaimed(p *evidence.Probe) bool {
	return p.Lost() && !p.Padded() && c.Claimant(p) == nil
}

// Unclaimed returns the small probes that were lost, that no finding explains yet, and that keep accepts.
func (c *Case) Unclaimed(keep func(*evidence.Probe) bool) []*evidence.Probe {
	return each.Where(c.Losses, func(p *evidence.Probe) bool { return c.IsUnclaimed(p) && keep(p) })
}

// UnclaimedOfAnySize is Unclaimed with the padded probes too.
func (c *Case) UnclaimedOfAnySize(keep func(*evidence.Probe) bool) []*evidence.Probe {
	return each.Where(c.Losses, func(p *evidence.Probe) bool { return c.Claimant(p) == nil && keep(p) })
}

// IsUnclaimedLeg reports whether a packet of any size was lost between the hosts, with no explanation yet.
func (c *Case) IsUnclaimedLeg(l evidence.Leg) bool {
	return l.Lost && c.Claimant(l.Probe) == nil && l.Probe.ReportedMTU() == 0
}

// IsFairSample reports whether a leg arrived, or its loss is unexplained.
func (c *Case) IsFairSample(l evidence.Leg) bool { return !l.Lost || c.IsUnclaimedLeg(l) }

// NeverWorked returns the paths of some probes that have carried nothing. A cause that loses only
// some packets masks those.
func (c *Case) NeverWorked(probes []*evidence.Probe) finding.PathSet {
	return finding.Paths(each.Where(each.Distinct(probes, PathOf), func(path evidence.Path) bool { return !c.Works(path) }))
}

// Member returns what the records and the roles say of a node.
func (c *Case) Member(n *evidence.Node) *roster.Member { return c.Policy.Member(n.GetName()) }

// Declared reports whether a record gives a node this address.
func (c *Case) Declared(e *evidence.Endpoint) bool {
	return slices.Contains(c.Member(e.Node).Declared, e.Held()) || e.Translated()
}

// RulesOf returns the spec's rules that a path counts for.
func (c *Case) RulesOf(path evidence.Path) []plan.Rule {
	return each.Map(c.Demand(path).GetRules(), func(i uint32) plan.Rule { return c.Policy.Rules[i] })
}

// PathAt returns a path by the positions of its ends.
func (c *Case) PathAt(source, destination uint32, p *pb.Port) evidence.Path {
	return evidence.Path{Source: c.Endpoints[source], Destination: c.Endpoints[destination], Port: port.FromProto(p)}
}

// NamedSlave returns the slave that `probe NODE:SLAVE` asks about, if it does.
func (c *Case) NamedSlave() (slave evidence.Device, named bool) {
	for _, n := range c.Nodes {
		link := n.Host.Link(c.Policy.Pair.GetSourceInterface())
		if n.GetName() == c.Policy.Pair.GetSource() && link.GetSlave() != nil {
			return evidence.Device{Node: n, Link: link}, true
		}
	}
	return slave, false
}
