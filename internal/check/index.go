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
	channels   map[evidence.Channel]traffic
	alive      func() map[*evidence.Endpoint]bool
}

// traffic is how a channel's small packets fared.
type traffic struct {
	delivered bool
	lostFlows []uint16 // their source ports, up to ManyFlows
}

func newIndex(ev *evidence.Evidence) *Index {
	x := &Index{
		ev: ev, distrusted: map[evidence.Path]bool{}, arrived: map[evidence.Pair]bool{},
		largest: map[evidence.Pair]int{}, channels: map[evidence.Channel]traffic{},
	}
	for _, path := range each.GroupBy(ev.Probes, PathOf) {
		if works := ev.Works(path.Key); works && x.refusesCrafted(path.Items) || !works && favoursCrafted(path.Items) {
			x.distrusted[path.Key] = true
		}
	}
	x.Telling = each.Where(ev.Probes, x.tells)
	x.Losses = each.Where(x.Telling, (*evidence.Probe).Lost)
	for _, p := range x.Telling {
		x.Legs = append(x.Legs, p.Legs()...)
		if p.Padded() && p.Carried() {
			x.largest[p.Pair()] = max(x.largest[p.Pair()], p.Size())
		}
	}
	for _, l := range x.Legs {
		x.count(l)
	}
	x.LegsFrom = each.Index(x.Legs, func(l evidence.Leg) *evidence.Endpoint { return l.From })
	x.LegsTo = each.Index(x.Legs, func(l evidence.Leg) *evidence.Endpoint { return l.To })
	x.alive = sync.OnceValue(x.liveEndpoints)
	return x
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
	t, known := x.channels[l.Channel()]
	if !known {
		t.delivered = x.ev.Swept(l.Channel().Path())
	}
	if !l.Lost {
		t.delivered = true
	} else if len(t.lostFlows) < ManyFlows && !slices.Contains(t.lostFlows, l.Probe.SourcePort) {
		t.lostFlows = append(t.lostFlows, l.Probe.SourcePort)
	}
	x.channels[l.Channel()] = t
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
func (x *Index) Delivers(c evidence.Channel) bool { return x.channels[c].delivered }

// Carries reports whether a channel is known to work, traced or not.
func (x *Index) Carries(c evidence.Channel) bool {
	return x.Delivers(c) || x.ev.Needed(c.Path()) && x.ev.Swept(c.Path())
}

// Dead reports whether nothing got through on a channel, in at least so many flows.
func (x *Index) Dead(c evidence.Channel, flows int) bool {
	return !x.Delivers(c) && len(x.channels[c].lostFlows) >= flows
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
