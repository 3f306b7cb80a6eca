package kube

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var (
	tableHeader = regexp.MustCompile(`(?im)^[ \t]*NAME[ \t]+STATUS[ \t]+ROLES[ \t]+AGE\b`)
	tableRow    = regexp.MustCompile(`(?im)^[ \t]*[\w.-]+[ \t]+(Ready|NotReady|Unknown)(,\w+)*[ \t]+\S+[ \t]+\S+[ \t]+v\d`)
	// aroundTable matches what is copied with a table: comments, fences, prompts and kubectl's warnings.
	aroundTable = regexp.MustCompile("(?i)^(#|```|warning:|[EWI]\\d{4} )|\\bget +(no|nodes?)\\b|[$#%>]$")
	// wideColumns are those of `-o wide` up to the first whose cells have spaces.
	wideColumns = strings.Fields("NAME STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP OS-IMAGE")
)

// IsTable reports whether a text is what `kubectl get nodes` prints, with or without its header.
func IsTable(text []byte) bool {
	top := text[:min(len(text), 4<<10)]
	return tableHeader.Match(top) || tableRow.Match(top)
}

// ReadTable returns the nodes of kubectl's table.
func ReadTable(file string, text []byte) (listing.Listing, error) {
	var l listing.Listing
	var windows []listing.Host
	var header []string
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		line = strings.TrimSpace(line)
		origin, cells := fmt.Sprintf("%s:%d", file, number), strings.Fields(line)
		switch {
		case tableHeader.MatchString(line):
			header = strings.Fields(strings.ToUpper(line))
		case tableRow.MatchString(line):
			host, system, err := tableNode(header, cells, origin)
			if err != nil {
				return listing.Listing{}, fmt.Errorf("%s: %w", origin, err)
			}
			if host.WithoutSSH = isTalos(system); isWindows(system) {
				windows = append(windows, host)
			} else {
				l.Hosts = append(l.Hosts, host)
			}
			if len(l.Hosts)+len(windows) > mostRecords {
				return listing.Listing{}, fmt.Errorf("%s: %w", origin, listing.ErrTooManyHosts)
			}
		case line != "" && !aroundTable.MatchString(line):
			return listing.Listing{}, fmt.Errorf("%s: %w", origin, errTableRow)
		}
	}
	for _, host := range windows {
		l.Remark(host.Origin, windowsRemark, host.Name)
	}
	if i := slices.IndexFunc(l.Hosts, func(h listing.Host) bool { return len(h.Addresses) == 0 }); i >= 0 {
		l.Remark(l.Hosts[i].Origin, "a node without an INTERNAL-IP is known by name alone; `kubectl get nodes -o wide` prints that column")
	}
	return l, nil
}

var errTableRow = errors.New("this is no whole row of kubectl's table; if a terminal wrapped or cut it, pipe `kubectl get nodes -o wide` into --inventory -")

// tableNode also returns the first word of the node's operating system.
func tableNode(header, cells []string, origin string) (host listing.Host, system string, err error) {
	if header == nil && len(cells) >= len(wideColumns) {
		header = wideColumns
	}
	cell := func(heading string) string {
		if i := slices.Index(header, heading); 0 <= i && i < len(cells) {
			return cells[i]
		}
		return ""
	}
	host.NodeRecord = &pb.NodeRecord{Name: cells[0], State: pb.NodeState_NODE_STATE_JOINED, Origin: origin}
	for role := range strings.SplitSeq(cells[2], ",") {
		if listing.IsName(role) {
			host.Roles = addRole(host.Roles, role)
		}
	}
	host.Roles = withWorker(host.Roles)
	if status, _, _ := strings.Cut(cells[1], ","); !strings.EqualFold(status, "Ready") {
		host.Trouble = "Node is not ready"
	}
	if slices.Contains(header, "INTERNAL-IP") {
		internal, external := cell("INTERNAL-IP"), cell("EXTERNAL-IP")
		address, ok := listing.ParseAddress(internal)
		if !ok && !strings.HasPrefix(internal, "<") || external == "" && slices.Contains(header, "EXTERNAL-IP") {
			return host, "", errTableRow
		}
		if ok {
			host.Addresses = []string{address.String()}
		}
		if address, ok := listing.ParseAddress(external); ok {
			host.AlsoKnownAs(address.String())
		}
	}
	return host, cell("OS-IMAGE"), nil
}
