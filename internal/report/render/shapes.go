package render

import (
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// What stands in a shape for the finding's node, and for its peers. No finding's text has a control character.
const (
	ownMark   = "\x00"
	peersMark = "\x01"
)

var (
	nameOrAddress = regexp.MustCompile(`[\pL\pN]+(?:(?:[-._]|::?)[\pL\pN]+)*`)
	listOfPeers   = regexp.MustCompile(`\x01(?:(?:, | and )\x01)*(?: and \d+ more)?`)
	// tallies differ from node to node under one cause.
	tallies = regexp.MustCompile(`\b\d+ of \d+\b|\b\d+ (?:probe|packet|request|peer)s?\b|\b(?:handle|packets|bytes) \d+\b`)
)

// shapes takes out of a finding's text what only says which node it is about, so that texts can be compared.
type shapes struct {
	logins    map[string]string   // by node
	addresses map[string][]string // by node
}

func newShapes(report *pb.Report) *shapes {
	s := &shapes{logins: map[string]string{}, addresses: map[string][]string{}}
	for _, e := range report.GetEndpoints() {
		address, _, _ := strings.Cut(e.GetPrefix(), "/")
		s.addresses[e.GetNode()] = append(s.addresses[e.GetNode()], address)
	}
	for _, n := range report.GetNodes() {
		if target := n.GetLogin().GetTarget(); target != "" {
			s.logins[n.GetName()] = target
			host := target[strings.LastIndex(target, "@")+1:]
			if strings.Count(host, ":") == 1 || strings.Contains(host, "]:") {
				host = host[:strings.LastIndex(host, ":")]
			}
			s.addresses[n.GetName()] = append(s.addresses[n.GetName()], strings.Trim(host, "[]"))
		}
	}
	return s
}

// of returns a text without the name, the addresses and the login of the finding's node.
func (s *shapes) of(f *pb.Finding, text string) string {
	if login := s.logins[f.GetNode()]; strings.ContainsAny(login, "@:") { // Any other is a name or an address.
		text = strings.ReplaceAll(text, login, ownMark)
	}
	return nameOrAddress.ReplaceAllStringFunc(text, func(word string) string {
		if word == f.GetNode() || slices.Contains(s.addresses[f.GetNode()], word) {
			return ownMark
		}
		return word
	})
}

// ofEvidence takes out the tallies too.
func (s *shapes) ofEvidence(f *pb.Finding, line string) string {
	return tallies.ReplaceAllString(s.of(f, line), "")
}

// withoutPeers returns a shape with one mark for each list of the finding's peers.
func withoutPeers(f *pb.Finding, shape string) string {
	peers := each.Set(f.GetPeers())
	return listOfPeers.ReplaceAllString(nameOrAddress.ReplaceAllStringFunc(shape, func(word string) string {
		if peers[word] {
			return peersMark
		}
		return word
	}), peersMark)
}
