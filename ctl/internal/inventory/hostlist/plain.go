// Package hostlist reads plain lists of hosts, and tables of them as spreadsheets save them.
//
// A list of logins, such as "192.0.2.1 root PASSWORD", has the shape of /etc/hosts. So on a line that
// begins with an address, a word that may be a user or a password is passed over, and never quoted.
//
// A spreadsheet saves merged cells as empty ones. An empty role below a filled one is therefore an
// error, unless that is "worker", and so is an empty state below "joined". "-" stands for none.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

// ErrNoList is for a text whose first line is already no host, and which may be anything.
var ErrNoList = errors.New("it is no list of hosts")

var (
	errLine = errors.New("a line of a host list must be a name, an address or both; for more columns, use CSV with a header such as name,ip,role")

	userName = regexp.MustCompile(`^\w[\w.-]*$`)
	// controller matches the names of management controllers and of what concerns them.
	controller = regexp.MustCompile(`(?i)(^|[^a-z])(bmc|ipmi|i?drac|ilo|redfish|oob|provisioning)($|[^a-z])`)
)

const mostFields = 64

// ReadPlain reads lines such as "node1", "node1 192.0.2.1", "root@node[1:3]:2222" and those of /etc/hosts.
func ReadPlain(file string, text []byte) (listing.Listing, error) {
	var l listing.Listing
	var controllers, local []listing.Host
	var sifted []string // the origins of the lines that lost words
	lines := linesOf(text)
	sieve := newSieve(lines)
	for i, line := range lines {
		origin := fmt.Sprintf("%s:%d", file, line.number)
		fields, doubtful := sieve.sift(line)
		hosts, err := parseLine(fields, line.delimited, origin)
		if i == 0 && (errors.Is(err, errLine) || errors.Is(err, listing.ErrNotHost)) {
			err = ErrNoList
		}
		if err != nil {
			return listing.Listing{}, fmt.Errorf("%s: %w", origin, err)
		}
		if len(doubtful) > 0 {
			sifted, hosts[0].Unproven = append(sifted, origin), doubtful
		}
		for _, host := range hosts {
			switch {
			case isBoilerplate(host):
				local = append(local, host)
			case controller.MatchString(host.Name):
				controllers = append(controllers, host)
			default:
				l.Hosts = append(l.Hosts, host)
			}
		}
		if len(l.Hosts)+len(controllers)+len(local) > listing.MostHosts {
			return listing.Listing{}, fmt.Errorf("%s: %w", origin, listing.ErrTooManyHosts)
		}
	}
	l.PassOver(local, "a loopback or multicast entry")
	l.PassOver(controllers, "a management controller")
	if len(sifted) > 0 {
		l.Remark(sifted[0], "passed over words that may be a user or a password, on %s; for a host's name or login, write NAME USER@ADDRESS",
			words.Count(len(sifted), "line"))
	}
	return finish(l)
}

// line is one that lists hosts.
type line struct {
	number    int
	fields    []string
	delimited bool // by commas or semicolons
}

func linesOf(text []byte) (lines []line) {
	number := 0
	for content := range strings.Lines(string(text)) {
		number++
		content, _, _ = strings.Cut(strings.TrimSpace(content), "#")
		fields := strings.FieldsFunc(content, func(r rune) bool { return unicode.IsSpace(r) || r == ',' || r == ';' })
		if len(fields) == 0 || content[0] == ';' || lines == nil && isHeading(fields) {
			continue
		}
		for i, field := range fields {
			fields[i] = strings.Trim(field, `"`)
		}
		fields = slices.Clone(each.AtMost(mostFields+1, fields)) // That is enough to refuse the line.
		lines = append(lines, line{number, fields, strings.ContainsAny(content, ",;")})
		if len(lines) > listing.MostHosts { // That is enough to refuse the list.
			break
		}
	}
	return lines
}

// finish checks the hosts of a list against each other.
func finish(l listing.Listing) (listing.Listing, error) {
	if err := listing.CheckDistinct(l.Hosts); err != nil {
		return listing.Listing{}, err
	}
	logins := map[string]listing.Host{}
	for _, host := range l.Hosts {
		name := strings.ToLower(host.Name)
		if other, ok := logins[name]; ok && other.Login.Port != host.Login.Port && len(host.Addresses) == 0 {
			return listing.Listing{}, fmt.Errorf("%s: %s has another SSH port at %s; if these are two machines, put a name before each", host.Origin, host.Name, other.Origin)
		}
		logins[name] = host
	}
	listing.DropSharedHints(l.Hosts)
	return l, nil
}

func isHeading(fields []string) bool {
	return len(fields) > 1 && !slices.ContainsFunc(fields, func(field string) bool { return !columnNamed(field).identifies() })
}

// isBoilerplate reports whether a host is one of those that every /etc/hosts has.
func isBoilerplate(host listing.Host) bool {
	address, _ := listing.ParseAddress(host.Login.Host)
	local := listing.IsLocal(host.Login.Host) && host.Login.Port == 0
	return local || address.IsMulticast() || address == netip.AddrFrom4([4]byte{255, 255, 255, 255}) || strings.HasPrefix(strings.ToLower(host.Name), "ip6-")
}

// entry is the fields of one line, sorted by what they are.
type entry struct {
	names, addresses []string
	login            listing.Login
}

func parseLine(fields []string, delimited bool, origin string) ([]listing.Host, error) {
	if len(fields) > mostFields || fields[0] == "nameserver" { // resolv.conf looks like a list.
		return nil, errLine
	}
	var e entry
	for _, field := range fields {
		hosts, err := e.expand(field)
		switch {
		case err != nil:
			return nil, err
		case len(fields) == 1:
			return e.each(hosts, origin), nil
		case len(hosts) > 1:
			return nil, errLine
		case listing.IsName(hosts[0]):
			e.names = append(e.names, hosts[0])
		default:
			e.addresses = append(e.addresses, hosts[0])
		}
	}

	// Without a header, a second address of one family may be a BMC's, and a second name a password.
	_, addressFirst := listing.ParseAddress(fields[0])
	dualStack := len(e.addresses) == 2 && strings.Contains(e.addresses[0], ":") != strings.Contains(e.addresses[1], ":")
	if len(e.names) == 0 || len(e.addresses) != 1 && !dualStack || len(e.names) > 1 && (delimited || !addressFirst) {
		return nil, errLine
	}
	host := e.host(e.names[0], origin)
	host.Login.Host = e.addresses[0]
	if host.Login.Port == 0 { // An address with a port may be a forwarder's.
		host.Addresses = slices.DeleteFunc(e.addresses, listing.IsLocal)
	}
	for _, known := range append(e.names[1:], host.Login.Host) {
		host.AlsoKnownAs(known)
	}
	return []listing.Host{host}, nil
}

// expand returns the hosts of a field, and notes its user and port.
func (e *entry) expand(field string) ([]string, error) {
	if user, rest, ok := strings.Cut(field, "@"); ok {
		if !userName.MatchString(user) {
			return nil, listing.ErrNotHost
		}
		e.login.User, field = user, rest
	}
	if prefix, err := netip.ParsePrefix(field); err == nil && (prefix != prefix.Masked() || prefix.IsSingleIP()) {
		field = prefix.Addr().String()
	}
	hosts, port, err := listing.Expand(field)
	e.login.Port = cmp.Or(port, e.login.Port)
	return hosts, err
}

func (e *entry) each(names []string, origin string) []listing.Host {
	hosts := make([]listing.Host, len(names))
	for i, name := range names {
		hosts[i] = e.host(name, origin)
	}
	return hosts
}

func (e *entry) host(name, origin string) listing.Host {
	host := listing.Host{NodeRecord: &pb.NodeRecord{Name: name, Origin: origin}, Login: e.login}
	host.Login.Host = name
	host.AlsoKnownAs(name)
	return host
}
