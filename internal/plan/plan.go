// Package plan decides which paths a run checks. It does no I/O: a Scope is bound to the nodes,
// the Policy drafts their addresses, the agents answer the draft's questions about routes, and
// Finish pairs the addresses.
package plan

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/topology"
)

// Draft is a plan that waits for the answers to its questions.
type Draft struct {
	policy     *Policy
	hosts      []*topology.Host
	endpoints  []*endpoint
	byHost     map[*topology.Host][]*endpoint
	exclusions []*pb.Exclusion
}

// Question asks a node for its routes from one address.
type Question struct {
	Node         string
	Source       netip.Addr
	Destinations []netip.Addr
}

// Routes answers a question. It returns nil if the node did not.
type Routes func(node string, source, destination netip.Addr) *pb.Hop

// Questions returns what must be asked to pair addresses that share no subnet.
func (d *Draft) Questions() []Question {
	var questions []Question
	for _, source := range d.endpoints {
		question := Question{Node: source.host.GetName(), Source: source.Addr()}
		for _, peer := range d.hosts {
			_, remote := d.candidates(source, peer)
			for _, destination := range remote {
				question.Destinations = append(question.Destinations, destination.Addr())
			}
		}
		if len(question.Destinations) > 0 {
			questions = append(questions, question)
		}
	}
	return questions
}

// pairable leaves out an address that the source's own host holds, since that would answer.
func pairable(source, destination *endpoint) bool {
	return source.Addr().Is4() == destination.Addr().Is4() && source.host.LinkOf(destination.Addr()) == nil
}

// candidates returns the peer's addresses that source pairs with outright, or else those that it
// pairs with if its interface routes to them.
func (d *Draft) candidates(source *endpoint, peer *topology.Host) (certain, remote []*endpoint) {
	if peer == source.host {
		return nil, nil
	}
	theirs := each.Where(d.byHost[peer], func(e *endpoint) bool { return pairable(source, e) })
	if d.policy.AllAddresses {
		return theirs, nil
	}
	if slices.ContainsFunc(d.byHost[peer], source.onLinkWith) {
		return each.Where(theirs, source.onLinkWith), nil
	}
	// An application reaches a neighbour from its address on that subnet, and never from this one.
	return nil, each.Where(theirs, func(e *endpoint) bool {
		return !slices.ContainsFunc(source.host.Addresses, func(own topology.Address) bool {
			return own.Contains(e.Addr()) && source.host.Reach(own.Link) == topology.Uplink
		}) && !slices.ContainsFunc(d.byHost[source.host], e.onLinkWith)
	})
}

func (d *Draft) pair(routes Routes) {
	hop := func(from, to *endpoint) *pb.Hop { return routes(from.host.GetName(), from.Addr(), to.Addr()) }
	routed := func(from, to *endpoint) bool { return hop(from, to).GetNextHop().GetInterface() == from.Link.GetName() }
	// A default route leads to every address, so to a peer's private network too. If the peer has
	// an address that answers by the way that it is reached, only such addresses count.
	wanted := func(from, to *endpoint) bool {
		return routed(from, to) && (routed(to, from) || !slices.ContainsFunc(d.byHost[to.host], func(other *endpoint) bool {
			return routed(from, other) && routed(other, from)
		}))
	}

	for _, source := range d.endpoints {
		for _, peer := range d.hosts {
			certain, remote := d.candidates(source, peer)
			source.destinations = append(source.destinations, certain...)
			for _, destination := range remote {
				// If the peer routes to us and our way back is a dead end, that is a fault to show.
				way := source.host.Link(hop(source, destination).GetNextHop().GetInterface())
				deadEnd := source.host.Reach(way) != topology.Uplink
				if wanted(source, destination) || deadEnd && wanted(destination, source) {
					source.destinations = append(source.destinations, destination)
				}
			}
		}
	}

	for _, network := range d.policy.Networks {
		d.fillGaps(func(e *endpoint) bool { return network.Prefix.Contains(e.Addr()) })
	}
	// The cluster will use the declared addresses, however well another network works.
	declaring := each.Where(d.endpoints, (*endpoint).declared)
	for _, family := range each.GroupBy(declaring, func(e *endpoint) bool { return e.Addr().Is4() }) {
		declares := each.Index(family.Items, func(e *endpoint) *topology.Host { return e.host })
		d.fillGaps(func(e *endpoint) bool {
			return e.Addr().Is4() == family.Key && (e.declared() || declares[e.host] == nil)
		})
	}
	d.fillGaps(func(*endpoint) bool { return true })
}

// fillGaps pairs every address of two nodes that have no path among the addresses that count.
// The probes then show what is wrong, where an empty cell would hide it.
func (d *Draft) fillGaps(counts func(*endpoint) bool) {
	for _, host := range d.hosts {
		sources := each.Where(d.byHost[host], counts)
		reached := map[*topology.Host]bool{host: true}
		for _, source := range sources {
			for _, destination := range source.destinations {
				reached[destination.host] = reached[destination.host] || counts(destination)
			}
		}
		for _, destination := range d.endpoints {
			if reached[destination.host] || !counts(destination) {
				continue
			}
			for _, source := range sources {
				if pairable(source, destination) {
					source.destinations = append(source.destinations, destination)
				}
			}
		}
	}
}
