package render

import (
	"cmp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// network is the paths of one matrix, whatever is expected of them.
type network struct {
	name string
	rows []*pb.Row
}

func networksOf(ev *evidence.Evidence) []network {
	rows := each.Index(ev.Report.GetRows(), func(row *pb.Row) string { return ev.Endpoints[row.GetSource()].Network })
	names := each.Distinct(ev.Endpoints, func(e *evidence.Endpoint) string { return e.Network })
	return each.Map(names, func(name string) network { return network{name, rows[name]} })
}

func (p *page) network(ev *evidence.Evidence, n network, legend legend) {
	p.gap()
	p.wrap(plain.of(strings.Join(each.Distinct(n.ports(ev.Report.GetRequest()), port.Range.String), " ")), bold.of(n.name), spaces(3))
	p.gap()
	if plan.Partial(ev.Report.GetCoverage()) {
		p.sample(ev, n, legend)
		return
	}
	p.matrix(newMatrix(ev, n), legend)
}

// ports returns the ports as they were asked for, ranges and all.
func (n network) ports(request *pb.Request) []port.Range {
	asked, _ := port.ParseAll(request.GetPorts()) // They were checked before the run.
	rules := request.GetSpec().GetRules()
	if len(rules) == 0 && len(asked) > 0 {
		return asked
	}
	for _, rule := range rules {
		ranges, _ := port.ParseAll(rule.GetPorts())
		asked = append(asked, ranges...)
	}
	probed := map[port.Port]bool{}
	for _, row := range n.rows {
		for _, p := range row.GetPorts() {
			probed[port.FromProto(p)] = true
		}
	}
	// Each port stands for the narrowest range that asks for it: a wider one may be another network's.
	slices.SortStableFunc(asked, func(a, b port.Range) int { return cmp.Or(a.Len()-b.Len(), cmp.Compare(b.Speech, a.Speech)) })
	var ranges []port.Range
	for p := range probed {
		if i := slices.IndexFunc(asked, func(r port.Range) bool { return r.Contains(p) }); i >= 0 {
			ranges = append(ranges, asked[i])
		} else {
			ranges = append(ranges, port.Range{Protocol: p.Protocol, First: p.Number, Last: p.Number})
		}
	}
	slices.SortFunc(ranges, func(a, b port.Range) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.First, b.First), cmp.Compare(a.Last, b.Last))
	})
	return ranges
}
