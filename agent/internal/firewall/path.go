package firewall

import (
	"encoding/binary"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// state is what rules have done to a packet and its connection so far.
type state struct {
	mark, connectionMark mark
	translated           mark // The NAT bits of the connection's status.
	untracked            bool
	// orphan follows a packet the other way that was not tracked, so that conntrack holds it to be invalid.
	orphan bool
	// A bit for each byte of the network and the transport header that a rule has written to.
	networkRewritten, transportRewritten uint64
}

// mayHave reports whether a NAT bit may be set in the connection's status.
func (s state) mayHave(status uint32) bool {
	return binary.NativeEndian.Uint32(s.translated.high[:])&status != 0
}

func (s *state) rewrite(field rules.Payload) {
	written := (uint64(1)<<field.Length - 1) << field.Offset
	switch field.Header {
	case rules.Network:
		s.networkRewritten |= written
	case rules.Transport:
		s.transportRewritten |= written
	default:
	}
}

// site is a rule, or with a nil rule, a base chain's policy.
type site struct {
	chain *rules.Chain
	rule  *rules.Rule
	via   []*rules.Chain
}

func (s site) is(other site) bool { return s.chain == other.chain && s.rule == other.rule }

// hook returns where the packet was when it came to the site.
func (s site) hook() rules.Hook {
	if len(s.via) > 0 {
		return s.via[0].Base.Hook
	}
	return s.chain.Base.Hook
}

// path is one way that a packet may have gone, and what has to be supposed for it. On the
// path that supposes nothing, no undecided condition holds and no limit is exceeded.
type path struct {
	state
	guessed  bool // An undecided condition held.
	exceeded int  // How many rate limits were exceeded.
	limit    site // The last of them.
}

func (p path) guessing() path {
	p.guessed = true
	return p
}

func (p path) exceeding(limit site) path {
	p.exceeded++
	p.limit = limit
	return p
}

func (p path) supposesNoMoreThan(other path) bool {
	return (!p.guessed || other.guessed) && p.exceeded <= other.exceeded
}

// paths is the ways that lead to one point in the ruleset.
type paths []path

// add merges paths that have come to the same state, keeping the one that supposes least. That is
// how a doubt or a limit with no consequence, as on a rule that only logs, is forgotten.
func (ps *paths) add(more ...path) {
	for _, p := range more {
		if !slices.ContainsFunc(*ps, func(q path) bool { return q.state == p.state && q.supposesNoMoreThan(p) }) {
			*ps = append(slices.DeleteFunc(*ps, func(q path) bool { return q.state == p.state && p.supposesNoMoreThan(q) }), p)
		}
	}
}
