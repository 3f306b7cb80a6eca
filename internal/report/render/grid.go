package render

import (
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
)

const (
	longestLabel = 32
	cellWidth    = 2 // a mark and its asterisk
)

// grid is a table of marks.
type grid struct {
	corner        string
	rows, columns []string
	cell          func(row, column int) span
	// square says that rows and columns are the same things, so that a number can stand for both.
	square bool
	// widest is the width of the cells, if they are wider than a mark.
	widest int
}

func (p *page) labelWidth(labels []string) int {
	longest := slices.Max(append(each.Map(labels, func(label string) int { return plain.of(label).width() }), 0))
	return min(longest, longestLabel, p.Width/3)
}

// columnsThatFit returns how many numbered columns fit beside these row labels.
func (p *page) columnsThatFit(labels []string) int {
	const number = 3
	return (p.Width - max(p.labelWidth(labels)+number, len("from \\ to")) - 1) / (cellWidth + 1)
}

// grid heads its columns with names if they fit, and otherwise with numbers.
func (p *page) grid(g grid) {
	cut := func(label string) span { return plain.of(label).cut(p.labelWidth(g.rows)) }
	labels, heads, gap := each.Map(g.rows, cut), each.Map(g.columns, plain.of), gutter
	lead := max(p.labelWidth(g.rows), plain.of(g.corner).width())
	needed := lead + 1
	for _, head := range heads {
		needed += max(head.width(), cellWidth, g.widest) + gap
	}
	numbered := needed > p.Width
	if numbered {
		gap = 1
		for i := range heads {
			heads[i] = plain.of(strconv.Itoa(i + 1))
			if g.square {
				labels[i] = plain.f("%2d %s", i+1, labels[i].text)
				lead = max(lead, labels[i].width())
			}
		}
	}

	write := func(label span, cell func(column int) span) {
		line := []span{label, spaces(lead - label.width() + 1)}
		for column, head := range heads {
			width, content := max(head.width(), cellWidth, g.widest), cell(column)
			before := min((width-1)/2, width-content.width())
			line = append(line, spaces(gap+before), content, spaces(width-before-content.width()))
		}
		p.line(line...)
	}
	write(faint.of(g.corner), func(column int) span { return heads[column] })
	for row, label := range labels {
		write(label, func(column int) span { return g.cell(row, column) })
	}
	if numbered && !g.square {
		var key []string
		for i, name := range g.columns {
			key = append(key, strconv.Itoa(i+1)+"="+name)
		}
		p.wrap(faint.of(strings.Join(key, " ")))
	}
}
