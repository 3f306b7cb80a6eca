package causes

import (
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// expectation is a fault's code and place. A field that is left out matches anything.
type expectation struct {
	codes      []string // one of these; several only where the codes' meanings overlap
	nodes      []string // one of these
	interfaces []string // one of these
	direction  pb.Direction
	pair       bool     // the peers are the other ones of named, and no more
	named      []string // each as the node, as a peer or in the words
	port       string
	text       string
	mayWarn    bool
}

func at(n *node, codes ...string) expectation { return expectation{codes: codes, nodes: names(n)} }

func atInterface(n *node, codes ...string) expectation {
	return expectation{codes: codes, nodes: names(n), interfaces: n.devices()}
}

// atSender expects the loss of one pair's packets along a path.
func atSender(p path, code string) expectation {
	return expectation{codes: []string{code}, nodes: names(p.from), named: names(p.from, p.to), pair: true}
}

func (e expectation) going(direction pb.Direction) expectation {
	e.direction = direction
	return e
}

func (e expectation) on(p port) expectation {
	e.port = p.String()
	return e
}

func (e expectation) saying(text string) expectation {
	e.text = text
	return e
}

func (e expectation) matches(f *pb.Finding) bool {
	among := func(allowed []string, got string) bool { return len(allowed) == 0 || slices.Contains(allowed, got) }
	hosts := slices.Concat([]string{f.GetNode()}, f.GetPeers())
	words := strings.Join(slices.Concat(hosts, []string{f.GetMessage(), f.GetRemedy()}, f.GetEvidence()), "\n")
	return (isError(f) || e.mayWarn) &&
		among(e.codes, f.GetCode()) && among(e.nodes, f.GetNode()) && among(e.interfaces, f.GetInterface()) &&
		(e.direction == pb.Direction_DIRECTION_UNSPECIFIED || e.direction == f.GetDirection()) &&
		(e.port == "" || slices.Contains(f.GetPorts(), e.port)) &&
		(!e.pair || slices.Equal(slices.Sorted(slices.Values(hosts)), slices.Sorted(slices.Values(e.named)))) &&
		!slices.ContainsFunc(e.named, func(name string) bool { return !strings.Contains(words, name) }) &&
		strings.Contains(words, e.text)
}

func (e expectation) String() string {
	parts := []string{strings.Join(e.codes, "|")}
	for _, field := range [][2]string{
		{"node", strings.Join(e.nodes, "|")},
		{"interface", strings.Join(slices.Compact(slices.Clone(e.interfaces)), "|")},
		{"naming", strings.Join(e.named, ",")},
		{"port", e.port},
		{"text", e.text},
	} {
		if field[1] != "" {
			parts = append(parts, field[0]+"="+field[1])
		}
	}
	if e.direction != pb.Direction_DIRECTION_UNSPECIFIED {
		parts = append(parts, e.direction.String())
	}
	return strings.Join(parts, " ")
}

func isError(f *pb.Finding) bool { return f.GetSeverity() == pb.Severity_SEVERITY_ERROR }
