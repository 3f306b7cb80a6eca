package page

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// View is what the page shows of a run. Like a report, it grows with nodes and failures, not with pairs.
type View struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Result  string    `json:"result"` // "pass", "fail" or "inconclusive"
	Totals  string    `json:"totals"`
	// Sampled says that a pair without paths may be one that the rules ask for.
	Sampled   bool          `json:"sampled"`
	Findings  []Finding     `json:"findings"`
	Unchecked []string      `json:"unchecked"`
	Notes     []string      `json:"notes"`
	Rules     []render.Line `json:"rules"`
	Pods      []render.Line `json:"pods"`
	Endpoints []render.Line `json:"endpoints"`
	Services  []render.Line `json:"services"`
	VIPs      []VIP         `json:"vips"`
	Rates     []Rate        `json:"rates"`
	Nodes     []Node        `json:"nodes"`
	Paths
}

// Node is a member or an expected node.
type Node struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	// Podless says that it was to have a probe pod, and that took no part.
	Podless    bool          `json:"podless,omitempty"`
	Facts      string        `json:"facts"`
	Interfaces []render.Line `json:"interfaces,omitempty"`
	Slaves     []render.Line `json:"slaves,omitempty"`
}

// NewView returns the view of a diagnosed report.
func NewView(ev *evidence.Evidence) View {
	report, slaves := ev.Report, render.SlaveLines(ev)
	started := report.GetStarted().AsTime()
	view := View{
		ID: words.Clean(report.GetId()), Started: started, Ended: started.Add(report.GetDuration().AsDuration()),
		Result: enumWord(cmp.Or(report.GetSummary().GetResult(), pb.Result_RESULT_INCONCLUSIVE)), Totals: render.Totals(report),
		Sampled: plan.Partial(report.GetCoverage()), Findings: findingsOf(report),
		Unchecked: render.Unchecked(report), Notes: each.Map(render.Notes(report), words.Clean),
		Nodes: each.Map(ev.Nodes, func(n *evidence.Node) Node {
			return Node{
				Name: words.Clean(n.GetName()), Absent: !n.Reached(), Podless: n.GetProbePod() != nil && n.GetProbePod().GetHost() == nil,
				Facts: nodeFacts(n), Interfaces: render.InterfaceLines(n), Slaves: slaves[n],
			}
		}),
		Paths: pathsOf(ev), Pods: render.PodLines(ev), VIPs: vipsOf(ev), Rates: ratesOf(report),
	}
	view.Endpoints, view.Services = render.EndpointLines(report)
	if report.GetRequest().GetSpec() != nil {
		view.Rules = render.RuleLines(report)
	}
	return view
}

func nodeFacts(n *evidence.Node) string {
	if !n.Reached() {
		return enumWord(n.GetPresence())
	}
	facts := slices.Clone(n.Host.GetRoles())
	if state := n.Host.GetState(); state != pb.NodeState_NODE_STATE_UNSPECIFIED {
		facts = append(facts, enumWord(state))
	}
	if !n.Host.GetRawSockets() {
		facts = append(facts, "no CAP_NET_RAW")
	}
	if n.GetInterruption() != "" {
		facts = append(facts, "dropped out: "+n.GetInterruption())
	}
	return words.Clean(strings.Join(facts, ", "))
}

// enumWord returns "joined" for NODE_STATE_JOINED.
func enumWord(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndex(name, "_")+1:])
}
