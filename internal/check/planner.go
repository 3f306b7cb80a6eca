package check

import (
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const (
	// LastRound is the number of the last round of a run.
	LastRound = 10
	// ThoroughEffort multiplies the budgets of flows under --thorough.
	ThoroughEffort = 8
	// SampledPaths is how many failed paths of an address, in each direction, are looked into.
	SampledPaths = 32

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
	// Routine says that it comes from Round.Routine.
	Routine bool
	// ThroughProxy is set by the coordinator, once the destination has made it safe.
	ThroughProxy bool
}

// Round is probes that are sent together, while every node witnesses.
type Round struct {
	Number int
	Orders []Order
	// Routine is flows that each get one full-size packet, of which there may be a million. If one
	// arrives, only its size is recorded.
	Routine []evidence.Flow
	// Defend is the addresses to ask about, for other holders. Beacons is those that broadcast.
	Defend, Beacons []*evidence.Endpoint
	// Solicit is the ways whose first end asks for its next hop.
	Solicit       []evidence.Pair
	Patience, Gap time.Duration
}

// Blank returns a round for what is sent of this one later.
func (r Round) Blank() Round { return Round{Number: r.Number, Patience: r.Patience, Gap: r.Gap} }

// Empty reports whether the round sends nothing.
func (r Round) Empty() bool {
	return len(r.Orders)+len(r.Routine)+len(r.Defend)+len(r.Beacons)+len(r.Solicit) == 0
}

// Planner plans the rounds of one run, from the sweep's evidence on. The first round repeats what
// failed, and tries more flows and full-size packets. Each later one asks only what is still open.
type Planner struct {
	*evidence.Evidence
	// Round is the one that is being planned.
	Round Round
	// Effort is how many times the usual number of flows to send.
	Effort int
	// FullPatience outlasts a slow path, and the kernel's second try at finding a neighbour.
	FullPatience time.Duration
	// Unsized is the flows in which the sweep sent a full-size packet that was not seen to arrive.
	Unsized []evidence.Flow
	// Diagnose returns the findings on the evidence so far. It is costly.
	Diagnose func() []*finding.Finding

	plans     []func()
	syns      *ration.Ledger
	now       time.Time
	roundTrip time.Duration
	peers     map[Side]*spans.Set
	seenTags  map[*evidence.Endpoint][]*pb.Vlan

	sent, received map[*evidence.Node]int
}

// NewPlanner plans for some checks. The caller adds each round's traces to ev before it asks for the next.
func NewPlanner(ev *evidence.Evidence, checks []Check, syns *ration.Ledger, patience time.Duration) *Planner {
	p := &Planner{
		Evidence: ev, Effort: 1, FullPatience: patience, Diagnose: func() []*finding.Finding { return nil },
		syns: syns, peers: map[Side]*spans.Set{}, seenTags: map[*evidence.Endpoint][]*pb.Vlan{},
	}
	if ev.Report.GetRequest().GetThorough() {
		p.Effort = ThoroughEffort
	}
	for _, e := range ev.Endpoints {
		p.peers[Side{e, false}], p.peers[Side{e, true}] = new(spans.Set), new(spans.Set)
	}
	for pair := range ev.Pairs() {
		p.peers[Side{pair.From, false}].Add(pair.To.Position)
		p.peers[Side{pair.To, true}].Add(pair.From.Position)
	}
	for _, roundTrip := range ev.RoundTrips() {
		p.roundTrip = max(p.roundTrip, roundTrip)
	}
	for _, c := range checks {
		if c.Plan != nil {
			p.plans = append(p.plans, c.Plan(p))
		}
	}
	return p
}

// Next returns the next round, or false if nothing is left to ask.
func (p *Planner) Next(now time.Time) (Round, bool) {
	p.Round = Round{
		Number:   p.Round.Number + 1,
		Patience: max(p.FullPatience/4, min(4*p.roundTrip, 2*p.FullPatience)),
		Gap:      min(max(leastGap, 2*p.roundTrip), p.FullPatience),
	}
	if p.Round.Number > LastRound {
		return Round{}, false
	}
	p.now, p.sent, p.received = now, map[*evidence.Node]int{}, map[*evidence.Node]int{}
	for _, addProbes := range p.plans {
		addProbes()
	}
	return p.Round, !p.Round.Empty()
}

// IsFirst reports whether the round is the one that surveys.
func (p *Planner) IsFirst() bool { return p.Round.Number == 1 }

// IsFollowUp reports whether the round may look further into what earlier ones showed. The last may
// not: it is kept for slow probes, which must have it to themselves.
func (p *Planner) IsFollowUp() bool { return 1 < p.Round.Number && p.Round.Number < LastRound }

// BePatient gives the round's probes the full patience.
func (p *Planner) BePatient() { p.Round.Patience = max(p.Round.Patience, p.FullPatience) }

// Add puts a probe in the round, unless that would be too much for a node or a counted port.
func (p *Planner) Add(order Order) {
	if order.Proxied() && order.Method == pb.Method_METHOD_PACKET { // A crafted SYN gets no further than the proxy.
		order.Method = pb.Method_METHOD_SOCKET
	}
	if p.makeRoom(order) {
		doubt, _ := p.Doubt(order.Path)
		order.FollowUp = order.Method == pb.Method_METHOD_SOCKET && order.Port.IsTCP() && (doubt.HalfOpen() || order.Proxied() || order.Size > 0)
		p.Round.Orders = append(p.Round.Orders, order)
	}
}

func (p *Planner) makeRoom(order Order) bool {
	from, to := order.Source.Node, order.Destination.Node
	crowded := p.sent[from] >= mostPerNode || p.received[to] >= mostPerNode
	if from.GetInterruption() != "" || to.GetInterruption() != "" || crowded || order.Counted() && !p.spendSYN(order) {
		return false
	}
	p.sent[from]++
	p.received[to]++
	return true
}

// spendSYN gives the one further SYN that a counted path may have to the repeat of a doubt, or else to
// a full-size packet, or to showing a single pair's path step by step.
func (p *Planner) spendSYN(order Order) bool {
	switch {
	case order.Purpose == pb.Purpose_PURPOSE_REPEAT:
		return p.syns.Again(order.Path, p.now)
	case p.Speech(order.Path) != pb.Speech_SPEECH_UNSPECIFIED: // Its exchange needs it.
		return false
	case order.Purpose == pb.Purpose_PURPOSE_SIZE, order.Purpose == pb.Purpose_PURPOSE_FLOW && p.Report.GetRequest().GetPair() != nil:
		return p.syns.Extra(order.Path, p.now)
	default:
		return false
	}
}

// AddSocket sends a fresh flow through an ordinary socket.
func (p *Planner) AddSocket(path evidence.Path, purpose pb.Purpose) {
	p.Add(Order{Flow: evidence.Flow{Path: path}, Purpose: purpose, Method: pb.Method_METHOD_SOCKET})
}

// AddFlow tries a flow in the cheapest way that shows its fate.
func (p *Planner) AddFlow(flow evidence.Flow, purpose pb.Purpose) {
	switch completes := flow.Port.IsTCP() && flow.StoodIn(); {
	case p.Stalled(flow.Path):
		p.AddFrames(flow.Path, purpose, 1)
	case completes, flow.Witnessed() && !flow.Port.IsTCP():
		p.Add(Order{Flow: flow, Purpose: purpose, Method: pb.Method_METHOD_SOCKET})
	case flow.Witnessed():
		p.Add(Order{Flow: flow, Purpose: purpose, Method: pb.Method_METHOD_PACKET})
	}
}

// AddFreshFlow is AddFlow with a new source port.
func (p *Planner) AddFreshFlow(path evidence.Path) {
	p.AddFlow(evidence.Flow{Path: path}, pb.Purpose_PURPOSE_FLOW)
}

// latest returns the last ordinary probe on a path, or nil.
func (p *Planner) latest(path evidence.Path) *evidence.Probe {
	for _, probe := range slices.Backward(p.On(path)) {
		if probe.Ordinary() {
			return probe
		}
	}
	return nil
}

// Stalled reports whether the path's source still waits for its next hop's MAC.
func (p *Planner) Stalled(path evidence.Path) bool {
	latest := p.latest(path)
	return latest != nil && latest.LastSeen == evidence.SourceNeighbor
}

// Leaves reports whether the source's own routes and firewall let the path's packets out.
// Frames bypass both, so they are sent only where this holds.
func (p *Planner) Leaves(path evidence.Path) bool {
	latest := p.latest(path)
	return p.Works(path) || latest != nil && latest.LastSeen.LetOut()
}

// Steps remembers which of some steps a plan has taken.
type Steps[T comparable] map[T]bool

// First reports whether a step has not been taken yet, and notes that it now has.
func (s Steps[T]) First(step T) bool {
	taken := s[step]
	s[step] = true
	return !taken
}
