// Package render writes reports for people and for programs. It does no I/O and reads no clock.
package render

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mattn/go-runewidth"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// Style says how text is laid out.
type Style struct {
	Width int // of the terminal, in columns; zero for a pipe or a file
	Color bool
}

const (
	pipeWidth     = 100
	narrowestPage = 40
)

// ink is an ANSI graphic rendition. Nothing is told by colour alone.
type ink string

const (
	plain  ink = ""
	bold   ink = "1"
	faint  ink = "2"
	red    ink = "31"
	green  ink = "32"
	yellow ink = "33"
)

// span is text in one ink. All text reaches a page as spans, which is where it is made harmless.
type span struct {
	ink  ink
	text string
}

func (i ink) of(text string) span { return span{i, words.Clean(text)} }

func (i ink) f(format string, args ...any) span { return i.of(fmt.Sprintf(format, args...)) }

// columns does not follow the locale, so that the same report is always the same text.
var columns = &runewidth.Condition{StrictEmojiNeutral: true}

func (s span) width() int { return columns.StringWidth(s.text) }

// cut takes out the middle, since host names may differ at either end.
func (s span) cut(width int) span {
	if s.width() <= width {
		return s
	}
	head := columns.Truncate(s.text, width/2, "") + "…"
	return span{s.ink, head + columns.TruncateLeft(s.text, s.width()-width+columns.StringWidth(head), "")}
}

func spaces(n int) span { return span{text: strings.Repeat(" ", max(n, 0))} }

var marks = map[pb.Verdict]span{
	pb.Verdict_VERDICT_UNSPECIFIED: faint.of("·"),
	pb.Verdict_VERDICT_PASSED:      green.of("✓"),
	pb.Verdict_VERDICT_UNCHECKED:   yellow.of("?"),
	pb.Verdict_VERDICT_PARTIAL:     red.of("◐"),
	pb.Verdict_VERDICT_FAILED:      red.of("✗"),
}

// page is text under construction.
type page struct {
	Style
	text strings.Builder
}

func newPage(style Style) *page {
	if style.Width == 0 {
		style.Width = pipeWidth
	}
	style.Width = max(style.Width, narrowestPage)
	return &page{Style: style}
}

// String leaves out the gap after the last paragraph.
func (p *page) String() string {
	if text, found := strings.CutSuffix(p.text.String(), "\n\n"); found {
		return text + "\n"
	}
	return p.text.String()
}

func (p *page) line(spans ...span) {
	var line strings.Builder
	for _, s := range spans {
		if p.Color && s.ink != plain && s.text != "" {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", s.ink, s.text)
		} else {
			line.WriteString(s.text)
		}
	}
	p.text.WriteString(defuse(strings.TrimRight(line.String(), " ")) + "\n")
}

// gap ends a paragraph.
func (p *page) gap() {
	if text := p.text.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		p.text.WriteString("\n")
	}
}

// wrap writes text after lead, and indents the lines that follow as far.
func (p *page) wrap(text span, lead ...span) {
	indent := widthOf(lead)
	for _, line := range fold(text.text, p.Width-indent) {
		p.line(append(lead, span{text.ink, line})...)
		lead = []span{spaces(indent)}
	}
}

// unbroken matches a word, or a command in backquotes. Pasted, a command's second line would run by itself.
var unbroken = regexp.MustCompile("(?:`[^`]*`|[^\\s\\pZ])+")

// fold breaks text at spaces. A word that is longer than a line keeps whole, to be copied.
func fold(text string, width int) []string {
	lines := []string{""}
	for _, word := range unbroken.FindAllString(text, -1) {
		switch last := &lines[len(lines)-1]; {
		case *last == "":
			*last = word
		case columns.StringWidth(*last)+1+columns.StringWidth(word) <= width:
			*last += " " + word
		default:
			lines = append(lines, word)
		}
	}
	return lines
}

func widthOf(spans []span) int {
	width := 0
	for _, s := range spans {
		width += s.width()
	}
	return width
}

const gutter = 2

// widestCells returns the widest cell of each column but the last.
func widestCells(rows [][]span) (widest []span) {
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			if i == len(widest) {
				widest = append(widest, cell)
			} else if cell.width() > widest[i].width() {
				widest[i] = cell
			}
		}
	}
	return widest
}

// table writes rows in aligned columns. The last cell of a row wraps.
func (p *page) table(indent int, rows [][]span) {
	widest := widestCells(rows)
	for _, row := range rows {
		lead := []span{spaces(indent)}
		for i, cell := range row[:len(row)-1] {
			lead = append(lead, cell, spaces(widest[i].width()-cell.width()+gutter))
		}
		last := row[len(row)-1]
		if widthOf(lead)+min(last.width(), narrowestPage/2) > p.Width {
			p.line(lead...)
			lead = []span{spaces(indent + 2*gutter)}
		}
		p.wrap(last, lead...)
	}
}
