package plan

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// Draft is a plan that waits for the answers to its questions.
type Draft struct {
	policy     *Policy
	parties    parties
	nodes      []*node
	endpoints  []*endpoint
	exclusions []*pb.Exclusion
	sample     *sample  // nil for all pairs
	demands    *demands // once it is finished
	asked      []*asked // of each row, likewise
}

// node is a member that was reached.
type node struct {
	*topology.Host
	member    *roster.Member
	index     int
	endpoints []*endpoint
	// peers is the nodes that it is to be paired with. Its own place among them counts for nothing.
	peers []*node

	sent       int      // how many paths the rows have from it
	received   []*asked // what they ask of it
	isReceived map[*asked]bool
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
	var remote []*endpoint
	for _, n := range d.nodes {
		for _, source := range n.endpoints {
			question := Question{Node: n.GetName(), Source: source.held}
			for _, peer := range n.peers {
				if !d.pairsOutright(source, peer) {
					remote = appendRemote(remote[:0], source, peer)
					for _, destination := range remote {
						question.Destinations = append(question.Destinations, destination.Addr())
					}
				}
			}
			if len(question.Destinations) > 0 {
				questions = append(questions, question)
			}
		}
	}
	return questions
}

// pairable leaves out an address that the source's own host holds, since that would answer.
func pairable(source, destination *endpoint) bool {
	return source.Addr().Is4() == destination.Addr().Is4() && source.host != destination.host && source.host.LinkOf(destination.Addr()) == nil
}

// pairsOutright reports whether the routes have no say in which of a peer's addresses source pairs with.
func (d *Draft) pairsOutright(source *endpoint, peer *node) bool {
	return peer == source.host || d.policy.AllAddresses || slices.ContainsFunc(peer.endpoints, source.onLinkWith)
}

// appendRemote appends the peer's addresses that source pairs with if its interface routes to them.
func appendRemote(remote []*endpoint, source *endpoint, peer *node) []*endpoint {
	for _, e := range peer.endpoints {
		// An application reaches a neighbour from its address on that subnet, and never from this one.
		neighbor := slices.ContainsFunc(source.host.endpoints, e.onLinkWith) || slices.ContainsFunc(source.host.Addresses, func(own topology.Address) bool {
			return own.Contains(e.Addr()) && source.host.Reach(own.Link) == topology.Uplink
		})
		if (!neighbor || source.translated()) && pairable(source, e) {
			remote = append(remote, e)
		}
	}
	return remote
}

func (d *Draft) pair(routes Routes) {
	hop := func(from, to *endpoint) *pb.Hop { return routes(from.host.GetName(), from.held, to.Addr()) }
	routed := func(from, to *endpoint) bool { return from.sendsBy(hop(from, to).GetNextHop().GetInterface()) }
	// A default route leads to every address, so to a peer's private network too. If the peer has
	// an address that answers by the way that it is reached, only such addresses count.
	wanted := func(from, to *endpoint) bool {
		return routed(from, to) && (routed(to, from) || !slices.ContainsFunc(to.host.endpoints, func(other *endpoint) bool {
			return routed(from, other) && routed(other, from)
		}))
	}

	// If the peer routes to us and our way back is a dead end, that is a fault to show.
	deadEnd := func(from, to *endpoint) bool {
		return from.host.Reach(from.host.Link(hop(from, to).GetNextHop().GetInterface())) != topology.Uplink
	}

	var remote []*endpoint
	for _, n := range d.nodes {
		for _, source := range n.endpoints {
			source.destinations = make([]*endpoint, 0, len(n.peers))
			for _, peer := range n.peers {
				if d.pairsOutright(source, peer) {
					for _, destination := range peer.endpoints {
						if (d.policy.AllAddresses || source.onLinkWith(destination)) && pairable(source, destination) {
							source.destinations = append(source.destinations, destination)
						}
					}
					continue
				}
				remote = appendRemote(remote[:0], source, peer)
				for _, destination := range remote {
					if wanted(source, destination) || deadEnd(source, destination) && wanted(destination, source) {
						source.destinations = append(source.destinations, destination)
					}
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
		declares := each.Index(family.Items, func(e *endpoint) *node { return e.host })
		d.fillGaps(func(e *endpoint) bool {
			return e.Addr().Is4() == family.Key && (e.declared() || declares[e.host] == nil)
		})
	}
	d.fillGaps(func(*endpoint) bool { return true })
}

// fillGaps pairs every address of two nodes that have no path among the addresses that count.
// The probes then show what is wrong, where an empty cell would hide it.
func (d *Draft) fillGaps(counts func(*endpoint) bool) {
	reachedBy := make([]*node, len(d.nodes))
	for _, n := range d.nodes {
		sources := each.Where(n.endpoints, counts)
		if len(sources) == 0 {
			continue
		}
		reachedBy[n.index] = n
		for _, source := range sources {
			for _, destination := range source.destinations {
				if counts(destination) {
					reachedBy[destination.host.index] = n
				}
			}
		}
		for _, peer := range n.peers {
			if reachedBy[peer.index] == n {
				continue
			}
			for _, destination := range peer.endpoints {
				for _, source := range sources {
					if counts(destination) && pairable(source, destination) {
						source.destinations = append(source.destinations, destination)
					}
				}
			}
		}
	}
}
