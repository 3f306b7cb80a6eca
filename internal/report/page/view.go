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
	"github.com/probemesh/probemesh/internal/diagnose"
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
	Nodes     []Node        `json:"nodes"`
	Paths
}

// Finding is one cause.
type Finding struct {
	// Key is the same for the same cause in the next run, so that the reader's choice can outlast a run.
	Key      string   `json:"key"`
	Code     string   `json:"code"`
	Fails    bool     `json:"fails"` // the run
	Node     string   `json:"node"`
	Message  string   `json:"message"`
	Evidence []string `json:"evidence"`
	Remedy   string   `json:"remedy"`
	Commands []string `json:"commands,omitempty"` // with a comment before each node's
	Ticket   string   `json:"ticket,omitempty"`
	Shows    []string `json:"shows,omitempty"` // the ticket's commands, likewise
	Waived   string   `json:"waived,omitempty"`
	Paths    uint32   `json:"paths"`
}

// Node is a member or an expected node.
type Node struct {
	Name       string        `json:"name"`
	Absent     bool          `json:"absent,omitempty"`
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
		Unchecked: render.Unchecked(report), Notes: each.Map(render.Notes(report), words.Clean), Endpoints: render.EndpointLines(report),
		Nodes: each.Map(ev.Nodes, func(n *evidence.Node) Node {
			return Node{words.Clean(n.GetName()), !n.Reached(), nodeFacts(n), render.InterfaceLines(n), slaves[n]}
		}),
		Paths: pathsOf(ev), Pods: render.PodLines(ev),
	}
	if report.GetRequest().GetSpec() != nil {
		view.Rules = render.RuleLines(report)
	}
	return view
}

func findingsOf(report *pb.Report) []Finding {
	alike := map[string]int{}
	return each.Map(report.GetFindings(), func(f *pb.Finding) Finding {
		key := words.Clean(strings.Join([]string{f.GetCode(), f.GetNode(), f.GetInterface(), enumWord(f.GetDirection())}, " "))
		alike[key]++
		return Finding{
			Key: fmt.Sprint(key, " ", alike[key]), Code: words.Clean(f.GetCode()), Fails: diagnose.Fails(f, report.GetRequest()),
			Node: words.Clean(f.GetNode()), Message: words.Clean(f.GetMessage()), Evidence: each.Map(f.GetEvidence(), words.Clean),
			Remedy: words.Clean(f.GetRemedy()), Commands: render.CommandLines(f), Waived: words.Clean(f.GetWaived()), Paths: f.GetPaths(),
			Ticket: words.Clean(f.GetTicket().GetText()), Shows: each.Map(render.TicketCommands(f.GetTicket()), words.Clean),
		}
	})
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
