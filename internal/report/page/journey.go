package page

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/render"
)

// Journey is the probes on a path that fared alike.
type Journey struct {
	Probes string `json:"probes"` // such as "3 probes of 1500 bytes"
	Lost   bool   `json:"lost"`
	// Lanes is the packets of the exchange, as far as it got. It is empty if the place of a loss is unknown.
	Lanes []Lane `json:"lanes,omitempty"`
	// Steps takes the place of Lanes in the pod network, where a packet may cross any number of devices.
	Steps []Step `json:"steps,omitempty"`
	Story string `json:"story"`
	Facts []Fact `json:"facts,omitempty"`
}

// Fact is something that a host told of a lost packet.
type Fact struct {
	Label string `json:"label"` // such as "n1 routes it"
	Text  string `json:"text"`
}

func newFact(n *evidence.Node, label, text string) Fact {
	return Fact{words.Clean(n.GetName() + label), words.Clean(text)}
}

// Lane is one packet's trip between the hosts.
type Lane struct {
	Packet packet `json:"packet"`
	// LostAt is zero if the packet got through.
	LostAt station `json:"lostAt,omitempty"`
	// Dropper names that station, if it is known not to be a firewall. Reason is the kernel's own.
	Dropper string `json:"dropper,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// The devices on which the packet was seen: slaves, where there is a bond.
	AtSource      string `json:"atSource,omitempty"`
	AtDestination string `json:"atDestination,omitempty"`
}

type packet string

const (
	request  packet = "request"
	answer   packet = "answer"
	followUp packet = "next packet"
)

// station is a column of the drawing of a path.
type station int

const (
	source station = iota + 1
	sourceFirewall
	sourceDevice
	wire
	destinationDevice
	destinationFirewall
	service
)

// loss is the packet that was lost, and where.
type loss struct {
	packet
	station
}

var losses = map[evidence.Location]loss{
	evidence.SourceAddress:     {request, source},
	evidence.SourceRoute:       {request, source},
	evidence.SourceFilter:      {request, sourceFirewall},
	evidence.SourceNeighbor:    {request, sourceDevice},
	evidence.WireOut:           {request, wire},
	evidence.Impostor:          {request, wire},
	evidence.WrongMAC:          {request, destinationDevice},
	evidence.DestinationFilter: {request, destinationFirewall},
	evidence.Backlog:           {request, service},
	evidence.ReplyRoute:        {answer, service},
	evidence.ReplyFilter:       {answer, destinationFirewall},
	evidence.ReplyNeighbor:     {answer, destinationDevice},
	evidence.WireBack:          {answer, wire},
	evidence.ReplyWrongMAC:     {answer, sourceDevice},
	evidence.ReturnFilter:      {answer, sourceFirewall},
	evidence.FollowUpHeld:      {followUp, sourceFirewall},
	evidence.FollowUpLost:      {followUp, wire},
	evidence.FollowUpFiltered:  {followUp, destinationFirewall},
}

// lossOf corrects the place where a probe was last seen by what the kernel says.
func lossOf(p *evidence.Probe) loss {
	switch lost := losses[p.LastSeen]; {
	case p.Drop().GetPastFirewall():
		return loss{request, service}
	case lost.station != wire || !p.LostOnHost():
		return lost
	case lost.packet == answer:
		return loss{answer, destinationDevice}
	default:
		return loss{lost.packet, sourceDevice}
	}
}

// journeysOn puts the losses first. It leaves out frames put straight on a device, which skip most stations.
func journeysOn(ev *evidence.Evidence, path evidence.Path) []Journey {
	probes := each.Where(ev.On(path), func(p *evidence.Probe) bool {
		return p.Ordinary() && p.LastSeen != evidence.Unsent || p.Padded() && !p.Framed() && p.Vanished()
	})
	type fate struct {
		place  evidence.Location
		reason string
	}
	// Large packets are told apart only where small ones are not lost as well.
	ofSmall := each.Set(each.Map(each.Where(probes, (*evidence.Probe).Ordinary), func(p *evidence.Probe) evidence.Location { return p.LastSeen }))
	probes = each.Where(probes, func(p *evidence.Probe) bool { return !p.Padded() || !ofSmall[p.LastSeen] })
	groups := each.GroupBy(probes, func(p *evidence.Probe) fate { return fate{p.LastSeen, p.Drop().GetReason()} })
	slices.SortStableFunc(groups, func(a, b each.Group[fate, *evidence.Probe]) int { return a.Key.place.Compare(b.Key.place) })
	return each.Map(groups, func(group each.Group[fate, *evidence.Probe]) Journey { return newJourney(group.Items) })
}

func newJourney(probes []*evidence.Probe) Journey {
	first := probes[0]
	j := Journey{Probes: words.Count(len(probes), "probe"), Lost: first.Lost(), Lanes: lanesOf(probes)}
	if first.Padded() {
		j.Probes += fmt.Sprintf(" of %d bytes or more", slices.Min(each.Map(probes, (*evidence.Probe).Size)))
	}
	if !j.Lost {
		j.Story = "delivered to " + render.Holder(first.Path) // It names no node, so that many paths share it.
		return j
	}
	j.Story, j.Facts = words.Clean(first.Story()), factsOf(probes)
	return j
}

func lanesOf(probes []*evidence.Probe) (lanes []Lane) {
	first := probes[0]
	loss := lossOf(first)
	if first.Lost() && loss.station == 0 {
		return nil
	}
	packets := []packet{request}
	if !first.Port.IsOneWay() {
		packets = append(packets, answer)
	}
	if loss.packet == followUp {
		packets = append(packets, followUp)
	}
	for _, p := range packets {
		lane := Lane{Packet: p,
			AtSource:      devices(probes, p, first.Source, (*pb.Trace).GetAtSource),
			AtDestination: devices(probes, p, first.Destination, (*pb.Trace).GetAtDestination)}
		if p == loss.packet {
			lane.LostAt, lane.Dropper, lane.Reason = loss.station, render.Dropper(first), words.Clean(first.Drop().GetReason())
			return append(lanes, lane)
		}
		lanes = append(lanes, lane)
	}
	return lanes
}

// devices names those on which one end saw a packet of some probes.
func devices(probes []*evidence.Probe, p packet, end *evidence.Endpoint, witness func(*pb.Trace) *pb.Testimony) string {
	var names []string
	for _, probe := range probes {
		names = append(names, sightingOf(p, witness(probe.Trace)).GetInterfaces()...)
	}
	if slaves := end.Stack.SlavesAmong(names); len(slaves) > 0 {
		names = slaves
	}
	slices.Sort(names)
	return words.Clean(strings.Join(slices.Compact(names), ", "))
}

func sightingOf(p packet, t *pb.Testimony) *pb.Sighting {
	switch p {
	case answer:
		return t.GetAnswer()
	case followUp:
		return t.GetFollowUp()
	default:
		return t.GetRequest()
	}
}
