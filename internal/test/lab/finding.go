package lab

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The directions of a finding.
const (
	Egress  = pb.Direction_DIRECTION_EGRESS
	Ingress = pb.Direction_DIRECTION_INGRESS
	Both    = pb.Direction_DIRECTION_BOTH
)

// Finding describes a finding that a test expects. A field that is left out matches anything.
type Finding struct {
	Code, Node, Interface string
	Direction             pb.Direction
	Peer                  string // one of its peers
	Port                  string // one of its ports, such as "6443/tcp"
	Text                  string // part of its message, evidence or remedy, in any letter case
}

// Matches reports whether found fits the description.
func (f Finding) Matches(found *pb.Finding) bool {
	among := func(want string, got ...string) bool { return want == "" || slices.Contains(got, want) }
	return among(f.Code, found.GetCode()) && among(f.Node, found.GetNode()) && among(f.Interface, found.GetInterface()) &&
		among(f.Peer, found.GetPeers()...) && among(f.Port, found.GetPorts()...) &&
		(f.Direction == pb.Direction_DIRECTION_UNSPECIFIED || f.Direction == found.GetDirection()) &&
		strings.Contains(strings.ToLower(strings.Join(prose(found), "\n")), strings.ToLower(f.Text))
}

func (f Finding) String() string {
	parts := []string{f.Code}
	for _, field := range [][2]string{{"node", f.Node}, {"interface", f.Interface}, {"peer", f.Peer}, {"port", f.Port}, {"text", f.Text}} {
		if field[1] != "" {
			parts = append(parts, fmt.Sprintf("%s=%q", field[0], field[1]))
		}
	}
	if f.Direction != pb.Direction_DIRECTION_UNSPECIFIED {
		parts = append(parts, f.Direction.String())
	}
	return "{" + strings.Join(parts, " ") + "}"
}

func prose(f *pb.Finding) []string {
	return slices.Concat([]string{f.GetMessage()}, f.GetEvidence(), []string{f.GetRemedy()})
}

// matchEach gives each description a finding to itself, or returns nil if that cannot be done.
func matchEach(wanted []Finding, found []*pb.Finding) []*pb.Finding {
	if len(wanted) == 0 {
		return []*pb.Finding{}
	}
	for i, candidate := range found {
		if !wanted[0].Matches(candidate) {
			continue
		}
		if rest := matchEach(wanted[1:], slices.Concat(found[:i], found[i+1:])); rest != nil {
			return append(rest, candidate)
		}
	}
	return nil
}
