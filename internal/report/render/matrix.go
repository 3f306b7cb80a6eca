package render

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// mostUnfolded is the largest matrix in which every node has its own row.
	mostUnfolded = 16
	mostRows     = 30
)

// Matrix returns the all-pairs view of a report, with the slave-by-peer grids if slaves is set,
// and the figures of each measure.
func Matrix(ev *evidence.Evidence, slaves bool, style Style, measures ...Measure) string {
	p, legend := newPage(style), legend{}
	p.opening(ev.Report)
	for _, network := range networksOf(ev) {
		p.network(ev, network, legend)
	}
	p.podNetwork(ev, legend)
	if slaves {
		p.slaveGrids(ev, legend)
	}
	p.legend(legend)
	p.rates(ev.Report)
	for _, measure := range measures {
		gauge := gauges[measure](ev)
		for _, network := range networksOf(ev) {
			p.figures(ev, network.name, gauge)
		}
	}
	if ev.Report.GetRequest().GetSpec() != nil {
		p.rules(ev.Report)
		p.endpoints(ev.Report)
	}
	p.services(ev.Report)
	p.closing(ev.Report)
	return p.String()
}

// matrix is the worst verdict between each two nodes of a network.
type matrix struct {
	nodes []*evidence.Node
	cells [][]pb.Verdict
	// allPass is the sentence that stands for a matrix of nothing but passes. It takes the count of nodes.
	allPass string
}

// clear gives the matrix cells without a verdict, but for those of absent nodes. It returns each node's position.
func (m *matrix) clear(absent func(*evidence.Node) bool) map[*evidence.Node]int {
	index := map[*evidence.Node]int{}
	for i, from := range m.nodes {
		index[from] = i
		m.cells = append(m.cells, each.Map(m.nodes, func(to *evidence.Node) pb.Verdict {
			if from != to && (absent(from) || absent(to)) {
				return pb.Verdict_VERDICT_UNCHECKED
			}
			return pb.Verdict_VERDICT_UNSPECIFIED
		}))
	}
	return index
}

func newMatrix(ev *evidence.Evidence, network network) matrix {
	// A node that is absent may have belonged here, so it stays in sight.
	m := matrix{allPass: "All %d nodes reach each other.", nodes: each.Where(ev.Nodes, func(n *evidence.Node) bool {
		return !n.Reached() || slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Network == network.name })
	})}
	if ev.Report.GetRequest().GetSpec() != nil { // Rules chose the paths, so a pass may be of one that is blocked.
		m.allPass = "Between all %d nodes, every path is as the rules expect."
	}
	index := m.clear(func(n *evidence.Node) bool { return !n.Reached() })
	worsen := func(from, to *evidence.Endpoint, verdict pb.Verdict) {
		if from.Network == network.name {
			cell := &m.cells[index[from.Node]][index[to.Node]]
			*cell = max(*cell, verdict)
		}
	}
	for _, row := range network.rows {
		for position := range spans.Set(row.GetDestinations()).All() {
			worsen(ev.Endpoints[row.GetSource()], ev.Endpoints[position], pb.Verdict_VERDICT_PASSED)
		}
	}
	for _, verdict := range ev.Report.GetVerdicts() {
		for position := range spans.Set(verdict.GetDestinations()).All() {
			worsen(ev.Endpoints[verdict.GetSource()], ev.Endpoints[position], verdict.GetVerdict())
		}
	}
	return m
}

// twins reports whether two nodes fare alike with everyone else, and with each other.
func (m matrix) twins(a, b int) bool {
	for other := range m.nodes {
		if other != a && other != b && (m.cells[a][other] != m.cells[b][other] || m.cells[other][a] != m.cells[other][b]) {
			return false
		}
	}
	return m.cells[a][b] == m.cells[b][a] && m.cells[a][a] == m.cells[b][b]
}

// classes returns the nodes of each row. When folding, twins share one, and the largest comes last.
func (m matrix) classes(fold bool) [][]int {
	var classes [][]int
	for node := range m.nodes {
		if i := slices.IndexFunc(classes, func(class []int) bool { return fold && m.twins(class[0], node) }); i >= 0 {
			classes[i] = append(classes[i], node)
		} else {
			classes = append(classes, []int{node})
		}
	}
	slices.SortStableFunc(classes, func(a, b []int) int { return len(a) - len(b) })
	return classes
}

func (p *page) matrix(m matrix, legend legend) {
	names := each.Map(m.nodes, func(n *evidence.Node) string { return n.GetName() })
	room := min(p.columnsThatFit(each.Map(names, func(name string) string { return fmt.Sprintf("%s +%d", name, len(names)) })), mostRows)
	classes := m.classes(len(names) > min(room, mostUnfolded))
	if len(classes) == 1 && len(names) > 1 && m.cells[0][1] == pb.Verdict_VERDICT_PASSED && m.cells[0][0] <= pb.Verdict_VERDICT_PASSED {
		p.wrap(plain.f(m.allPass, len(names)), marks[pb.Verdict_VERDICT_PASSED], spaces(1))
		return
	}
	hidden := 0
	for len(classes) > room {
		hidden, classes = hidden+len(classes[room-1]), slices.Delete(classes, room-1, room)
	}

	var folded []string
	labels := each.Map(classes, func(class []int) string {
		if len(class) == 1 {
			return names[class[0]]
		}
		label := fmt.Sprintf("%s +%d", names[class[0]], len(class)-1)
		folded = append(folded, fmt.Sprintf("%s is %d nodes that fare alike: %s.",
			label, len(class), words.List(each.Map(class, func(i int) string { return names[i] }))))
		return label
	})
	p.grid(grid{corner: `from \ to`, rows: labels, columns: labels, square: true, cell: func(row, column int) span {
		from, to := classes[row][0], classes[column][len(classes[column])-1]
		verdict := m.cells[from][to]
		if verdict == pb.Verdict_VERDICT_UNSPECIFIED && from != to {
			legend[notAsked.text] = true
			return notAsked
		}
		return legend.mark(verdict, verdict >= pb.Verdict_VERDICT_PARTIAL && m.cells[to][from] == pb.Verdict_VERDICT_PASSED)
	}})
	for _, line := range folded {
		p.wrap(faint.of(line))
	}
	if hidden > 0 {
		p.wrap(faint.f("%s did not fit; the findings cover them.", words.Count(hidden, "more node")))
	}
}

// legend is the marks that a page has used.
type legend map[string]bool

const oneWay = "*"

func (l legend) mark(verdict pb.Verdict, asymmetric bool) span {
	mark := marks[verdict]
	l[mark.text] = true
	if asymmetric {
		mark.text, l[oneWay] = mark.text+oneWay, true
	}
	return mark
}

func (p *page) legend(used legend) {
	var line []span
	for _, entry := range []struct {
		mark    span
		meaning string
	}{
		{marks[pb.Verdict_VERDICT_PASSED], "pass"},
		{marks[pb.Verdict_VERDICT_PARTIAL], "some flows fail"},
		{marks[pb.Verdict_VERDICT_FAILED], "fail"},
		{marks[pb.Verdict_VERDICT_UNCHECKED], "unchecked"},
		{notAsked, "no path asked for"},
		{red.of(oneWay), "the reverse passes"},
	} {
		if !used[entry.mark.text] {
			continue
		}
		if line == nil {
			p.gap()
		}
		meaning := faint.f(" %s  ", entry.meaning)
		if widthOf(line)+1+meaning.width() > p.Width {
			p.line(line...)
			line = nil
		}
		line = append(line, entry.mark, meaning)
	}
	if line != nil {
		p.line(line...)
	}
}
