package coordinator

import (
	"context"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/port"
	"github.com/probemesh/probemesh/internal/spans"
)

// sweepRow is a row of the report on its way through the sweep.
type sweepRow struct {
	*pb.Row
	source       *evidence.Endpoint
	destinations []*evidence.Endpoint
	ports        []port.Port
	// start is the destination to begin with: the one after the source, so that no two begin alike.
	start int

	// The results, by position in the order. Every path has them until all nodes have tallied, so they are kept small.
	outcomes, roundTrips []byte
	sourcePorts          []uint16
}

// sweep tries each path of some rows once, and enters the doubts in the report and the evidence.
func (r *run) sweep(ctx context.Context, ev *evidence.Evidence, planned []*pb.Row, ports []port.Port, pacing *pb.Pacing) {
	rows := each.Map(planned, func(row *pb.Row) *sweepRow { return newSweepRow(ev, row) })
	byNode := each.Index(rows, func(row *sweepRow) *evidence.Node { return row.source.Node })

	// What is slower than this gets the whole of the patience when it is repeated.
	patience, stride, begun := r.patience/2, durationpb.New(max(strideFor(ev, ports), pacing.GetStride().AsDuration())), time.Now()
	awaitStart, ramp := stagger(ev, pacing, begun), newRamp(ctx, r.connections())
	r.onNodes(ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		if len(byNode[node]) == 0 {
			return
		}
		awaitStart(ctx, node)
		defer ramp.enter(ctx, a.conn)()
		order := &pb.SweepOrder{Rows: each.Map(byNode[node], (*sweepRow).order), Patience: durationpb.New(patience), Stride: stride}
		results := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Sweep{Sweep: order}}).GetSweep().GetRows()
		for i, row := range byNode[node][:min(len(results), len(byNode[node]))] {
			row.read(results[i])
		}
	})

	datagrams := map[*evidence.Node]uint32{}
	for _, row := range rows {
		row.countDatagrams(datagrams)
	}
	tallies := newTallies(ev)
	left := r.remaining(patience, begun)
	r.onNodes(ev, pb.Stage_STAGE_TRACE, func(node *evidence.Node, a *agent) {
		a.await(ctx, datagrams[node], left)
		tallies.take(ctx, node, a)
	})

	prepared := make(map[port.Port]uint32, len(ports))
	for i, p := range ports {
		prepared[p] = uint32(i)
	}
	for _, row := range rows {
		row.judge(ev, tallies, prepared)
	}
}

// strideFor returns the time from one destination to the next. Each source starts at another, so
// that is also the time between the handshakes that one address gets from the whole mesh. A real
// service may have a backlog of ten, and gets them as slowly as a quick run allows.
func strideFor(ev *evidence.Evidence, ports []port.Port) time.Duration {
	const shortest, spread = time.Millisecond, 120 * time.Millisecond
	served := slices.ContainsFunc(ev.Nodes, func(n *evidence.Node) bool {
		return slices.ContainsFunc(ports, func(p port.Port) bool { return p.IsTCP() && n.HasService(p) })
	})
	if !served {
		return shortest
	}
	return max(spread/time.Duration(len(ev.Nodes)), shortest)
}

// remaining is how much longer to wait for datagrams. The last may have left only just now,
// and from an agent that is slowed it has.
func (r *run) remaining(patience time.Duration, begun time.Time) time.Duration {
	for _, a := range r.agents {
		if a.slowed() || r.report.GetPacing().GetTable() != nil {
			return patience
		}
	}
	return max(patience-time.Since(begun), patience/4)
}

func (a *agent) await(ctx context.Context, datagrams uint32, patience time.Duration) {
	if datagrams > 0 {
		order := &pb.AwaitOrder{Datagrams: datagrams, Patience: durationpb.New(patience)}
		a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Await{Await: order}})
	}
}

func newSweepRow(ev *evidence.Evidence, row *pb.Row) *sweepRow {
	s := &sweepRow{Row: row, source: ev.Endpoints[row.GetSource()], ports: port.FromProtos(row.GetPorts())}
	for position := range spans.Set(row.GetDestinations()).All() {
		s.destinations = append(s.destinations, ev.Endpoints[position])
		if position < row.GetSource() {
			s.start++
		}
	}
	return s
}

func (s *sweepRow) order() *pb.SweepRow {
	order := &pb.SweepRow{Source: s.source.Addr().String(), Ports: s.GetPorts()}
	for turn, destination := range slices.Concat(s.destinations[s.start:], s.destinations[:s.start]) {
		order.Destinations = append(order.Destinations, destination.Addr().AsSlice())
		for i, p := range s.ports {
			// A node that has dropped out may not have said what listens there.
			if (evidence.Path{Destination: destination, Port: p}).MustBeEmpty() || p.IsUDP() && destination.Node.GetInterruption() != "" {
				order.Empty = append(order.Empty, uint32(turn*len(s.ports)+i))
			}
		}
	}
	return order
}

func (s *sweepRow) read(result *pb.SweepRowResult) {
	s.outcomes = each.Map(result.GetOutcomes(), func(outcome pb.Outcome) byte { return byte(min(uint32(outcome), math.MaxUint8)) })
	s.sourcePorts = each.Map(result.GetSourcePorts(), func(number uint32) uint16 { return uint16(number) })
	s.roundTrips = each.Map(result.GetRoundTripMicros(), evidence.PackRoundTrip)
}

// turnOf returns a destination's position in the order.
func (s *sweepRow) turnOf(destination int) int {
	return (destination - s.start + len(s.destinations)) % len(s.destinations)
}

func (s *sweepRow) outcome(destination, port int) (pb.Outcome, uint16) {
	position := s.turnOf(destination)*len(s.ports) + port
	return pb.Outcome(at(s.outcomes, position)), at(s.sourcePorts, position)
}

// at returns zero for what an agent has left out.
func at[T any](items []T, i int) (item T) {
	if i < len(items) {
		item = items[i]
	}
	return item
}

func (s *sweepRow) countDatagrams(counts map[*evidence.Node]uint32) {
	for j, p := range s.ports {
		for i := 0; p.IsOneWay() && i < len(s.destinations); i++ {
			if outcome, _ := s.outcome(i, j); outcome == pb.Outcome_OUTCOME_SENT {
				counts[s.destinations[i].Node]++
			}
		}
	}
}

// judge fills in the row's doubts and round trips.
func (s *sweepRow) judge(ev *evidence.Evidence, tallies *tallies, prepared map[port.Port]uint32) {
	type kind struct {
		port     port.Port
		outcome  pb.Outcome
		admitted bool
	}
	doubts := map[kind]*pb.Doubt{}
	positions := each.Map(s.ports, func(p port.Port) uint32 { return prepared[p] })
	for i, destination := range s.destinations {
		s.RoundTrips = append(s.RoundTrips, at(s.roundTrips, s.turnOf(i)))
		admission, standInsExpired := tallies.between(s.source, destination), tallies.of[destination.Node].standInsExpired
		for j, p := range s.ports {
			outcome, sourcePort := s.outcome(i, j)
			k := kind{p, outcome, has(admission.GetPorts(), positions[j])}
			halfOpen := outcome == pb.Outcome_OUTCOME_ANSWERED && p.IsTCP() && k.admitted &&
				!has(admission.GetEstablished(), positions[j])
			// Where a port may be forwarded, only the outcome tells whether anything serves it.
			unserved := outcome == pb.Outcome_OUTCOME_REFUSED && destination.Node.Port(p).GetMaybeServed() &&
				at(s.GetDemands(), j).GetExpect() == pb.Expectation_EXPECTATION_SERVING
			if !halfOpen && !unserved && proves(outcome, k.admitted, destination, p, standInsExpired) {
				continue
			}
			if doubts[k] == nil {
				doubts[k] = &pb.Doubt{Port: p.Proto(), Outcome: outcome, Admitted: k.admitted}
				s.Doubts = append(s.Doubts, doubts[k])
			}
			(*spans.Set)(&doubts[k].Destinations).Add(destination.Position)
			path := evidence.Path{Source: s.source, Destination: destination, Port: p}
			ev.AddDoubt(evidence.Doubt{Path: path, Outcome: outcome, Admitted: k.admitted, SourcePort: sourcePort})
		}
	}
}

// proves reports whether one probe has shown that a path works.
func proves(outcome pb.Outcome, admitted bool, destination *evidence.Endpoint, p port.Port, standInsExpired bool) bool {
	standIn := func() bool { return destination.Node.Port(p).GetStandIn() }
	switch outcome {
	case pb.Outcome_OUTCOME_ANSWERED: // Any machine can answer: the node must confirm it if it is able to.
		return admitted || !destination.Node.GetWitnessing() && !standIn()
	case pb.Outcome_OUTCOME_SENT:
		return admitted
	case pb.Outcome_OUTCOME_REFUSED: // The reset of a closed port has made the round trip.
		return admitted && !destination.Served(p) && (!standIn() || standInsExpired)
	default:
		return false
	}
}
