package cabling

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// stray is an address whose cable leads elsewhere than its subnet's do.
type stray struct {
	*evidence.Endpoint
	// peers is the rest of the subnet, on its largest segment.
	peers []*evidence.Endpoint
	// outnumbered says that those are more than are on the stray's own.
	outnumbered bool
	// rightPlug is the host's plug that does lead to the peers, and beside is the peers' other plugs that
	// the stray's leads to. It has one or both.
	rightPlug evidence.Device
	beside    []evidence.Device
}

func misplacedInterfaces(c *check.Case) (found []*finding.Finding) {
	s := newSegments(c.Evidence)
	var strays []stray
	for _, subnet := range s.subnets(c.Evidence) {
		home := subnet.groups[0]
		for _, group := range subnet.groups[1:] {
			for _, e := range group.Items {
				candidate := stray{Endpoint: e, peers: home.Items, outnumbered: len(group.Items) < len(home.Items)}
				if !hasTwin(candidate) && s.place(&candidate) && !hearsPeers(c, candidate) {
					strays = append(strays, candidate)
				}
			}
		}
	}

	// Without a majority either side could be the wrong one, and all of that is one finding.
	culprit := func(s stray) *evidence.Node {
		if s.outnumbered {
			return s.Node
		}
		return nil
	}
	for _, group := range each.GroupBy(strays, culprit) {
		f := describeTie(c, group.Items)
		if group.Key != nil {
			f = describeStrays(c, group.Items)
		}
		f.Affects = across(group.Items)
		f.Masks = f.Affects
		f.Claims = c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return f.Affects(p.Path) })
		found = append(found, f)
	}
	return found
}

// hasTwin reports whether the host is on the subnet's largest segment too, as where two fabrics share a subnet by design.
func hasTwin(s stray) bool {
	return slices.ContainsFunc(s.peers, func(peer *evidence.Endpoint) bool { return peer.Node == s.Node })
}

// place reports whether a cable is shown to lead to another segment. Silence alone shows nothing:
// the link may be dead, the switches cut apart, or the fabric may carry no broadcasts.
func (s segments) place(e *stray) bool {
	own, home := s.of(e.Endpoint), s.of(e.peers[0])
	for _, peer := range e.peers {
		if plug, has := s.otherPlugOn(peer, own); has && peer.Node != e.Node {
			e.beside = append(e.beside, plug)
		}
	}
	rightPlug, hasRightPlug := s.otherPlugOn(e.Endpoint, home)
	e.rightPlug = rightPlug
	return len(e.beside) > 0 || hasRightPlug && s.reachesAnotherHost(e.Endpoint)
}

func (s segments) reachesAnotherHost(e *evidence.Endpoint) bool {
	for node, plugs := range s.plugs {
		if node != e.Node && slices.ContainsFunc(plugs, func(plug evidence.Device) bool { return s.sets.Root(plug) == s.of(e) }) {
			return true
		}
	}
	return false
}

// hearsPeers reports whether probes have gone from a peer's own interface to the stray's, as they do
// where a proxy joins the two segments.
func hearsPeers(c *check.Case, s stray) bool {
	return slices.ContainsFunc(c.LegsTo[s.Endpoint], func(l evidence.Leg) bool {
		left, arrived := l.Probe.Trace.GetAtSource().GetRequest(), l.Probe.Trace.GetAtDestination().GetRequest()
		return !l.Reply && slices.Contains(s.peers, l.From) &&
			slices.Contains(left.GetInterfaces(), l.From.Link.GetName()) && slices.Contains(arrived.GetInterfaces(), s.Link.GetName())
	})
}

// across returns the paths that begin or end on the strays' cables.
func across(strays []stray) finding.PathSet {
	wrong := each.Set(each.Map(strays, func(s stray) evidence.Device { return plugOf(s.Endpoint) }))
	return func(path evidence.Path) bool { return wrong[plugOf(path.Source)] || wrong[plugOf(path.Destination)] }
}
