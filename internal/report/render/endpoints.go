package render

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

func endpointStanding(report *pb.Report, result *pb.EndpointResult) standing {
	switch result.GetVerdict() {
	case pb.Verdict_VERDICT_UNSPECIFIED:
		return idle
	case pb.Verdict_VERDICT_PASSED:
		return cleared
	case pb.Verdict_VERDICT_UNCHECKED:
		return undecided
	default:
		return findingStanding(report, report.GetFindings()[result.GetFinding()])
	}
}

// reached returns the address, with the node that holds it.
func reached(result *pb.EndpointResult) string {
	if result.GetHolder() == "" {
		return cmp.Or(result.GetAddress(), "no address")
	}
	return fmt.Sprintf("%s (%s)", result.GetAddress(), result.GetHolder())
}

func resultsByEndpoint(report *pb.Report) []each.Group[uint32, *pb.EndpointResult] {
	return each.GroupBy(shownResults(report), (*pb.EndpointResult).GetEndpoint)
}

// endpoints writes, for each endpoint, which machine each node reaches under it.
func (p *page) endpoints(report *pb.Report) {
	for _, group := range resultsByEndpoint(report) {
		if isService(group.Items[0]) {
			continue
		}
		// What went wrong is the last to be left out.
		results := slices.Clone(group.Items)
		if len(results) > mostRows {
			slices.SortStableFunc(results, func(a, b *pb.EndpointResult) int {
				return int(endpointStanding(report, b) - endpointStanding(report, a))
			})
		}
		rows := [][]span{{{}, faint.of("from"), faint.of("reaches"), faint.of("result")}}
		for _, result := range results[:min(len(results), mostRows)] {
			outcome := result.GetDetail()
			if result.GetOrigin() != "" {
				outcome += "; name from " + result.GetOrigin()
			}
			rows = append(rows, foldNodes(endpointStanding(report, result).mark(), result, outcome)...)
		}
		p.section(group.Items[0].GetUrl(), rows)
		if len(results) > mostRows {
			p.wrap(faint.f("-o json has %d more rows.", len(results)-mostRows), spaces(gutter))
		}
	}
}

func foldNodes(mark span, result *pb.EndpointResult, outcome string) [][]span {
	const widest = 28
	rows := each.Map(fold(words.Clean(words.List(result.GetNodes())), widest), func(line string) []span { return []span{{}, plain.of(line), {}, {}} })
	if len(rows) > 0 {
		rows[0][0], rows[0][2], rows[0][3] = mark, plain.of(reached(result)), plain.of(outcome)
	}
	return rows
}

func markdownEndpoints(report *pb.Report) string {
	heads := []string{"endpoint", "from", "reaches", "name from", "result"}
	return section("Endpoints", tableRow("", heads)+strings.Repeat("|---", 1+len(heads))+"|\n",
		each.Map(shownResults(report), func(result *pb.EndpointResult) string {
			return tableRow(endpointStanding(report, result).mark().text,
				[]string{result.GetUrl(), words.List(result.GetNodes()), reached(result), result.GetOrigin(), result.GetDetail()})
		}))
}

// endpointCases gives each endpoint one case, which stands as the worst of its results.
func endpointCases(report *pb.Report) []testCase {
	return each.Map(resultsByEndpoint(report), func(group each.Group[uint32, *pb.EndpointResult]) testCase {
		c, paths := testCase{suite: "endpoints", name: group.Items[0].GetUrl()}, map[pb.Verdict]uint32{}
		for _, result := range group.Items {
			c.standing = max(c.standing, endpointStanding(report, result))
			c.details = append(c.details, fmt.Sprintf("From %s to %s: %s", words.List(result.GetNodes()), reached(result), result.GetDetail()))
		}
		for _, result := range each.Where(report.GetEndpointResults(), func(r *pb.EndpointResult) bool { return r.GetEndpoint() == group.Key }) {
			paths[result.GetVerdict()] += uint32(len(result.GetNodes()))
		}
		c.message = "Paths: " + tally(&pb.RuleResult{
			Passed: paths[pb.Verdict_VERDICT_PASSED], Failed: paths[pb.Verdict_VERDICT_FAILED], Unchecked: paths[pb.Verdict_VERDICT_UNCHECKED],
		})
		if c.standing == idle {
			c.message = "It need not answer yet."
		}
		if isService(group.Items[0]) {
			if c.suite = "services"; c.standing == idle {
				c.message = "It need not answer."
			}
		}
		if c.standing == failing { // Only a finding fails an endpoint.
			return c.explained()
		}
		return c
	})
}

// endpointRecords gives a row to each path to an endpoint. Its URL stands for the destination.
func endpointRecords(report *pb.Report) (records []record) {
	for _, result := range each.Where(report.GetEndpointResults(), func(r *pb.EndpointResult) bool { return r.GetVerdict() != pb.Verdict_VERDICT_UNSPECIFIED }) {
		r := record{kind: "endpoint", destination: place{node: cell(result.GetUrl()), address: cell(result.GetAddress())}, port: portOfURL(result.GetUrl()),
			expect: expectationWord(pb.Expectation_EXPECTATION_SERVING), outcome: outcome{verdict: enumWord(result.GetVerdict()), detail: cell(result.GetDetail())}}
		if isService(result) {
			r.kind, r.port = "service", port.FromProto(result.GetServicePort()).String()
		}
		if result.Finding != nil {
			r.outcome = causedBy(report.GetFindings()[result.GetFinding()], r.verdict)
		}
		for _, node := range result.GetNodes() {
			r.source.node = cell(node)
			records = append(records, r)
		}
	}
	return records
}

func portOfURL(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]) + "/tcp"
}

func endpointTerms(endpoint *pb.ExternalEndpoint) string {
	switch {
	case endpoint.GetOfCluster():
		return ", once a node has joined"
	case endpoint.GetCaPem() != "":
		return ", with its certificate verified"
	default:
		return ""
	}
}

func statusTerms(endpoint *pb.ExternalEndpoint) string {
	if len(endpoint.GetStatuses()) == 0 {
		return ""
	}
	return ", for HTTP " + strings.Join(each.Map(endpoint.GetStatuses(), func(status uint32) string { return fmt.Sprint(status) }), " or ")
}
