package rate

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// A lane has a fixed number of turns, so a run's transfers grow with its hosts and not with their pairs.
const (
	// MostAtOnce is how many transfers may be under way. No node has a part in two.
	MostAtOnce = 4
	// nearPeers is how many peers a lane may try before it counts as out of reach.
	nearPeers = 6
	// smallNetwork is where one transfer a lane is not enough: all could have had a slow end.
	smallNetwork = 8
	// mostSamples is how many transfers a doubtful lane gets, beside those that others ask for.
	mostSamples = 3

	// loadedStreams is how many connections carry data. With one, a single loss would show in the rate.
	loadedStreams = 4
	// hashedStreams is how many are opened where a hash picks the cable, so that some take each.
	hashedStreams = 32
)

// Order is one transfer to make.
type Order struct {
	Route
	// Streams is how many connections to open.
	Streams int
	// Alone says that no other transfer is under way meanwhile.
	Alone bool

	aim *lane
}

// Planner plans the transfers of one run. First each lane is measured with its neighbours in the list
// of hosts. One that lags is then tried with a fast peer, and if it stays low, with the network to itself.
type Planner struct {
	*survey
	router router
	near   map[*side][]Route
	turns  map[*lane]*turns
}

// turns is what a lane has been ordered.
type turns struct {
	peers             []*evidence.Endpoint
	inVain            []*evidence.Endpoint // with which no data took the lane
	retried, repeated int
}

// NewPlanner plans on a case that has all its findings but those on rates.
func NewPlanner(c *check.Case) *Planner {
	return &Planner{survey: newSurvey(c.Evidence), router: newRouter(c), near: map[*side][]Route{}, turns: map[*lane]*turns{}}
}

func (p *Planner) turnsOf(l *lane) *turns {
	if p.turns[l] == nil {
		p.turns[l] = new(turns)
	}
	return p.turns[l]
}

// Progress returns how many directions of addresses have been measured, and how many there are.
func (p *Planner) Progress() (done, total int) {
	for _, s := range p.sides {
		if slices.ContainsFunc(s.lanes, (*lane).measured) {
			done++
		}
	}
	return done, len(p.sides)
}

// Next returns transfers to make at once, or none if nothing is left to ask. Each must be given to Record.
func (p *Planner) Next() []Order {
	p.compare()
	if orders := p.batch(MostAtOnce, p.firstLook, func(*turns) {}); len(orders) > 0 {
		return orders
	}
	if orders := p.batch(MostAtOnce, p.retry, func(t *turns) { t.retried++ }); len(orders) > 0 {
		return orders
	}
	return p.batch(1, p.repeat, func(t *turns) { t.repeated++ })
}

func (p *Planner) batch(most int, next func(*lane) (Route, bool), count func(*turns)) (orders []Order) {
	busy := map[*evidence.Node]bool{}
	for _, l := range p.lanes() {
		if len(orders) == most {
			break
		}
		if busy[l.Node] {
			continue
		}
		route, wanted := next(l)
		if !wanted || busy[route.EndAwayFrom(l.Node).Node] {
			continue
		}
		order := Order{Route: route, Streams: loadedStreams, aim: l}
		if len(cablesInUse(route.Source))+len(cablesInUse(route.Destination)) > 2 {
			order.Streams = hashedStreams
		}
		orders, busy[route.Source.Node], busy[route.Destination.Node] = append(orders, order), true, true
		t := p.turnsOf(l)
		t.peers = append(t.peers, route.EndAwayFrom(l.Node))
		count(t)
	}
	if len(orders) == 1 {
		orders[0].Alone = true
	}
	return orders
}

// met returns how often the lane has had, or was to have, a transfer with a peer.
func (p *Planner) met(l *lane, peer *evidence.Endpoint) int {
	ordered := each.Count(p.turnsOf(l).peers, func(e *evidence.Endpoint) bool { return e == peer })
	return max(ordered, each.Count(l.samples, func(s sample) bool { return s.peer.side.Endpoint == peer }))
}

func (p *Planner) firstLook(l *lane) (Route, bool) {
	wanted := 1
	if len(l.side.network.members) <= smallNetwork && len(l.side.lanes) == 1 {
		wanted = 2
	}
	if len(l.samples) < wanted && !l.side.measuredWhole() {
		for _, route := range p.nearRoutes(l.side) {
			if p.met(l, route.EndAwayFrom(l.Node)) == 0 {
				return route, true
			}
		}
	}
	return Route{}, false
}

// nearRoutes has senders look forward and receivers back, so that one transfer serves both its ends.
func (p *Planner) nearRoutes(s *side) []Route {
	routes, known := p.near[s]
	if known {
		return routes
	}
	members, step, passedOver := s.network.members, 1, 0
	if s.Inbound {
		step = len(members) - 1
	}
	for i := 1; i < len(members) && len(routes) < nearPeers; i++ {
		if route, obstacle := p.router.route(s.towards(members[(s.index+i*step)%len(members)])); obstacle == "" {
			routes = append(routes, route)
		} else {
			passedOver++
		}
	}
	if passedOver > nearPeers && len(routes) > 0 { // Many hosts share a few peers, and must not all begin with the same.
		first := s.index % len(routes)
		routes = slices.Concat(routes[first:], routes[:first])
	}
	p.near[s] = routes
	return routes
}

// retry is for a lane that may only have met slow peers.
func (p *Planner) retry(l *lane) (Route, bool) {
	metFast := slices.ContainsFunc(l.samples, func(s sample) bool { return s.peer.outruns(l) })
	if !l.lags() || metFast || p.turnsOf(l).retried >= mostSamples {
		return Route{}, false
	}
	return p.bestPeer(l, true)
}

func (p *Planner) repeat(l *lane) (Route, bool) {
	if t := p.turnsOf(l); !l.low() || l.slow() || l.slowWith() != nil || t.repeated >= mostSamples+min(len(t.inVain), nearPeers) {
		return Route{}, false
	}
	return p.bestPeer(l, false)
}

// bestPeer prefers one that is proved far faster, and then one that the lane has met least.
func (p *Planner) bestPeer(l *lane, onlyFast bool) (Route, bool) {
	type candidate struct {
		*evidence.Endpoint
		slow, met, distance int
	}
	var candidates []candidate
	inVain, members := p.turnsOf(l).inVain, l.side.network.members
	for _, s := range l.side.network.sides {
		if s.Inbound == l.side.Inbound || s.Node == l.Node || slices.Contains(inVain, s.Endpoint) {
			continue
		}
		c := candidate{Endpoint: s.Endpoint, met: p.met(l, s.Endpoint), distance: (s.index - l.side.index + len(members)) % len(members)}
		if !slices.ContainsFunc(s.lanes, func(other *lane) bool { return other.outruns(l) }) {
			c.slow = 1
		}
		// After many misses, only a peer whose traffic is known to take the lane is worth a turn.
		if (c.slow == 0 || !onlyFast) && (c.met > 0 || len(inVain) < nearPeers) {
			candidates = append(candidates, c)
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(a.slow-b.slow, a.met-b.met, a.distance-b.distance) })
	for _, c := range candidates {
		if route, obstacle := p.router.route(l.side.towards(c.Endpoint)); obstacle == "" {
			return route, true
		}
	}
	return Route{}, false
}

// Choose returns the source ports of the connections to load, given how the sender and the receiver
// see them. All take one cable at each end. It returns none if no connection would show anything new.
// It may be called for several orders at once.
func (p *Planner) Choose(order Order, sent, received []*pb.RateStream) []uint32 {
	type choice struct{ own, far *pb.Link }
	own, far := p.ends(order.Way())
	if order.aim.side.Inbound {
		own, far, sent, received = far, own, received, sent
	}
	atFarEnd := each.Index(received, (*pb.RateStream).GetSourcePort)
	standing := each.Where(sent, func(s *pb.RateStream) bool { return len(atFarEnd[s.GetSourcePort()]) > 0 })
	groups := each.GroupBy(standing, func(s *pb.RateStream) choice {
		return choice{own.cableOf(s), far.cableOf(atFarEnd[s.GetSourcePort()][0])}
	})

	type group = each.Group[choice, *pb.RateStream]
	useful := each.Where(groups, func(g group) bool { return g.Key.own == order.aim.Link })
	if len(useful) == 0 {
		useful = each.Where(groups, func(g group) bool { return own.carriedBy(g.Key.own) == 0 })
	}
	if len(useful) == 0 {
		return nil
	}
	// A lane that is new has the far end's new one, and a doubtful lane has its fastest.
	worth := func(g group) float64 {
		if order.aim.measured() {
			return far.carriedBy(g.Key.far)
		}
		return -far.carriedBy(g.Key.far)
	}
	best := slices.MaxFunc(useful, func(a, b group) int { return cmp.Or(cmp.Compare(worth(a), worth(b)), len(a.Items)-len(b.Items)) })
	return each.Map(each.AtMost(loadedStreams, best.Items), (*pb.RateStream).GetSourcePort)
}

func (s *side) cableOf(stream *pb.RateStream) *pb.Link { return s.carrier(stream.GetInterface()) }

// carriedBy returns zero for a link that has not been measured.
func (s *side) carriedBy(link *pb.Link) float64 {
	for _, l := range s.lanes {
		if l.Link == link && l.measured() {
			return l.carried()
		}
	}
	return 0
}

// Record takes an order's transfer, or nil if Choose picked nothing for it.
func (p *Planner) Record(order Order, t *pb.Transfer) {
	before := len(order.aim.samples)
	if t != nil {
		p.add(evidence.Transfer{Transfer: t, Pair: order.Way()})
	}
	if len(order.aim.samples) == before {
		turns := p.turnsOf(order.aim)
		turns.inVain = append(turns.inVain, order.EndAwayFrom(order.aim.Node))
	}
}
