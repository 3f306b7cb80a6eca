package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

var (
	stateWords    = map[pb.NodeState]string{pb.NodeState_NODE_STATE_CANDIDATE: "candidate", pb.NodeState_NODE_STATE_JOINED: "joined"}
	presenceWords = map[pb.Presence]string{
		pb.Presence_PRESENCE_MISSING: "missing", pb.Presence_PRESENCE_UNREACHABLE: "unreachable", pb.Presence_PRESENCE_CONFLICT: "name conflict",
	}
	exclusionWords = map[pb.ExclusionReason]string{
		pb.ExclusionReason_EXCLUSION_REASON_INTERNAL_DEVICE: "on a container, overlay or loopback device",
		pb.ExclusionReason_EXCLUSION_REASON_NOT_SELECTED:    "outside the chosen networks and interfaces",
		pb.ExclusionReason_EXCLUSION_REASON_SHARED:          "its peers hold the same address, so it would answer locally",
		pb.ExclusionReason_EXCLUSION_REASON_UNUSABLE:        "tentative, duplicate or a privacy address",
		pb.ExclusionReason_EXCLUSION_REASON_NO_PEER:         "no peer on its subnet or routes",
		pb.ExclusionReason_EXCLUSION_REASON_VIRTUAL:         "a virtual IP",
		pb.ExclusionReason_EXCLUSION_REASON_EXCLUDED:        "the spec excludes it",
		pb.ExclusionReason_EXCLUSION_REASON_NOT_DECLARED:    "the node is declared or taken to use another address",
		pb.ExclusionReason_EXCLUSION_REASON_NO_RULE:         "no rule asks for a path to or from it",
		pb.ExclusionReason_EXCLUSION_REASON_UNUSED:          "the host's own traffic does not use it",
	}
)

// Plan returns what a run would probe and bind.
func Plan(plan *pb.Plan, style Style) string {
	p := newPage(style)
	p.plannedFacts(plan.GetFacts())
	p.plannedNodes(plan.GetNodes())
	p.plannedRules(plan.GetRules())
	p.section("Also", specRows(plan.GetSpec()))
	p.section("Paths", pathRows(plan))
	p.section("Left out", each.Map(each.GroupBy(plan.GetExclusions(), (*pb.Exclusion).GetReason), exclusionRow))
	p.plannedBinds(plan.GetNodes())

	p.gap()
	for _, note := range plan.GetNotes() {
		p.wrap(plain.of(note), faint.of("note: "))
	}
	totals := []string{words.Count(len(plan.GetNodes()), "node"), words.Count(len(plan.GetRules()), "rule")}
	if endpoints := len(plan.GetSpec().GetEndpoints()); endpoints > 0 {
		totals = append(totals, words.Count(endpoints, "endpoint"))
	}
	if plan.GetExact() {
		totals = append(totals, words.Count(plan.GetPaths(), "path"))
	}
	p.gap()
	p.wrap(plain.f("%s; no probe was sent", strings.Join(totals, ", ")), bold.of("PLAN"), spaces(gutter))
	return p.String()
}

func (p *page) section(title string, rows [][]span) {
	if len(rows) > 0 {
		p.gap()
		p.line(bold.of(title))
		p.table(gutter, rows)
	}
}

func (p *page) plannedNodes(nodes []*pb.PlannedNode) {
	p.section("Nodes", each.Map(nodes, func(node *pb.PlannedNode) []span {
		state := plain.of(stateWords[node.GetState()])
		if absence := presenceWords[node.GetPresence()]; absence != "" {
			state = red.of(absence)
		}
		return []span{plain.of(node.GetName()), state, plain.of(cmp.Or(strings.Join(node.GetAddresses(), " "), "no address")),
			plain.of(cmp.Or(strings.Join(node.GetRoles(), ", "), "no role"))}
	}))
	for _, node := range nodes {
		if node.GetTrouble() != "" {
			p.wrap(plain.f("%s: %s", node.GetName(), node.GetTrouble()), spaces(gutter), yellow.of("! "))
		}
	}
}

func (p *page) plannedRules(rules []*pb.PlannedRule) {
	if len(rules) == 0 {
		return
	}
	p.gap()
	p.line(bold.of("Rules"))
	for _, rule := range rules {
		p.wrap(plain.of(ruleName(rule.GetRule())), spaces(gutter))
		selected := fmt.Sprintf("from %s to %s", words.List(rule.GetSources()), words.List(rule.GetDestinations()))
		if len(rule.GetSources()) == 0 || len(rule.GetDestinations()) == 0 ||
			len(rule.GetSources()) == 1 && slices.Equal(rule.GetSources(), rule.GetDestinations()) {
			selected = "selects no path"
		}
		p.wrap(faint.f("%s; %s", selected, rule.GetRule().GetOrigin()), spaces(evidenceIndent))
	}
}

func specRows(spec *pb.Spec) (rows [][]span) {
	add := func(kind, format string, args ...any) {
		rows = append(rows, []span{faint.of(kind), plain.f(format, args...)})
	}
	for _, network := range spec.GetNetworks() {
		mtu := ""
		if network.GetMtu() > 0 {
			mtu = fmt.Sprintf(", MTU %d", network.GetMtu())
		}
		add("network", "%s %s for %s%s", network.GetName(), network.GetCidr(), selectors(network.GetRoles()), mtu)
	}
	for _, endpoint := range spec.GetEndpoints() {
		add("endpoint", "%s from %s%s%s", endpoint.GetUrl(), selectors(endpoint.GetFrom()), statusTerms(endpoint), endpointTerms(endpoint))
	}
	for _, vip := range spec.GetVips() {
		add("virtual IP", "%s", vip)
	}
	for _, balancer := range spec.GetBalancers() {
		add("balancer", "%s", balancer)
	}
	for _, reserved := range spec.GetClusterRanges() {
		kind := "pod range"
		if reserved.GetKind() == pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES {
			kind = "service range"
		}
		add(kind, "%s", reserved.GetCidr())
	}
	for _, waiver := range spec.GetWaivers() {
		add("waiver", "%s %s%s: %s", waiver.GetCode(), waiver.GetNode(), waiverTerms(waiver), waiver.GetReason())
	}
	return rows
}

func waiverTerms(waiver *pb.Waiver) (terms string) {
	if len(waiver.GetPeers()) > 0 {
		terms += " with " + selectors(waiver.GetPeers())
	}
	if waiver.GetExpires() != "" {
		terms += " until " + waiver.GetExpires()
	}
	return terms
}

// pathRows gives each source a line for each set of destinations and each expectation.
func pathRows(plan *pb.Plan) (rows [][]span) {
	name := func(position uint32) string {
		if int(position) >= len(plan.GetEndpoints()) {
			return "?"
		}
		address, _, _ := strings.Cut(plan.GetEndpoints()[position].GetPrefix(), "/")
		return plan.GetEndpoints()[position].GetNode() + " " + address
	}
	for _, row := range plan.GetRows() {
		destinations := words.List(each.Map(slices.Collect(spans.Set(row.GetDestinations()).All()), name))
		expected, speech := map[port.Port]string{}, map[port.Port]pb.Speech{}
		for i, demand := range row.GetDemands()[:min(len(row.GetDemands()), len(row.GetPorts()))] {
			p := port.FromProto(row.GetPorts()[i])
			expected[p], speech[p] = expectationWord(demand.GetExpect()), demand.GetSpeech()
		}
		asked := each.Map(each.GroupBy(port.FromProtos(row.GetPorts()), func(p port.Port) string { return expected[p] }),
			func(group each.Group[string, port.Port]) string {
				return strings.Join(each.Map(spokenRuns(group.Items, speech), port.Range.String), " ") + " " + group.Key
			})
		rows = append(rows, []span{plain.of(name(row.GetSource())), plain.f("to %s: %s", destinations, strings.Join(asked, "; "))})
	}
	return rows
}

func exclusionRow(group each.Group[pb.ExclusionReason, *pb.Exclusion]) []span {
	addresses := each.Map(group.Items, func(x *pb.Exclusion) string {
		return fmt.Sprintf("%s %s %s", x.GetEndpoint().GetNode(), x.GetEndpoint().GetInterface(), x.GetEndpoint().GetPrefix())
	})
	return []span{plain.f("%s: %s", words.List(addresses), exclusionWords[group.Key])}
}

func (p *page) plannedBinds(nodes []*pb.PlannedNode) {
	binding := each.Where(nodes, func(node *pb.PlannedNode) bool { return len(node.GetBinds()) > 0 })
	rows := each.Map(each.GroupBy(binding, func(node *pb.PlannedNode) string { return strings.Join(node.GetBinds(), " ") }),
		func(group each.Group[string, *pb.PlannedNode]) []span {
			return []span{plain.f("%s: %s", words.List(each.Map(group.Items, (*pb.PlannedNode).GetName)), group.Key)}
		})
	if len(rows) == 0 && len(nodes) > 0 {
		rows = [][]span{{plain.of("nothing")}}
	}
	p.section("Bound for a few seconds at most, on declared candidates where the kernel offers no other way to answer", rows)
}
