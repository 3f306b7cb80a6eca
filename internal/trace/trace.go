// Package trace decides which witnessed probes to send, round by round, and joins what the two ends
// saw of them. It does no I/O.
//
// The first round repeats what failed in the sweep, and tries more flows and full-size packets.
// Each later round asks only what the earlier ones left open, so a sound network needs one round,
// or two if it has bonds.
package trace

import (
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	mostRounds = 10
	// mostPerNode bounds what a node sends in a round, and what it is sent.
	mostPerNode = 4096
	leastGap    = 20 * time.Millisecond
)

// Order is one probe to send.
type Order struct {
	evidence.Flow // A zero source port asks for a fresh one.
	Purpose       pb.Purpose
	Method        pb.Method
	Size          int
	Frame         *pb.Frame
	FollowUp      bool
	AimedAt       string
	Delay         time.Duration
}

// Round is probes that are sent together, while every node witnesses.
type Round struct {
	Number          int
	Orders          []Order
	Defend, Beacons []*evidence.Endpoint
	DefendFrames    int
	Solicit         []evidence.Pair
	Patience, Gap   time.Duration
}

// Planner plans the rounds of one run.
type Planner struct {
	ev         *evidence.Evidence
	syns       *ration.Ledger
	now        time.Time
	patience   time.Duration
	effort     int // how many times the usual number of flows to send
	roundTrip  time.Duration
	peers      map[side][]*evidence.Endpoint
	sweptFlows map[side]int
	tunnels    map[pb.Protocol]bool
	seenTags   map[*evidence.Endpoint][]*pb.Vlan

	round          Round
	sent, received map[*evidence.Node]int
	done           map[step]bool
	repeated       map[evidence.Path]bool
	showsSteps     bool // The orders being added are for that.

	widePaths, wideEndpoints allowance
}

// side is an endpoint's traffic in one direction.
type side struct {
	*evidence.Endpoint
	inbound bool
}

func sidesOf(path evidence.Path) [2]side {
	return [2]side{{path.Source, false}, {path.Destination, true}}
}

// step is something to do once for a path or a side.
type step struct {
	name string
	path evidence.Path
	side side
	size int
}

// first reports whether a step has not been taken yet, and notes that it now has.
func (p *Planner) first(s step) bool {
	taken := p.done[s]
	p.done[s] = true
	return !taken
}

// NewPlanner plans from the sweep's evidence.
// The caller adds each round's traces to ev before it asks for the next.
func NewPlanner(ev *evidence.Evidence, syns *ration.Ledger, patience time.Duration) *Planner {
	p := &Planner{
		ev: ev, syns: syns, patience: patience, effort: 1, widePaths: mostWidenedPaths, wideEndpoints: mostWidenedEndpoints, repeated: map[evidence.Path]bool{},
		peers: map[side][]*evidence.Endpoint{}, sweptFlows: map[side]int{}, done: map[step]bool{},
		seenTags: map[*evidence.Endpoint][]*pb.Vlan{}, tunnels: map[pb.Protocol]bool{},
	}
	if ev.Report.GetRequest().GetThorough() {
		p.effort = ThoroughEffort
	}
	for pair, ports := range ev.Pairs() {
		out, in := side{pair.From, false}, side{pair.To, true}
		p.peers[out], p.peers[in] = append(p.peers[out], pair.To), append(p.peers[in], pair.From)
		flows := 0
		for _, swept := range ports {
			if swept.IsTunnel() {
				p.tunnels[swept.Protocol] = true
			}
			if swept.Number != 0 {
				flows++
			}
		}
		p.sweptFlows[out] += flows
		p.sweptFlows[in] += flows
	}
	for _, roundTrip := range ev.RoundTrips() {
		p.roundTrip = max(p.roundTrip, roundTrip)
	}
	return p
}

// Next returns the next round, or false if nothing is left to ask.
func (p *Planner) Next(now time.Time) (Round, bool) {
	p.now = now
	p.round = Round{
		Number:   p.round.Number + 1,
		Patience: max(p.patience/4, min(4*p.roundTrip, 2*p.patience)),
		Gap:      min(max(leastGap, 2*p.roundTrip), p.patience),
	}
	p.sent, p.received = map[*evidence.Node]int{}, map[*evidence.Node]int{}
	switch {
	case p.round.Number > mostRounds:
		return Round{}, false
	case p.round.Number == 1:
		p.repeatDoubts()
		p.solicitNextHops()
		p.survey()
		p.repeatBarred()
	case p.round.Number == mostRounds:
		p.pace()
	default:
		p.repeatDoubts()
		p.retrySockets()
		p.bypassNeighbors()
		p.exerciseSlaves()
		p.climbLadders()
		p.examineLoss()
		if len(p.round.Orders) == 0 {
			p.pace()
		}
	}
	return p.round, len(p.round.Orders)+len(p.round.Defend) > 0
}

func (p *Planner) add(order Order) {
	from, to := order.Source.Node, order.Destination.Node
	if from.GetInterruption() != "" || to.GetInterruption() != "" || p.sent[from] >= mostPerNode || p.received[to] >= mostPerNode {
		return
	}
	if order.Counted() && !p.spendSYN(order) {
		return
	}
	doubt, _ := p.ev.Doubt(order.Path)
	order.FollowUp = doubt.HalfOpen() && order.Method == pb.Method_METHOD_SOCKET
	p.sent[from]++
	p.received[to]++
	p.round.Orders = append(p.round.Orders, order)
}

// spendSYN gives the one further SYN that a counted path may have to the repeat of a doubt, or else to
// a full-size packet, or to showing a single pair's path step by step.
func (p *Planner) spendSYN(order Order) bool {
	switch {
	case order.Purpose == pb.Purpose_PURPOSE_REPEAT:
		return p.syns.Again(order.Path, p.now)
	case p.ev.Speech(order.Path) != pb.Speech_SPEECH_UNSPECIFIED: // Its exchange needs it.
		return false
	case order.Purpose == pb.Purpose_PURPOSE_SIZE, p.showsSteps && order.Purpose == pb.Purpose_PURPOSE_FLOW:
		return p.syns.Extra(order.Path, p.now)
	default:
		return false
	}
}

// addFlow tries a flow as an application would, if only a stand-in can get the connection.
func (p *Planner) addFlow(flow evidence.Flow, purpose pb.Purpose) {
	method := pb.Method_METHOD_SOCKET
	if flow.Port.IsTCP() && !flow.Destination.Node.Port(flow.Port).GetStandIn() {
		method = pb.Method_METHOD_PACKET
	}
	switch {
	case p.stalled(flow.Path):
		p.addFrames(flow.Path, purpose, 1)
	case flow.Witnessed() || flow.Port.IsTCP() && flow.Destination.Node.Port(flow.Port).GetStandIn():
		p.add(Order{Flow: flow, Purpose: purpose, Method: method})
	}
}

// latest returns the last ordinary probe on a path, or nil.
func (p *Planner) latest(path evidence.Path) *evidence.Probe {
	for _, probe := range slices.Backward(p.ev.On(path)) {
		if probe.Ordinary() {
			return probe
		}
	}
	return nil
}

// stalled reports whether the path's source still waits for its next hop's MAC.
func (p *Planner) stalled(path evidence.Path) bool {
	latest := p.latest(path)
	return latest != nil && latest.Place == evidence.SourceNeighbor
}

// leaves reports whether the source's own routes and firewall let the path's packets out.
// Frames bypass both, so they are sent only where this holds.
func (p *Planner) leaves(path evidence.Path) bool {
	latest := p.latest(path)
	return p.ev.Works(path) || latest != nil && latest.Place >= evidence.SourceNeighbor && latest.Place != evidence.Unwitnessed
}
