package pace

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/onlink"
)

const (
	// DefaultARPRate is in frames a second on a switch port. Dynamic ARP Inspection shuts one at 15.
	DefaultARPRate = 10
	// LeastARPRate leaves room for one question.
	LeastARPRate = gossipFrames + onlink.QuestionFrames
	// gossipFrames is what is left each second for gossip and for gateways.
	gossipFrames = 4
)

// ARPShare returns how many frames a second a run's own packets may cause on a port.
func ARPShare(rate uint32) int { return int(cmp.Or(rate, DefaultARPRate)) - gossipFrames }

// cost is what a packet to a neighbour makes the kernel do. Each question costs the asker's port a
// frame, and the neighbour's its answer.
type cost int

const (
	free       cost = iota
	stale           // It asks once, later.
	missing         // It asks at once.
	unanswered      // It asks once a second, three times.
)

// Neighbors keeps the ARP and neighbour discovery that a run causes within a rate on every switch
// port. It is not safe for concurrent use.
type Neighbors struct {
	ev    *evidence.Evidence
	share int
	peers [][]*evidence.Endpoint // for each endpoint, those that may be on its link
	costs map[*evidence.Node]map[evidence.Pair]cost

	booked map[*pb.Link][]*booking // by the device that is cabled to the port, or the bond of several
	asked  map[evidence.Pair]*booking
}

// NewNeighbors takes every neighbour for free, until Learn is told otherwise.
func NewNeighbors(ev *evidence.Evidence, rate uint32) *Neighbors {
	n := &Neighbors{
		ev: ev, share: ARPShare(rate), peers: make([][]*evidence.Endpoint, len(ev.Endpoints)),
		costs: map[*evidence.Node]map[evidence.Pair]cost{}, booked: map[*pb.Link][]*booking{}, asked: map[evidence.Pair]*booking{},
	}
	n.Add(ev.Report.GetRows())
	return n
}

// Add takes in the pairs of more rows. The nodes must then be given their Lists again.
func (n *Neighbors) Add(rows []*pb.Row) {
	direct := make([][]netip.Prefix, len(n.peers))
	for i, e := range n.ev.Endpoints {
		direct[i] = e.Node.Host.DirectlyOn(e.Link)
	}
	add := func(own, peer *evidence.Endpoint) {
		if own.OnLinkWith(peer) || slices.ContainsFunc(direct[own.Position], func(p netip.Prefix) bool { return p.Contains(peer.Addr()) }) {
			n.peers[own.Position] = append(n.peers[own.Position], peer)
		}
	}
	for _, row := range rows {
		source := n.ev.Endpoints[row.GetSource()]
		for position := range spans.Set(row.GetDestinations()).All() {
			add(source, n.ev.Endpoints[position])
			add(n.ev.Endpoints[position], source)
		}
	}
	for i, peers := range n.peers {
		slices.SortFunc(peers, func(a, b *evidence.Endpoint) int { return cmp.Compare(a.Position, b.Position) })
		n.peers[i] = slices.Clone(slices.Compact(peers))
	}
}

// Lists returns the function that gives each node's neighbours, for its prepare order. That may be
// called for several nodes at once.
func (n *Neighbors) Lists() func(*evidence.Node) []*pb.NeighborList {
	addresses, macs := make([][]byte, len(n.peers)), make([][]byte, len(n.peers))
	for i, e := range n.ev.Endpoints {
		addresses[i] = e.Addr().AsSlice()
		for _, link := range append([]*pb.Link{e.Link}, e.Stack.Slaves...) { // balance-alb answers with any slave's.
			mac, _ := net.ParseMAC(link.GetMac())
			macs[i] = append(macs[i], mac...)
		}
	}
	return func(node *evidence.Node) (lists []*pb.NeighborList) {
		for _, own := range node.Endpoints {
			list := &pb.NeighborList{Source: own.Held().String()}
			for _, peer := range n.peers[own.Position] {
				list.Addresses, list.Macs = append(list.Addresses, addresses[peer.Position]), append(list.Macs, macs[peer.Position])
			}
			lists = append(lists, list)
		}
		return lists
	}
}

// Learn takes in what a node's neighbours cost now.
func (n *Neighbors) Learn(node *evidence.Node, reported *pb.NeighborCosts) {
	costs := map[evidence.Pair]cost{}
	for kind, positions := range map[cost][]uint32{stale: reported.GetStale(), missing: reported.GetMissing(), unanswered: reported.GetUnanswered()} {
		for _, position := range positions {
			if way, listed := n.wayAt(node, int(position)); listed {
				costs[way] = kind
			}
		}
	}
	if n.costs[node] = costs; len(costs) == 0 {
		delete(n.costs, node)
	}
}

func (n *Neighbors) wayAt(node *evidence.Node, position int) (way evidence.Pair, listed bool) {
	for _, own := range node.Endpoints {
		peers := n.peers[own.Position]
		if position < len(peers) {
			return evidence.Pair{From: own, To: peers[position]}, true
		}
		position -= len(peers)
	}
	return way, false
}

func (n *Neighbors) costOf(way evidence.Pair) cost { return n.costs[way.From.Node][way] }

// Warm reports whether no neighbour of any node costs anything.
func (n *Neighbors) Warm() bool { return len(n.costs) == 0 }

// Unanswered reports whether either end of a pair has asked for the other in vain.
func (n *Neighbors) Unanswered(pair evidence.Pair) bool {
	return n.costOf(pair) == unanswered || n.costOf(pair.Reverse()) == unanswered
}

// Busiest returns the node whose port needs longest to meet all its neighbours, and how long at least.
func (n *Neighbors) Busiest() (node *evidence.Node, needs time.Duration) {
	frames := map[*pb.Link]int{}
	for _, own := range n.ev.Endpoints {
		port := portOf(own)
		for _, peer := range n.peers[own.Position] {
			if way := (evidence.Pair{From: own, To: peer}); n.costOf(way) != free || n.costOf(way.Reverse()) != free {
				frames[port]++
			}
		}
		if wait := ARPWait(frames[port], n.share); wait > needs {
			node, needs = own.Node, wait
		}
	}
	return node, needs
}

// ARPWait returns how long the last of some frames must wait, if share may go each second.
func ARPWait(frames, share int) time.Duration { return time.Duration((frames-1)/share) * ARPWindow }

// DefenceFrames returns how often each address can be defended without a wait.
func (n *Neighbors) DefenceFrames() int {
	addresses, most := map[*pb.Link]int{}, 1
	for _, e := range n.ev.Endpoints {
		addresses[portOf(e)]++
		most = max(most, addresses[portOf(e)])
	}
	return min(max(n.share/most, 1), onlink.QuestionFrames)
}

// portOf takes a bond for one port, since it may send all its ARP by one slave.
func portOf(e *evidence.Endpoint) *pb.Link { return e.Stack.Bottom() }
