package plan

import (
	"errors"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// The origins of the rules that no spec holds.
const (
	PortFlagOrigin = "--port"
	DefaultOrigin  = "default"
)

// Rule is a rule, parsed.
type Rule struct {
	*pb.Rule
	Ranges []port.Range
	// Prefixes is what both ends' addresses must be in. Empty is anything.
	Prefixes []netip.Prefix
	// Sources and Destinations are set once it is bound.
	Sources, Destinations *roster.Set
}

func everywhere(origin string, ports []string) *pb.Rule {
	return &pb.Rule{From: []string{roster.All}, To: []string{roster.All}, Ports: ports, Origin: origin}
}

func (s *Scope) parseRules(request *pb.Request) error {
	for _, written := range s.Spec.GetRules() {
		rule, err := s.parseRule(written)
		if err != nil {
			return fmt.Errorf("%s: %w", written.GetOrigin(), err)
		}
		s.rules = append(s.rules, rule)
	}
	if len(request.GetPorts()) > 0 {
		rule, err := s.parseRule(everywhere(PortFlagOrigin, request.GetPorts()))
		if err != nil {
			return err
		}
		s.rules = append(s.rules, rule)
	}
	for _, rule := range s.rules {
		s.Ranges = append(s.Ranges, rule.Ranges...)
	}
	s.Ranges = each.Distinct(s.Ranges, each.Itself)
	return nil
}

func (s *Scope) parseRule(written *pb.Rule) (rule Rule, err error) {
	rule.Rule = written
	if rule.Ranges, err = port.ParseAll(written.GetPorts()); err != nil {
		return rule, err
	}
	unservable := slices.IndexFunc(rule.Ranges, func(r port.Range) bool { return r.First == 0 || r.Len() > RangeSample })
	switch {
	case len(rule.Ranges) == 0 || len(written.GetFrom()) == 0 || len(written.GetTo()) == 0:
		return rule, errors.New("a rule needs from, to and ports")
	case pb.Expectation_name[int32(written.GetExpect())] == "":
		return rule, errors.New("this release does not know what the rule expects; use a newer one")
	case written.GetExpect() == pb.Expectation_EXPECTATION_SERVING && unservable >= 0:
		return rule, fmt.Errorf("no service listens on all of %s; name its ports, or expect open", rule.Ranges[unservable])
	case rule.speechMistake() != nil:
		return rule, rule.speechMistake()
	case written.GetNetwork() == "":
		return rule, nil
	}
	rule.Prefixes = each.Map(networksNamed(s.networks, written.GetNetwork()), func(n Network) netip.Prefix { return n.Prefix })
	if len(rule.Prefixes) == 0 {
		if rule.Prefixes, err = topology.ParseNetworks([]string{written.GetNetwork()}); err != nil {
			return rule, fmt.Errorf("no network is named %q; add it under networks, or give its CIDR", written.GetNetwork())
		}
	}
	return rule, nil
}

func networksNamed(networks []Network, name string) []Network {
	prefix, _ := netip.ParsePrefix(name)
	return each.Where(networks, func(n Network) bool {
		return name != "" && strings.EqualFold(n.GetName(), name) || n.Prefix == prefix.Masked()
	})
}

func (r Rule) covers(addr netip.Addr) bool { return len(r.Prefixes) == 0 || contains(r.Prefixes, addr) }

func (r Rule) has(p port.Port) bool {
	return slices.ContainsFunc(r.Ranges, func(ports port.Range) bool {
		return ports.Contains(p) || evidence.Bars(r.GetExpect()) && ports.Covers(p)
	})
}

// outranks compares two rules that ask for a port. One that names it by its number comes first,
// then the user's own or --port, then the one that asks for more.
func (r Rule) outranks(other Rule, p port.Port) int {
	rank := func(r Rule) []int {
		named, own := 0, 0
		if slices.ContainsFunc(r.Ranges, func(ports port.Range) bool { return ports.Len() == 1 && ports.Contains(p) }) || slices.Contains(r.Ranges, p.Carrier().Range()) {
			named = 1
		}
		if !r.GetFromProfile() {
			own = 1
		}
		return []int{named, own, slices.Index(byStrength, r.GetExpect())}
	}
	return slices.Compare(rank(r), rank(other))
}

var byStrength = []pb.Expectation{
	pb.Expectation_EXPECTATION_EITHER, pb.Expectation_EXPECTATION_UNSPECIFIED, pb.Expectation_EXPECTATION_OPEN,
	pb.Expectation_EXPECTATION_SERVING, pb.Expectation_EXPECTATION_BLOCKED,
}

// Written reports whether the rule is one of the user's own spec.
func (r Rule) Written() bool {
	return !r.GetFromProfile() && r.GetOrigin() != PortFlagOrigin && r.GetOrigin() != DefaultOrigin
}

// anyPair returns a source and a destination that are different nodes.
func anyPair(sources, destinations iter.Seq[*roster.Member]) (source, destination *roster.Member, found bool) {
	tried := 0
	for source := range sources {
		for destination := range destinations {
			if source != destination {
				return source, destination, true
			}
		}
		tried++
		if tried == 2 { // One of any two would have had a destination, if there were one.
			break
		}
	}
	return nil, nil, false
}
