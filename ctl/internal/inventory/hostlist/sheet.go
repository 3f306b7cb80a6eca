package hostlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// sheet reads a table's rows in order, since a heading or a merged cell bears on the rows below it.
type sheet struct {
	Table
	listing              *listing.Listing
	outsiders, commented []listing.Host
	// detailed means that hosts have more than a name, so that a name alone stands out.
	detailed bool
	section  section
	above    []string     // the last host's cells in this section
	remarked map[int]bool // the columns whose empty cells have a remark
}

// section is the rows under a heading such as "Workers".
type section struct {
	groups []string
	// unclear means that the heading names no role and an earlier one did, which may still hold.
	unclear bool
}

func newSheet(t Table, rows []row, l *listing.Listing) *sheet {
	detailed := slices.ContainsFunc(rows, func(r row) bool {
		filled := 0
		for i, cell := range r.cells[:min(len(r.cells), len(t.columns))] {
			if cell != "" && t.columns[i] != ignored {
				filled++
			}
		}
		return filled > 1
	})
	return &sheet{Table: t, listing: l, detailed: detailed, remarked: map[int]bool{}}
}

func (s *sheet) read(r row) error {
	if s.isCommentedOut(r) || s.above == nil && isFiller(r.cells) {
		return nil
	}
	if isHeading, err := s.readHeading(r); isHeading || err != nil {
		return err
	}
	cells := slices.Concat(r.cells, make([]string, max(0, len(s.columns)-len(r.cells))))
	s.fillDittos(cells)
	host, roles, err := s.parseRow(cells, r.origin)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(roles, isOutside) { // What a load balancer's row lacks does not matter.
		if err := s.fillMerged(cells, r.origin); err != nil {
			return err
		}
		if host, roles, err = s.parseRow(cells, r.origin); err != nil {
			return err
		}
	}
	for _, role := range roles {
		if meant, near := misspelt(role); near && !slices.ContainsFunc(roles, isKnown) {
			s.listing.Remark(r.origin, "%s has the role %s, which no profile knows; did you mean %s?", host.Name, role, meant)
		}
	}
	if roles, err = s.section.apply(host, roles); err != nil {
		return err
	}
	s.above = cells
	switch {
	case len(s.listing.Hosts)+len(s.outsiders) == listing.MostHosts:
		return listing.ErrTooManyHosts
	case host.Join(roles, false):
		s.listing.Hosts = append(s.listing.Hosts, host)
	default:
		s.outsiders = append(s.outsiders, host)
	}
	return nil
}

// isCommentedOut also notes the host that such a row has, so that it does not vanish unseen.
func (s *sheet) isCommentedOut(r row) bool {
	bare := slices.Concat([]string{strings.TrimLeft(r.cells[0], "# ")}, r.cells[1:])
	// "#n3" is a name behind a "#" where names stand, and "#3" is no name.
	namesHost := s.columns[0] == nameColumn && bare[0] != r.cells[0] && listing.IsName(bare[0])
	if !isComment(r.cells) && !namesHost {
		return false
	}
	if !hasOneCell(bare) {
		if host, _, err := s.parseRow(bare, r.origin); err == nil {
			s.commented = append(s.commented, host)
		}
	}
	return true
}

// hasOneCell reports whether a row has nothing after its first cell.
func hasOneCell(cells []string) bool { return isEmpty(cells[1:]) }

var (
	// hostlike matches what has an address, a domain or a separator in it, as a mistyped row has.
	hostlike    = regexp.MustCompile(`\w\.\w|:\w*:|[;|\t]|\w,\w`)
	total       = regexp.MustCompile(`(?i)^((sub|grand )?totals?|sum)(:.*)?$`)
	numbered    = regexp.MustCompile(`\d`)
	errLoneCell = errors.New("the row has one cell, which may be a host or a heading; give the host its address, or put # before the heading")
)

// headingCell returns the place of the one cell that a row has in the columns that are read, or failing
// that of its first if it has no other. It is -1 if there is none that could be a heading.
func (s *sheet) headingCell(cells []string) (at int, amongOthers bool) {
	if hasOneCell(cells) {
		return 0, false
	}
	at = -1
	for i, cell := range cells {
		switch {
		case cell == "":
		case i < len(s.columns) && s.columns[i] == ignored:
			amongOthers = true
		case at >= 0 || i >= len(s.columns) || !s.columns[i].identifies():
			return -1, false
		default:
			at = i
		}
	}
	return at, amongOthers
}

// isFiller reports whether a row has only blanks and units, such as "-" and "(GB)".
func isFiller(cells []string) bool {
	return all(cells, func(cell string) bool {
		return slices.Contains(blanks, strings.ToLower(cell)) || strings.Trim(bracketed.ReplaceAllString(cell, ""), "-=") == "" && !hostlike.MatchString(cell)
	})
}

// readHeading begins a section at a row such as "Workers,,".
func (s *sheet) readHeading(r row) (isHeading bool, err error) {
	at, amongOthers := s.headingCell(r.cells)
	if at < 0 || len(s.columns) == 1 || hostlike.MatchString(r.cells[at]) {
		return false, nil
	}
	text := r.cells[at]
	if s.detailed && total.MatchString(text) {
		s.listing.Remark(r.origin, "passed over this row, as a total")
		return true, nil
	}
	title := strings.TrimFunc(text, func(r rune) bool { return strings.ContainsRune("-=*:[] ", r) })
	groups := slices.DeleteFunc(rolesIn(title), func(role string) bool { return !listing.IsName(role) })
	known := slices.ContainsFunc(groups, isKnown)
	capital := strings.IndexFunc(text, func(r rune) bool { return unicode.IsLetter(r) && !unicode.IsLower(r) }) == 0
	switch {
	case amongOthers && !known:
		return false, nil
	case !s.columns[at].identifies():
	case numbered.MatchString(bracketed.ReplaceAllString(text, "")) && (known || listing.IsName(text)):
		return false, nil // "node3" is a host, and "node 3" a mistyped one.
	case !listing.IsName(text), known && strings.HasSuffix(strings.ToLower(text), "s"):
	case !s.detailed, !known && !capital:
		return false, nil
	case !known, !capital && text != listing.ControlPlane && text != listing.Etcd:
		return false, errLoneCell
	}

	// Any machine may be called a server, so that heading alone does not make a control plane.
	if known && !slices.Contains([]string{"server", "servers"}, strings.ToLower(title)) || listing.GroupNamed(title).State != 0 {
		s.section = section{groups: append(groups, stateGroups(title)...)}
		s.listing.Remark(r.origin, "taken for a heading, which gives %s to the rows below that have no role", strings.Join(groups, ", "))
	} else {
		s.section = section{unclear: s.section.unclear || slices.ContainsFunc(s.section.groups, isKnown)}
		s.listing.Remark(r.origin, "passed over this row, as a heading that names no role")
	}
	s.above = nil
	return true, nil
}

// stateGroups returns the group that a heading such as "New nodes" stands for.
func stateGroups(title string) []string {
	if listing.GroupNamed(title).State == pb.NodeState_NODE_STATE_CANDIDATE {
		return []string{"candidates"}
	}
	return nil
}

// apply returns a host's roles with those of its heading, where its own row does not say.
func (s section) apply(host listing.Host, own []string) ([]string, error) {
	if s.unclear && len(own) == 0 {
		return nil, errors.New("the row has no role, and its heading names none although an earlier one does; give each row its role, in a column headed role")
	}
	ownKnown := slices.ContainsFunc(own, isKnown)
	for _, group := range s.groups {
		if state := listing.GroupNamed(group).State; state != 0 && host.State != 0 || state == 0 && ownKnown {
			continue
		}
		own = append(own, group)
	}
	return own, nil
}

var dittos = []string{`"`, `''`, "〃", "”", "ditto", "idem", "same", "same as above", "as above"}

// repeats reports whether several hosts may have one value in a column.
func (c column) repeats() bool {
	return c == roleColumn || c == stateColumn || c == userColumn || c == portColumn
}

func (s *sheet) fillDittos(cells []string) {
	for i, c := range s.columns {
		if s.above != nil && c.repeats() && slices.Contains(dittos, strings.ToLower(cells[i])) {
			cells[i] = s.above[i]
		}
	}
}

// fillMerged looks at the empty cells below filled ones. A spreadsheet saves a merged cell in its first
// row only, so they may mean the same again, or nothing. It is an error where a wrong guess would check less.
func (s *sheet) fillMerged(cells []string, origin string) error {
	if s.above == nil {
		return nil
	}
	hasRole := slices.ContainsFunc(s.section.groups, isKnown)
	for i, c := range s.columns {
		hasRole = hasRole || c == roleColumn && cells[i] != ""
	}
	for i, c := range s.columns {
		above := strings.ToLower(s.above[i])
		if cells[i] != "" || slices.Contains(blanks, above) || !c.repeats() && c != nameColumn {
			continue
		}
		roles := rolesIn(above)
		switch {
		case c == roleColumn && s.givenByHeading(roles):
		case c == roleColumn && !hasRole && len(roles) == 1 && slices.Equal(listing.GroupNamed(roles[0]).Roles, []string{listing.Worker}):
			cells[i] = s.above[i] // A node without a role is a worker too.
			s.remarkOnce(i, origin, "so it is taken to be the same")
		case c == roleColumn && (!hasRole || slices.ContainsFunc(roles, isKnown)), c == stateColumn && states[above] == pb.NodeState_NODE_STATE_JOINED:
			return fmt.Errorf("the cell under %q is empty and the one above is not, as when cells are merged; give each row its own value, or - for none", s.headings[i])
		default:
			s.remarkOnce(i, origin, "and is taken as empty; if the cells were merged, give each row its own value")
		}
	}
	return nil
}

// givenByHeading reports whether the section's heading gives its rows all that some roles would.
func (s *sheet) givenByHeading(roles []string) bool {
	var given []string
	for _, group := range s.section.groups {
		given = append(given, listing.GroupNamed(group).Roles...)
	}
	return given != nil && all(roles, func(role string) bool {
		return all(listing.GroupNamed(role).Roles, func(usual string) bool { return slices.Contains(given, usual) })
	})
}

func (s *sheet) remarkOnce(column int, origin, outcome string) {
	if !s.remarked[column] {
		s.listing.Remark(origin, "the cell under %q is empty below a filled one, %s", strings.ToLower(s.headings[column]), outcome)
	}
	s.remarked[column] = true
}
