package render

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

func isService(result *pb.EndpointResult) bool { return result.GetServicePort() != nil }

// shownResults has one result for the addresses of a cluster's Service that fared alike, since a
// NodePort has one on every node.
func shownResults(report *pb.Report) []*pb.EndpointResult {
	type fate struct {
		alone    *pb.EndpointResult
		endpoint uint32
		standing standing
		detail   string
	}
	// Where nodes call several addresses and not all is well, it matters which.
	tangled := map[uint32]bool{}
	for _, group := range each.GroupBy(report.GetEndpointResults(), (*pb.EndpointResult).GetEndpoint) {
		callers := slices.Concat(each.Map(group.Items, (*pb.EndpointResult).GetNodes)...)
		tangled[group.Key] = len(each.Unique(callers)) < len(callers) && len(each.Distinct(group.Items, (*pb.EndpointResult).GetDetail)) > 1
	}
	fateOf := func(r *pb.EndpointResult) fate {
		if !isService(r) || tangled[r.GetEndpoint()] {
			return fate{alone: r}
		}
		return fate{endpoint: r.GetEndpoint(), standing: endpointStanding(report, r), detail: r.GetDetail()}
	}
	return each.Map(each.GroupBy(report.GetEndpointResults(), fateOf), func(alike each.Group[fate, *pb.EndpointResult]) *pb.EndpointResult {
		if len(alike.Items) == 1 {
			return alike.Items[0]
		}
		merged := proto.CloneOf(alike.Items[0])
		merged.Nodes = slices.SortedFunc(slices.Values(each.Unique(slices.Concat(each.Map(alike.Items, (*pb.EndpointResult).GetNodes)...))), words.CompareNames)
		if addresses := each.Distinct(alike.Items, (*pb.EndpointResult).GetAddress); len(addresses) > 1 {
			merged.Address, merged.Holder = words.Count(len(addresses), "address"), ""
		}
		return merged
	})
}

// services writes one table for all of a cluster's Services. TCP and UDP share a row where they fared alike.
func (p *page) services(report *pb.Report) {
	type row struct {
		service, reached, detail, nodes string
		standing                        standing
	}
	rowOf := func(r *pb.EndpointResult) row {
		service, _, _ := strings.Cut(r.GetUrl(), ",")
		return row{service, reached(r), r.GetDetail(), strings.Join(r.GetNodes(), " "), endpointStanding(report, r)}
	}
	results := each.Where(shownResults(report), isService)
	if len(results) == 0 {
		return
	}
	callers := len(report.GetServiceSurvey().GetNodes())
	rows := [][]span{{{}, {}, {}, faint.of("at"), faint.of("from"), faint.of("result")}}
	groups := each.GroupBy(results, rowOf)
	if len(groups) > mostRows { // What went wrong is the last to be left out.
		slices.SortStableFunc(groups, func(a, b each.Group[row, *pb.EndpointResult]) int { return int(b.Key.standing - a.Key.standing) })
	}
	for _, alike := range each.AtMost(mostRows, groups) {
		protocols := each.Map(alike.Items, func(r *pb.EndpointResult) string { return enumWord(r.GetServicePort().GetProtocol()) })
		from := alike.Items[0].GetNodes()
		who := words.List(from)
		if len(from) == callers && callers > 1 {
			who = "all"
		} else if len(from) > 3 {
			who = fmt.Sprintf("%s and %d more", from[0], len(from)-1)
		}
		r := alike.Key
		rows = append(rows, []span{r.standing.mark(), plain.of(r.service), plain.of(strings.Join(protocols, " ")), plain.of(r.reached), plain.of(who), plain.of(r.detail)})
	}
	p.section("Services, from each node's probe pod", rows)
	if len(groups) > mostRows {
		p.wrap(faint.f("-o json has %d more rows.", len(groups)-mostRows), spaces(gutter))
	}
}

func uncheckedServices(report *pb.Report) []string {
	unchecked := each.Where(report.GetEndpointResults(), func(r *pb.EndpointResult) bool {
		return isService(r) && r.GetVerdict() == pb.Verdict_VERDICT_UNCHECKED
	})
	return each.Map(each.GroupBy(unchecked, (*pb.EndpointResult).GetDetail), func(group each.Group[string, *pb.EndpointResult]) string {
		paths := len(slices.Concat(each.Map(group.Items, (*pb.EndpointResult).GetNodes)...))
		return fmt.Sprintf("%s to Services unchecked: %s.", words.Count(paths, "path"), group.Key)
	})
}
