package check

import (
	"slices"
	"sync"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// ManyFlows is how many flows must all be lost to show that a channel is dead even on a lossy
// network. Losing half of its flows, it looks so once in 4,000 times.
const ManyFlows = 12

// Index is the probes that say something about their paths, sorted once for all rules.
type Index struct {
	// Telling leaves out the probes that were not sent, that were disturbed, that left from another
	// address, and that something stopped or favoured for being crafted. Losses is those that were lost.
	Telling, Losses []*evidence.Probe
	// Legs is the trips of those probes.
	Legs             []evidence.Leg
	LegsFrom, LegsTo map[*evidence.Endpoint][]evidence.Leg

	ev         *evidence.Evidence
	distrusted map[evidence.Path]bool
	arrived    map[evidence.Pair]bool
	largest    map[evidence.Pair]int
	// delivered is by the ID of a path's first probe, as nearly all of a run's channels are in it.
	delivered []ways
	lostFlows map[evidence.Channel][]uint16 // their source ports, up to ManyFlows
	alive     func() map[*evidence.Endpoint]bool
}

// ways says whether a path's small requests, and their answers, have got through.
type ways struct{ requests, answers bool }

func (w *ways) of(c evidence.Channel) *bool {
	if c.Reply {
		return &w.answers
	}
	return &w.requests
}

func newIndex(ev *evidence.Evidence) *Index {
	x := &Index{
		ev: ev, distrusted: map[evidence.Path]bool{}, arrived: map[evidence.Pair]bool{}, largest: map[evidence.Pair]int{},
		delivered: make([]ways, len(ev.Probes)), lostFlows: map[evidence.Channel][]uint16{},
	}
	for path, probes := range ev.Traced() {
		if works := ev.Works(path); works && x.refusesCrafted(probes) || !works && favoursCrafted(probes) {
			x.distrusted[path] = true
		}
	}
	x.Telling = each.Where(ev.Probes, x.tells)
	x.Losses = each.Where(x.Telling, (*evidence.Probe).Lost)
	legs := 0
	for _, p := range x.Telling {
		legs += len(p.Legs())
	}
	x.Legs = make([]evidence.Leg, 0, legs)
	for _, p := range x.Telling {
		x.Legs = p.AppendLegs(x.Legs)
		if p.Padded() && p.Carried() {
			x.largest[p.Pair()] = max(x.largest[p.Pair()], p.Size())
		}
	}
	for _, l := range x.Legs {
		x.count(l)
	}
	x.LegsFrom = x.legsBy(func(l evidence.Leg) *evidence.Endpoint { return l.From })
	x.LegsTo = x.legsBy(func(l evidence.Leg) *evidence.Endpoint { return l.To })
	x.alive = sync.OnceValue(x.liveEndpoints)
	return x
}

// legsBy is each.Index with no room to spare.
func (x *Index) legsBy(end func(evidence.Leg) *evidence.Endpoint) map[*evidence.Endpoint][]evidence.Leg {
	counts, index := map[*evidence.Endpoint]int{}, map[*evidence.Endpoint][]evidence.Leg{}
	for _, l := range x.Legs {
		counts[end(l)]++
	}
	for e, count := range counts {
		index[e] = make([]evidence.Leg, 0, count)
	}
	for _, l := range x.Legs {
		index[end(l)] = append(index[end(l)], l)
	}
	return index
}

// PathOf is the key by which probes are grouped by path.
func PathOf(p *evidence.Probe) evidence.Path { return p.Path }

// ProbesOf returns the probe of each leg.
func ProbesOf(legs []evidence.Leg) []*evidence.Probe {
	return each.Map(legs, func(l evidence.Leg) *evidence.Probe { return l.Probe })
}

// PortsOf returns the ports of some probes, each once.
func PortsOf(probes []*evidence.Probe) []port.Port {
	return each.Distinct(probes, func(p *evidence.Probe) port.Port { return p.Port })
}

func (x *Index) tells(p *evidence.Probe) bool {
	if p.LastSeen == evidence.Unsent || p.Disturbed() || p.Trace.GetChosenSource() != "" {
		return false
	}
	if p.Port.IsICMP() && p.Borrowed() && p.LastSeen.Filtered() { // A host may limit echoes that nobody asked it to take.
		return false
	}
	return !p.Crafted() && !p.Padded() || !x.distrusted[p.Path]
}

// refusesCrafted reports whether something on a path that works stops every crafted packet, as a
// firewall that matches on the owner of a socket does. Their loss then says nothing of the path.
// It takes a socket's probe that got through meanwhile: otherwise the path may have gone dark.
func (x *Index) refusesCrafted(probes []*evidence.Probe) bool {
	crafted := each.Where(probes, func(p *evidence.Probe) bool { return p.Ordinary() && p.Crafted() })
	gotThrough := func(p *evidence.Probe) bool { return !p.Lost() || p.LastSeen == evidence.Backlog }
	if len(crafted) == 0 || slices.ContainsFunc(crafted, gotThrough) {
		return false
	}
	sockets := each.Where(probes, func(p *evidence.Probe) bool { return p.Ordinary() && p.BySocket() })
	enough := len(sockets) >= WitnessSockets || !x.ev.ConfirmedBySocket() && len(crafted) >= ManyFlows
	return enough && !slices.ContainsFunc(sockets, (*evidence.Probe).Lost)
}

// WitnessSockets is how many sockets must get through where no crafted packet does, to rule out chance.
const WitnessSockets = 8

// favoursCrafted reports whether every bare SYN gets through on a path where no connection does.
func favoursCrafted(probes []*evidence.Probe) bool {
	crafted := each.Where(probes, func(p *evidence.Probe) bool { return p.Ordinary() && p.Crafted() })
	return len(crafted) > 0 && !slices.ContainsFunc(crafted, (*evidence.Probe).Lost)
}

func (x *Index) count(l evidence.Leg) {
	if !l.Lost && !l.ByStandby() {
		x.arrived[l.Pair] = true
	}
	if !l.AsTraffic() {
		return
	}
	channel := l.Channel()
	if !l.Lost || x.ev.Swept(l.Probe.Path) {
		*x.delivered[x.ev.On(l.Probe.Path)[0].ID].of(channel) = true
	} else if flows := x.lostFlows[channel]; len(flows) < ManyFlows && !slices.Contains(flows, l.Probe.SourcePort) {
		x.lostFlows[channel] = append(flows, l.Probe.SourcePort)
	}
}

// Distrusted reports whether crafted packets fare otherwise on a path than a socket's do.
func (x *Index) Distrusted(path evidence.Path) bool { return x.distrusted[path] }

// Reaches reports whether any packet has got from one endpoint to the other.
func (x *Index) Reaches(way evidence.Pair) bool {
	answered := func(path evidence.Path) bool { return !path.Port.IsOneWay() && x.ev.Swept(path) }
	return x.arrived[way] || slices.ContainsFunc(x.ev.Between(way), x.ev.Swept) || slices.ContainsFunc(x.ev.Between(way.Reverse()), answered)
}

// InTouch reports whether any packet has got between two endpoints, either way.
func (x *Index) InTouch(pair evidence.Pair) bool { return x.Reaches(pair) || x.Reaches(pair.Reverse()) }

// AnyWorks reports whether any needed path of a pair has worked.
func (x *Index) AnyWorks(way evidence.Pair) bool {
	return slices.ContainsFunc(x.ev.Between(way), x.ev.Works)
}

// Largest returns the size of the largest padded packet that a pair has carried, or zero.
func (x *Index) Largest(way evidence.Pair) int { return max(x.largest[way], way.ProvedSize()) }

// Delivers reports whether a channel that was traced has delivered anything.
func (x *Index) Delivers(c evidence.Channel) bool {
	probes := x.ev.On(c.Path())
	return len(probes) > 0 && probes[0].ID >= 0 && *x.delivered[probes[0].ID].of(c)
}

// Carries reports whether a channel is known to work, traced or not.
func (x *Index) Carries(c evidence.Channel) bool {
	return x.Delivers(c) || x.ev.Needed(c.Path()) && x.ev.Swept(c.Path())
}

// Dead reports whether nothing got through on a channel, in at least so many flows.
func (x *Index) Dead(c evidence.Channel, flows int) bool {
	return !x.Delivers(c) && len(x.lostFlows[c]) >= flows
}

// Alive reports whether an address has exchanged a packet with anything.
func (x *Index) Alive(e *evidence.Endpoint) bool { return x.alive()[e] }

func (x *Index) liveEndpoints() map[*evidence.Endpoint]bool {
	alive := map[*evidence.Endpoint]bool{}
	for path := range x.ev.Paths() {
		if x.ev.Works(path) {
			alive[path.Source], alive[path.Destination] = true, true
		}
	}
	for _, e := range x.ev.Endpoints {
		for _, asked := range e.Node.GetSolicitations() {
			if asked.GetSource() == e.Held().String() && asked.GetMac() != "" {
				alive[e] = true
			}
		}
	}
	return alive
}
