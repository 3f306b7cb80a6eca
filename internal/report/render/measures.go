package render

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Measure is a figure that a matrix can show for each pair.
type Measure string

// The measures.
const (
	Latency Measure = "latency"
	MTU     Measure = "mtu"
	Loss    Measure = "loss"
)

// ParseMeasure reads a measure's name, in any letter case.
func ParseMeasure(name string) (Measure, error) {
	if m := Measure(strings.ToLower(name)); gauges[m] != nil {
		return m, nil
	}
	return "", errors.New("want latency, mtu or loss")
}

// reading is a figure for one pair of addresses.
type reading struct {
	text    string
	badness float64 // Of two nodes' addresses, the worst pair is shown.
	flagged bool
}

// gauge is the readings of one measure.
type gauge struct {
	title, flag string // what the figures are, and what flagged ones have in common
	readings    map[evidence.Pair]reading
}

var gauges = map[Measure]func(*evidence.Evidence) gauge{Latency: latencyGauge, MTU: sizeGauge, Loss: lossGauge}

func latencyGauge(ev *evidence.Evidence) gauge {
	g := gauge{"Round trip in ms", fmt.Sprintf("above the limit of %v each time", ev.Limits().Latency), map[evidence.Pair]reading{}}
	for pair, took := range ev.RoundTrips() {
		millis, decimals := float64(took)/float64(time.Millisecond), 0
		if millis < 1 {
			decimals = 2
		} else if millis < 10 {
			decimals = 1
		}
		g.readings[pair] = reading{text: strconv.FormatFloat(max(millis, 0.01), 'f', decimals, 64), badness: millis}
	}
	for pair := range ev.SlowPairs() {
		if r, measured := g.readings[pair]; measured {
			g.readings[pair] = reading{r.text, r.badness, true}
		}
	}
	return g
}

func sizeGauge(ev *evidence.Evidence) gauge {
	g := gauge{"Largest packet that arrived, in bytes", "larger ones vanished", map[evidence.Pair]reading{}}
	padded := each.Where(ev.Probes, func(p *evidence.Probe) bool { return p.Padded() && !p.Framed() })
	for pair, probes := range each.Index(padded, (*evidence.Probe).Pair) {
		if carried, vanished, _ := (evidence.Ladder{Probes: probes}).Bounds(); carried > 0 {
			g.readings[pair] = reading{strconv.Itoa(carried), -float64(carried), vanished > 0}
		} else if vanished > 0 {
			g.readings[pair] = reading{"<" + strconv.Itoa(vanished), 1 - float64(vanished), true}
		}
	}
	return g
}

func lossGauge(ev *evidence.Evidence) gauge {
	g := gauge{"Packets lost between the hosts, of those seen leaving", "some were lost", map[evidence.Pair]reading{}}
	var legs []evidence.Leg
	for _, p := range ev.Probes {
		if p.Ordinary() && p.Trace.GetPurpose() != pb.Purpose_PURPOSE_REPEAT { // Repeats are chosen by how their flow fared.
			legs = append(legs, p.Legs()...)
		}
	}
	for pair, sent := range each.Index(legs, func(l evidence.Leg) evidence.Pair { return l.Pair }) {
		lost := each.Count(sent, func(l evidence.Leg) bool { return l.Lost })
		g.readings[pair] = reading{fmt.Sprintf("%d/%d", lost, len(sent)), float64(lost) / float64(len(sent)), lost > 0}
	}
	return g
}

const (
	flagMark   = "!"
	unmeasured = "-"
)

func (r reading) span() span {
	switch {
	case r.text == "":
		return faint.of(unmeasured)
	case r.flagged:
		return red.of(r.text + flagMark)
	default:
		return plain.of(r.text)
	}
}

func compareReadings(a, b reading) int { return cmp.Compare(a.badness, b.badness) }

// figures writes a gauge's readings in one network: as a grid if that fits, and otherwise the worst of them.
func (p *page) figures(ev *evidence.Evidence, network string, g gauge) {
	worst, width := map[[2]string]reading{}, 0
	for pair, r := range g.readings {
		key := [2]string{pair.From.Node.GetName(), pair.To.Node.GetName()}
		if known, has := worst[key]; pair.From.Network == network && (!has || cmp.Or(compareReadings(r, known), cmp.Compare(r.text, known.text)) > 0) {
			worst[key], width = r, max(width, r.span().width())
		}
	}
	p.gap()
	if len(worst) == 0 {
		p.wrap(plain.f("%s: nothing was measured.", g.title), bold.of(network), spaces(3))
		return
	}
	p.wrap(plain.of(g.title), bold.of(network), spaces(3))
	p.gap()
	names := each.Distinct(each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool { return e.Network == network }),
		func(e *evidence.Endpoint) string { return e.Node.GetName() })
	var key []string
	if len(names) > min(p.columnsThatFit(names)*(cellWidth+1)/(max(width, cellWidth)+1), mostRows) {
		p.worstFigures(worst)
	} else {
		p.grid(grid{corner: `from \ to`, rows: names, columns: names, square: true, widest: width, cell: func(row, column int) span {
			if row == column {
				return marks[pb.Verdict_VERDICT_UNSPECIFIED]
			}
			return worst[[2]string{names[row], names[column]}].span()
		}})
		if len(worst) < len(names)*(len(names)-1) {
			key = append(key, unmeasured+" not measured")
		}
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(worst)), func(r reading) bool { return r.flagged }) {
		key = append(key, flagMark+" "+g.flag)
	}
	if key != nil {
		p.wrap(faint.of(strings.Join(key, ", ")))
	}
}

func (p *page) worstFigures(readings map[[2]string]reading) {
	const mostListed = 10
	pairs := slices.SortedFunc(maps.Keys(readings), func(a, b [2]string) int {
		if order := compareReadings(readings[b], readings[a]); order != 0 {
			return order
		}
		return cmp.Or(words.CompareNames(a[0], b[0]), words.CompareNames(a[1], b[1]))
	})
	p.wrap(plain.f("Of %s measured, the best has %s and the median %s. The worst:",
		words.Count(len(pairs), "pair"), readings[pairs[len(pairs)-1]].text, readings[pairs[len(pairs)/2]].text))
	p.table(gutter, each.Map(pairs[:min(len(pairs), mostListed)], func(pair [2]string) []span {
		return []span{plain.f("%s → %s", pair[0], pair[1]), readings[pair].span()}
	}))
}
