package hostlist

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// column is what a table's column holds.
type column int

const (
	ignored column = iota
	nameColumn
	addressColumn
	reachColumn // a name or an address that the host itself may lack
	macColumn
	roleColumn
	stateColumn
	userColumn
	portColumn
)

// headings are all the columns that are read. Any other, such as a BMC's or a password's, is not.
var headings = map[column]*regexp.Regexp{
	nameColumn:    regexp.MustCompile(`^((host|node|server|machine|vm|dns)?names?|hosts?|node|server|machine|fqdn)$`),
	addressColumn: regexp.MustCompile(`^(node|host|server|internal|private|primary)?(ip(v?[46])?(addr|address|addresses|s)?|addr|address|addresses)$`),
	reachColumn:   regexp.MustCompile(`^((public|external|access|floating|ssh)(ip(v?[46])?(address)?|address)|(ssh|ansible)host)$`),
	macColumn:     regexp.MustCompile(`^(mac|hw|hardware)(addr|address|addresses|s)?$`),
	roleColumn:    regexp.MustCompile(`^((node|cluster|k8s|kubernetes)?roles?|groups?|nodetype)$`),
	stateColumn:   regexp.MustCompile(`^state$`),
	userColumn:    regexp.MustCompile(`^((ssh|ansible)user(name)?|user|username|login)$`),
	portColumn:    regexp.MustCompile(`^(ssh|ansible)port$`),
}

var (
	punctuation   = regexp.MustCompile(`[^\pL\pN]+`)
	separatorLine = regexp.MustCompile(`(?i)^\s*"?sep=(.)"?[ ,;]*\n`)
)

func plain(heading string) string { return punctuation.ReplaceAllString(strings.ToLower(heading), "") }

func columnNamed(heading string) column {
	heading = plain(heading)
	for c, pattern := range headings {
		if pattern.MatchString(heading) {
			return c
		}
	}
	return ignored
}

func (c column) identifies() bool { return c == nameColumn || c == addressColumn || c == reachColumn }

// The header is looked for only at the top.
const (
	headerRows  = 20
	headerBytes = 64 << 10
)

// Table is a CSV or TSV text whose header was found.
type Table struct {
	text      []byte
	separator rune
	line      int // of the header
	headings  []string
	columns   []column
}

// FindTable returns the table in a text, if it has a header that names hosts.
func FindTable(text []byte) (best Table, found bool) {
	separators := []rune{',', ';', '\t', '|'}
	if match := separatorLine.FindSubmatch(text); match != nil {
		separators = bytes.Runes(match[1])
	}
	for _, separator := range separators {
		reader := newReader(text[:min(len(text), headerBytes)], separator)
		var above []string
		for range headerRows {
			row, err := reader.Read()
			if err != nil || slices.ContainsFunc(row, isAddress) {
				break
			}
			t := Table{text: text, separator: separator, headings: trimmed(row), columns: columnsOf(row, above)}
			if t.line, _ = reader.FieldPos(0); t.isHeader(above) && t.outranks(best) {
				best, found = t, true
			}
			if !isComment(row) {
				above = row
			}
		}
	}
	return best, found
}

// Header returns the header's line, and whether it is indented further than the first.
func (t Table) Header() (line string, indented bool) {
	lines := bytes.SplitN(t.text, []byte("\n"), t.line+1)[:t.line]
	header := lines[t.line-1]
	return string(bytes.TrimSpace(header)), margin(header) > margin(lines[0])
}

func margin(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes, reader.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return reader
}

func columnsOf(row, above []string) []column {
	columns := make([]column, len(row))
	controllers := slices.ContainsFunc(slices.Concat(row, above), controller.MatchString)
	spanning := "" // A merged cell above is saved in its first column only.
	for i, heading := range row {
		if 0 < i && i < len(above) && strings.TrimSpace(above[i]) != "" {
			spanning = above[i]
		}
		c := columnNamed(heading)
		// Beside a BMC's columns, a plain "user" is likely the BMC's.
		whose := c == userColumn && controllers && !strings.HasPrefix(plain(heading), "ssh") && !strings.HasPrefix(plain(heading), "ansible")
		if !controller.MatchString(spanning) && !whose {
			columns[i] = c
		}
	}
	return columns
}

func (t Table) known() int {
	return len(slices.DeleteFunc(slices.Clone(t.columns), func(c column) bool { return c == ignored }))
}

// commented reports whether the header is written as a comment.
func (t Table) commented() bool { return len(t.headings) > 0 && isComment(t.headings) }

// outranks prefers a real header to a comment about it, and then the one that tells more.
func (t Table) outranks(other Table) bool {
	if other.known() > 0 && t.commented() != other.commented() {
		return other.commented()
	}
	return t.known() > other.known()
}

// fitsFirstRow tells a header behind a "#" from a comment in a file of another format.
// Names and addresses alone are left to the plain list, since /etc/hosts may have such a comment.
func (t Table) fitsFirstRow() bool {
	tellsMore := slices.ContainsFunc(t.columns, func(c column) bool { return c != ignored && !c.identifies() })
	if !tellsMore && (t.separator == '\t' || len(t.columns) < 3) {
		return false
	}
	top := t
	top.text = t.text[:min(len(t.text), headerBytes)]
	rows, _ := top.rows("") // Without rows it is no header.
	for _, r := range rows {
		switch isLone := hasOneCell(r.cells); {
		case isComment(r.cells):
		case len(r.cells) == len(t.columns) && len(r.cells) > 1 && isLone:
			return true
		case !isLone:
			_, _, err := t.parseRow(r.cells, "")
			return err == nil
		}
	}
	return false
}

func (t Table) isHeader(above []string) bool {
	i := slices.IndexFunc(t.columns, column.identifies)
	if i < 0 {
		return false
	}
	heading := plain(t.headings[i])
	if t.commented() && !t.fitsFirstRow() {
		return false
	}
	if len(t.headings) == 1 { // A lone word may as well be a host of a plain list.
		belowHost := above != nil && listing.IsName(strings.TrimSpace(above[0]))
		oneWord := !strings.ContainsAny(t.headings[0], ",;\t|:[") && !isHeading(strings.Fields(t.headings[0])) || heading == "hostname" || heading == "ipaddress"
		return oneWord && !belowHost && !slices.Contains([]string{"node", "server", "machine"}, heading)
	}
	// Anything has a name, so that alone does not make a table one of hosts.
	return heading != "name" || slices.ContainsFunc(t.columns, func(c column) bool { return addressColumn <= c && c <= roleColumn })
}

func isAddress(cell string) bool {
	_, ok := listing.ParseAddress(strings.TrimSpace(cell))
	return ok
}

// numberSign matches the values that begin with "#": a number, as of a row or a rack, and a spreadsheet's errors.
var numberSign = regexp.MustCompile(`(?i)^#(\s*[a-z]?\d+[a-z]?|\d+[-./]\d+|N/A|[A-Z/0]+[!?]|#*)$`)

func isComment(row []string) bool {
	first := strings.TrimSpace(row[0])
	return strings.HasPrefix(first, "#") && (!numberSign.MatchString(first) || isEmpty(row[1:]))
}

func trimmed(row []string) []string {
	cells := make([]string, len(row))
	for i, cell := range row {
		cells[i] = strings.TrimSpace(norm.NFKC.String(cell)) // Full-width letters and split accents are the plain ones.
	}
	return cells
}
