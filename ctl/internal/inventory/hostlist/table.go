package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	longestCell = 4096
	mostRows    = 4 * listing.MostHosts // with headings and comments
	mostCells   = 5_000_000
)

var (
	blanks = []string{"", "-", "n/a", "na", "none", "<none>", "null"}
	states = map[string]pb.NodeState{
		"candidate": pb.NodeState_NODE_STATE_CANDIDATE, "new": pb.NodeState_NODE_STATE_CANDIDATE,
		"joined": pb.NodeState_NODE_STATE_JOINED, "existing": pb.NodeState_NODE_STATE_JOINED,
	}
)

// row is a line below the header.
type row struct {
	cells  []string
	origin string
}

// Read returns the table's hosts.
func (t Table) Read(file string) (listing.Listing, error) {
	var l listing.Listing
	if err := t.checkHeader(&l, fmt.Sprintf("%s:%d", file, t.line)); err != nil {
		return listing.Listing{}, err
	}
	rows, err := t.rows(file)
	if err != nil {
		return listing.Listing{}, err
	}
	s := newSheet(t, rows, &l)
	for _, r := range rows {
		if err := s.read(r); err != nil {
			return listing.Listing{}, fmt.Errorf("%s: %w", r.origin, err)
		}
	}
	l.PassOver(s.outsiders, "a bastion or a load balancer")
	l.PassOver(s.commented, "a row that begins with #")
	return finish(l)
}

func (t Table) rows(file string) (rows []row, err error) {
	kept := 0
	for reader := newReader(t.text, t.separator); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		line, _ := reader.FieldPos(0)
		if isEmpty(cells) { // A spreadsheet may save a million such rows.
			continue
		}
		if cells = trimmed(cells); line <= t.line || isEmpty(cells) || slices.Equal(cells, t.headings) {
			continue
		}
		if rows = append(rows, row{cells, fmt.Sprintf("%s:%d", file, line)}); len(rows) > mostRows {
			return nil, fmt.Errorf("%s:%d: %w", file, line, listing.ErrTooManyHosts)
		}
		kept += max(len(cells), len(t.columns))
		if kept > mostCells {
			return nil, fmt.Errorf("%s:%d: the table has more cells than the limit of %d; save only the columns that tell of the hosts", file, line, mostCells)
		}
	}
}

func isEmpty(cells []string) bool { return strings.Join(cells, "") == "" }

func (t Table) checkHeader(l *listing.Listing, origin string) error {
	var unread []string
	seen := map[string]bool{}
	for i, heading := range t.headings {
		switch {
		case t.columns[i] != ignored && seen[plain(heading)]:
			return fmt.Errorf("%s: two columns are headed %q; rename the one that is not the host's own", origin, heading)
		case t.columns[i] != ignored:
			seen[plain(heading)] = true
		case plain(heading) == "":
		case t.known() == 1: // The row may be no header, but a host called "server" and its password.
			unread = append(unread, fmt.Sprint("number ", i+1))
		default:
			unread = append(unread, fmt.Sprintf("%q", strings.ToLower(heading)))
		}
	}
	if len(unread) > 0 {
		l.Remark(origin, "passed over %s: %s", words.Count(len(unread), "column"), words.List(unread))
	}
	return nil
}

// rowValues is the cells of one row, sorted by what they are.
type rowValues struct {
	listing.Host
	names, reach, roles []string
}

func (t Table) parseRow(row []string, origin string) (listing.Host, []string, error) {
	if len(row) > len(t.columns) && (!isEmpty(row[len(t.columns):]) || t.readsAfterSecret()) {
		return listing.Host{}, nil, errors.New("the row has more cells than the header; put quotes around a cell that holds the separator")
	}
	r := rowValues{Host: listing.Host{NodeRecord: &pb.NodeRecord{Origin: origin}}}
	for i, cell := range row[:min(len(row), len(t.columns))] {
		if swallowsRows(cell, t.separator, len(t.columns)) {
			return listing.Host{}, nil, errors.New("a quoted cell runs on into the next rows; close its quotes")
		}
		if t.columns[i] == ignored || slices.Contains(blanks, strings.ToLower(cell)) {
			continue
		}
		if len(cell) > longestCell || !r.take(t.columns[i], cell) {
			return listing.Host{}, nil, fmt.Errorf("the cell under %q is not %s; correct it, or remove the row if it is no host", t.headings[i], expected[t.columns[i]])
		}
	}

	known := slices.Concat(r.names, r.Addresses, r.reach)
	if len(known) == 0 {
		return listing.Host{}, nil, errors.New("the row has no name or address; add one, or remove the row")
	}
	r.Name, r.Login.Host = known[0], slices.Concat(r.reach, r.Addresses, r.names)[0]
	for _, text := range known {
		r.AlsoKnownAs(text)
	}
	return r.Host, r.roles, nil
}

var secretHeading = regexp.MustCompile(`(?i)pass|pwd|secret|token|key`)

// readsAfterSecret reports whether a separator in a password would push its rest into a column that is read.
func (t Table) readsAfterSecret() bool {
	i := slices.IndexFunc(t.headings, secretHeading.MatchString)
	return i >= 0 && slices.ContainsFunc(t.columns[i:], func(c column) bool { return c != ignored })
}

// swallowsRows reports whether a cell with a line break holds what looks like a whole row.
func swallowsRows(cell string, separator rune, width int) bool {
	_, rest, broken := strings.Cut(cell, "\n")
	return broken && strings.Count(rest, string(separator)) >= width-1
}

var expected = map[column]string{
	nameColumn: "a host name", addressColumn: "an IP address", reachColumn: "a host name or an address",
	macColumn: "a MAC address", roleColumn: "a list of roles", stateColumn: "candidate or joined",
	userColumn: "a user name", portColumn: "a port from 1 to 65535",
}

// take reports whether a cell holds what its column should.
func (r *rowValues) take(c column, cell string) (ok bool) {
	switch c {
	case nameColumn:
		cell, ok = nameOrAddress(cell)
		r.names = append(r.names, cell)
	case reachColumn:
		cell, ok = nameOrAddress(cell)
		r.reach = append(r.reach, cell)
	case addressColumn:
		ok = all(items(cell), r.takeAddress)
	case macColumn:
		ok = all(items(cell), r.takeMAC)
	case roleColumn:
		r.roles = append(r.roles, rolesIn(cell)...)
		ok = all(r.roles, listing.IsName)
	case stateColumn:
		r.State, ok = states[strings.ToLower(cell)]
	case userColumn:
		r.Login.User, ok = cell, userName.MatchString(cell)
	case portColumn:
		r.Login.Port, ok = listing.ParsePort(strings.TrimSuffix(cell, ".0"))
	}
	return ok
}

func (r *rowValues) takeAddress(text string) bool {
	text, ok := nameOrAddress(text)
	if listing.IsName(text) || listing.IsLocal(text) {
		r.reach = append(r.reach, text)
		return strings.ContainsAny(text, ".:") // A bare word, such as "dhcp", is neither.
	}
	r.Addresses = listing.Add(r.Addresses, text)
	return ok
}

func (r *rowValues) takeMAC(text string) bool {
	mac, err := net.ParseMAC(text)
	r.Nics = append(r.Nics, &pb.NicRecord{Mac: mac.String()})
	return err == nil
}

func nameOrAddress(text string) (string, bool) {
	if address, ok := listing.ParseAddress(text); ok {
		return address.String(), true
	}
	text = cmp.Or(strings.TrimSuffix(text, "."), text)
	return text, listing.IsName(text)
}

func items(cell string) []string {
	return strings.FieldsFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) })
}

func all(items []string, ok func(string) bool) bool {
	return !slices.ContainsFunc(items, func(item string) bool { return !ok(item) })
}
