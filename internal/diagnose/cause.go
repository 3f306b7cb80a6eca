package diagnose

import (
	"maps"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// cause is a finding with those that join it, on its way into the report.
type cause struct {
	*finding.Finding
	parts []*finding.Finding // itself first

	// What decide makes of it.
	isError bool
	waived  string
	lapsed  string // the waiver that would excuse it, had it not expired
	remark  string // why it is only a warning in this run
	paths   uint32
	peers   map[string]bool
	ports   map[port.Port]bool
}

func causesOf(c *check.Case) []*cause {
	var causes []*cause
	byFinding := map[*finding.Finding]*cause{}
	for _, f := range c.Entries() {
		owner := byFinding[f.Joins]
		if owner == nil {
			owner = &cause{Finding: f, peers: map[string]bool{}, ports: map[port.Port]bool{}}
			causes, byFinding[f] = append(causes, owner), owner
		}
		owner.parts = append(owner.parts, f)
		maps.Copy(owner.peers, each.Set(f.Where.Peers))
		maps.Copy(owner.ports, each.Set(f.Where.Ports))
		for _, p := range f.Claims {
			if c.Claimant(p) == owner.Finding {
				owner.concerns(p.Path)
			}
		}
	}
	return causes
}

func (c *cause) concerns(path evidence.Path) {
	c.peers[path.Source.Node.GetName()], c.peers[path.Destination.Node.GetName()], c.ports[path.Port] = true, true, true
}

// reach is a cause with one of its sets of paths.
type reach struct {
	*cause
	paths finding.PathSet
}

// reaches is the causes that have one kind of set, in the order of precedence.
type reaches []reach

func reachesOf(causes []*cause, set func(*finding.Finding) finding.PathSet) (all reaches) {
	for _, c := range causes {
		for _, part := range c.parts {
			if set(part) != nil {
				all = append(all, reach{c, set(part)})
			}
		}
	}
	return all
}

// first returns the first cause that has a path, or nil.
func (all reaches) first(path evidence.Path) *cause {
	for _, r := range all {
		if r.paths(path) {
			return r.cause
		}
	}
	return nil
}

// proto makes the text safe too: a saved report may hold anything.
func (c *cause) proto(label func(port.Port) string) *pb.Finding {
	var lines []string
	for _, part := range c.parts {
		lines = append(lines, part.Evidence...)
	}
	lines = each.Where(append(lines, c.remark, c.lapsed), func(line string) bool { return line != "" })
	peers := slices.SortedFunc(maps.Keys(c.peers), words.CompareNames)
	message := &pb.Finding{
		Code: string(c.Code), Severity: pb.Severity_SEVERITY_WARNING, Waived: words.Clean(c.waived), Paths: c.paths,
		Node: c.Where.Node, Interface: c.Where.Interface, Direction: c.Where.Direction,
		Peers:   each.Where(peers, func(peer string) bool { return peer != c.Where.Node }),
		Ports:   each.Map(slices.SortedFunc(maps.Keys(c.ports), port.Compare), label),
		Message: words.Clean(c.Message), Evidence: each.Map(lines, words.Clean), Remedy: words.Clean(c.Remedy),
		Commands: commandProtos(c.Commands), Ticket: c.ticket(), Suspects: c.suspects(),
	}
	if c.isError {
		message.Severity = pb.Severity_SEVERITY_ERROR
	}
	return message
}

func (c *cause) ticket() *pb.Ticket {
	for _, part := range c.parts {
		if part.Ticket.Text != "" {
			return &pb.Ticket{Text: words.Clean(part.Ticket.Text), Commands: commandProtos(part.Ticket.Commands)}
		}
	}
	return nil
}

func commandProtos(commands []finding.Command) []*pb.Command {
	return each.Map(commands, func(command finding.Command) *pb.Command {
		return &pb.Command{Node: command.Node, Command: command.Line}
	})
}
