package diff

import (
	"cmp"
	"fmt"
	"iter"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/model/finding"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// recheck asks whether the second run looked where the first found something. A finding also goes
// away when its node is absent, its port is not checked, or a worse fault hides it.
type recheck struct {
	from, to *evidence.Evidence
	// same is the second run's endpoint for each of the first's, or nil.
	same     []*evidence.Endpoint
	nodes    map[string]*evidence.Node
	verdicts map[origin][]*pb.PathVerdict
	// failures is the first run's verdicts, by the position of their finding.
	failures map[uint32][]*pb.PathVerdict
}

// origin is where the paths of a verdict come from, and their port.
type origin struct {
	source uint32
	port   port.Port
}

func newRecheck(from, to *evidence.Evidence) *recheck {
	type address struct {
		node string
		addr netip.Addr
	}
	addressOf := func(e *evidence.Endpoint) address { return address{e.Node.GetName(), e.Addr()} }
	endpoints := map[address]*evidence.Endpoint{}
	for _, e := range to.Endpoints {
		endpoints[addressOf(e)] = e
	}
	return &recheck{
		from: from, to: to, nodes: nodesByName(to),
		same:     each.Map(from.Endpoints, func(e *evidence.Endpoint) *evidence.Endpoint { return endpoints[addressOf(e)] }),
		failures: each.Index(each.Where(from.Report.GetVerdicts(), func(v *pb.PathVerdict) bool { return v.Finding != nil }), (*pb.PathVerdict).GetFinding),
		verdicts: each.Index(to.Report.GetVerdicts(), func(v *pb.PathVerdict) origin {
			return origin{v.GetSource(), port.FromProto(v.GetPort())}
		}),
	}
}

func nodesByName(ev *evidence.Evidence) map[string]*evidence.Node {
	nodes := make(map[string]*evidence.Node, len(ev.Nodes))
	for _, node := range ev.Nodes {
		nodes[node.GetName()] = node
	}
	return nodes
}

// doubtAbout says why a finding of the first run that the second lacks cannot count as cleared, if it cannot.
func (r *recheck) doubtAbout(finding uint32) string {
	f := r.from.Report.GetFindings()[finding]
	absent := each.Where(whereabouts(f), func(name string) bool {
		node := r.nodes[name]
		return node == nil || !node.Reached() || node.GetInterruption() != ""
	})
	if len(absent) > 0 {
		return "the second run did not check " + words.List(absent)
	}

	tally := map[pb.Verdict]int{}
	r.countPaths(r.failures[finding], tally)
	r.countEndpointCalls(finding, tally)
	r.countPodPaths(finding, tally)
	failed, unchecked := tally[pb.Verdict_VERDICT_FAILED]+tally[pb.Verdict_VERDICT_PARTIAL], tally[pb.Verdict_VERDICT_UNCHECKED]
	all := words.Count(failed+unchecked+tally[pb.Verdict_VERDICT_PASSED], "path")
	switch {
	case failed > 0:
		return fmt.Sprintf("%d of its %s failed again, with another finding", failed, all)
	case unchecked > 0:
		return fmt.Sprintf("the second run did not check %d of its %s", unchecked, all)
	case len(tally) == 0:
		return cmp.Or(r.doubtWithoutPaths(f), r.blindSpot(f))
	default:
		return cmp.Or(r.blindSpot(f), r.doubtAboutPartial(r.failures[finding]))
	}
}

// doubtWithoutPaths is for a finding that failed no path, as warnings and absent nodes do.
func (r *recheck) doubtWithoutPaths(f *pb.Finding) string {
	before, after := r.from.Report, r.to.Report
	if node := nodesByName(r.from)[f.GetNode()]; node != nil && node.GetPresence() != pb.Presence_PRESENCE_REACHED {
		return "" // It was about the node's absence.
	}
	switch dropped := without(portsOf(r.from), portsOf(r.to)); {
	case len(dropped) > 0:
		return "the second run did not check " + words.List(dropped)
	case !asksAsMuch(after.GetRequest(), before.GetRequest()) || len(after.GetNodes()) < len(before.GetNodes()) && f.GetNode() == "":
		return "the second run asked for other checks"
	case slices.ContainsFunc(f.GetPeers(), func(name string) bool { return r.nodes[name] == nil || !r.nodes[name].Reached() }):
		return "the second run did not check all of its peers"
	case after.GetSummary().GetUnchecked() > 0:
		return "the second run left paths unchecked"
	case slices.Contains(seenInTraffic, finding.Code(f.GetCode())) && r.hasSilentPair(f):
		return "the second run got nothing through on some of its pairs"
	default:
		return ""
	}
}

// spread is for a recheck that looks back in time. It tells of a finding that names the same ports
// and peers as before and yet cuts more, such as a second network. Partial loss comes and goes by chance.
func (r *recheck) spread(finding uint32) string {
	tally := map[pb.Verdict]int{}
	r.countPaths(each.Where(r.failures[finding], isCut), tally)
	if passed := tally[pb.Verdict_VERDICT_PASSED]; passed > 0 {
		return fmt.Sprintf("now also fails %s that passed", words.Count(passed, "path"))
	}
	return ""
}

func isCut(verdict *pb.PathVerdict) bool { return verdict.GetVerdict() == pb.Verdict_VERDICT_FAILED }

// countPaths adds the second run's verdicts on paths that failed in the first.
func (r *recheck) countPaths(failures []*pb.PathVerdict, tally map[pb.Verdict]int) {
	for path := range r.pathsOf(failures) {
		tally[r.verdictOn(path)]++
	}
}

// pathsOf yields the paths of some of the first run's verdicts.
func (r *recheck) pathsOf(verdicts []*pb.PathVerdict) iter.Seq[evidence.Path] {
	return func(yield func(evidence.Path) bool) {
		for _, verdict := range verdicts {
			source, p := r.from.Endpoints[verdict.GetSource()], port.FromProto(verdict.GetPort())
			for destination := range spans.Set(verdict.GetDestinations()).All() {
				if !yield(evidence.Path{Source: source, Destination: r.from.Endpoints[destination], Port: p}) {
					return
				}
			}
		}
	}
}

// again returns a path of the first run as it is in the second. An end that is not there is nil.
func (r *recheck) again(path evidence.Path) evidence.Path {
	return evidence.Path{Source: r.same[path.Source.Position], Destination: r.same[path.Destination.Position], Port: path.Port}
}

// verdictOn returns the second run's verdict on a path of the first.
func (r *recheck) verdictOn(before evidence.Path) pb.Verdict {
	path := r.again(before)
	if path.Source == nil || path.Destination == nil || !r.asStrict(before, path) {
		return pb.Verdict_VERDICT_UNCHECKED
	}
	for _, verdict := range r.verdicts[origin{path.Source.Position, path.Port}] {
		if spans.Set(verdict.GetDestinations()).Contains(path.Destination.Position) {
			return verdict.GetVerdict()
		}
	}
	return pb.Verdict_VERDICT_PASSED
}

// countEndpointCalls is countPaths for the spec's endpoints. A name may have been mended to lead
// elsewhere, so a caller has the worst verdict of any address.
func (r *recheck) countEndpointCalls(finding uint32, tally map[pb.Verdict]int) {
	for _, failure := range r.from.Report.GetEndpointResults() {
		if failure.Finding == nil || failure.GetFinding() != finding {
			continue
		}
		worst := map[string]pb.Verdict{}
		for _, result := range r.to.Report.GetEndpointResults() {
			for _, caller := range result.GetNodes() {
				if secret.HideInURL(result.GetUrl()) == secret.HideInURL(failure.GetUrl()) { // An earlier release kept the query.
					worst[caller] = max(worst[caller], result.GetVerdict())
				}
			}
		}
		for _, caller := range failure.GetNodes() {
			if worst[caller] == pb.Verdict_VERDICT_UNSPECIFIED {
				worst[caller] = pb.Verdict_VERDICT_UNCHECKED
			}
			tally[worst[caller]]++
		}
	}
}
