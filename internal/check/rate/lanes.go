package rate

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// side is what an address sends, or what it receives.
type side struct {
	check.Side
	network *network
	index   int // in the network's members
	// lanes is those that it should have, and those that its transfers were seen to take.
	lanes   []*lane
	failure string // why its last failed transfer did
}

// lane is one direction of one card or slave, in one network.
type lane struct {
	evidence.Device
	side    *side
	samples []sample
	// best is the sample that shows the most of it.
	best sample
	// expected is what it is held against, in bits a second.
	expected float64
}

// network is the addresses whose links are compared. It has one address of each interface.
type network struct {
	name    string
	members []*evidence.Endpoint
	sides   []*side
	fastest float64 // of its lanes
}

// survey is the lanes of a run, with the transfers so far.
type survey struct {
	networks []*network
	sides    map[check.Side]*side
}

func newSurvey(ev *evidence.Evidence) *survey {
	s := &survey{sides: map[check.Side]*side{}}
	if !ev.Report.GetRequest().GetThroughput() {
		return s
	}
	covered := map[evidence.Device]bool{}
	for _, group := range each.GroupBy(needed(ev), func(e *evidence.Endpoint) string { return e.Network }) {
		// The other family of a dual-stack network has the same interfaces.
		if slices.ContainsFunc(group.Items, func(e *evidence.Endpoint) bool { return !covered[e.Device()] }) {
			s.addNetwork(group.Key, group.Items)
		}
		for _, e := range group.Items {
			covered[e.Device()] = true
		}
	}
	for _, t := range ev.Transfers {
		s.add(t)
	}
	s.compare()
	return s
}

// needed returns the addresses that have a path which must work.
func needed(ev *evidence.Evidence) []*evidence.Endpoint {
	has := make([]bool, len(ev.Endpoints))
	for pair := range ev.Pairs() {
		has[pair.From.Position], has[pair.To.Position] = true, true
	}
	return each.Where(ev.Endpoints, func(e *evidence.Endpoint) bool { return has[e.Position] })
}

func (s *survey) addNetwork(name string, addresses []*evidence.Endpoint) {
	n := &network{name: name}
	for _, device := range each.GroupBy(addresses, (*evidence.Endpoint).Device) {
		n.members = append(n.members, device.Items[0])
	}
	// A transfer shows no more than its slower end, so like is put beside like.
	slices.SortStableFunc(n.members, func(a, b *evidence.Endpoint) int {
		return cmp.Compare(a.Cables()[0].GetSpeedMbps(), b.Cables()[0].GetSpeedMbps())
	})
	for i, e := range n.members {
		for _, inbound := range []bool{false, true} {
			own := &side{Side: check.Side{Endpoint: e, Inbound: inbound}, network: n, index: i}
			for _, cable := range cablesInUse(e) {
				own.laneOn(cable)
			}
			n.sides, s.sides[own.Side] = append(n.sides, own), own
		}
	}
	s.networks = append(s.networks, n)
}

// cablesInUse returns the cards and slaves that an address's traffic may take.
func cablesInUse(e *evidence.Endpoint) (cables []*pb.Link) {
	for _, way := range e.WaysOut() {
		stack := e.Node.Host.Stack(way)
		members := slices.Concat(each.Where(stack.Slaves, stack.Active), stack.Opaque)
		if len(members) == 0 {
			members = []*pb.Link{stack.Bottom()}
		}
		cables = append(cables, members...)
	}
	return cables
}

func (s *side) laneOn(link *pb.Link) *lane {
	i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.Link == link })
	if i < 0 {
		i, s.lanes = len(s.lanes), append(s.lanes, &lane{Device: evidence.Device{Node: s.Node, Link: link}, side: s})
	}
	return s.lanes[i]
}

// carrier returns the link that an agent has named, or else the one that all the address's traffic takes.
func (s *side) carrier(name string) *pb.Link {
	if cables := cablesInUse(s.Endpoint); len(cables) == 1 {
		return cmp.Or(s.Node.Host.Link(name), cables[0])
	}
	return cmp.Or(s.Node.Host.Link(name), s.Stack.Bottom())
}

// measuredWhole reports whether the side's several cables could not be told apart.
func (s *side) measuredWhole() bool {
	return len(cablesInUse(s.Endpoint)) > 1 && slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.Link == s.Stack.Bottom() })
}

// towards returns the way of the side's data with a peer.
func (s *side) towards(peer *evidence.Endpoint) evidence.Pair {
	if s.Inbound {
		return evidence.Pair{From: peer, To: s.Endpoint}
	}
	return evidence.Pair{From: s.Endpoint, To: peer}
}

// ends returns the sending and the receiving side of a way. They are nil if it is in no network.
func (s *survey) ends(way evidence.Pair) (from, to *side) {
	return s.sides[check.Side{Endpoint: way.From}], s.sides[check.Side{Endpoint: way.To, Inbound: true}]
}

func (s *survey) add(t evidence.Transfer) {
	from, to := s.ends(t.Pair)
	switch {
	case from == nil || to == nil:
	case t.GetLoad().GetBitsPerSecond() == 0:
		from.failure = cmp.Or(t.GetFailure(), "the connections opened, and their data stalled")
		to.failure = from.failure
	default:
		out, in := from.laneOn(from.carrier(t.GetAtSource().GetInterface())), to.laneOn(to.carrier(t.GetAtDestination().GetInterface()))
		out.add(sample{t, t.GetAtSource(), in})
		in.add(sample{t, t.GetAtDestination(), out})
	}
}

func (l *lane) add(s sample) {
	if !l.measured() || s.carried() > l.carried() {
		l.best = s
	}
	l.samples = append(l.samples, s)
}

func (l *lane) measured() bool { return len(l.samples) > 0 }

// carried returns the most that the lane is proved to carry.
func (l *lane) carried() float64 { return l.best.carried() }

// verb is what the lane's link does.
func (l *lane) verb() string {
	if l.side.Inbound {
		return "receives"
	}
	return "sends"
}

func (l *lane) String() string {
	if l.side.Inbound {
		return fmt.Sprintf("into %s", l.Device)
	}
	return fmt.Sprintf("out of %s", l.Device)
}

func (n *network) lanes() (all []*lane) {
	for _, s := range n.sides {
		all = append(all, s.lanes...)
	}
	return all
}

func (s *survey) lanes() (all []*lane) {
	for _, n := range s.networks {
		all = append(all, n.lanes()...)
	}
	return all
}
