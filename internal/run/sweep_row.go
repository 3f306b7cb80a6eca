package run

import (
	"math"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// sweepRow is a row of the report on its way through the sweep.
type sweepRow struct {
	*pb.Row
	source       *evidence.Endpoint
	destinations []*evidence.Endpoint
	ports        []port.Port
	doubted      doubtTaker
	// start is the destination to begin with: the one after the source, so that no two begin alike.
	start int

	// The results, by turn. Every path has them until all nodes have tallied, so they are kept small.
	outcomes, roundTrips []byte
	sourcePorts          []uint16
	paddings             []padding // nil if the row has none
}

// doubtTaker is told of some of a row's doubts, and of the port from which each one's probe was sent.
type doubtTaker func(source *evidence.Endpoint, doubts *pb.Doubt, sourcePorts []uint16)

// leftOut stands for the outcome of a path that is another sweep's.
const leftOut = math.MaxUint8

func everyPath(evidence.Path) bool { return true }

func newSweepRows(ev *evidence.Evidence, rows []*pb.Row, includes func(evidence.Path) bool, doubted doubtTaker) []*sweepRow {
	return each.Map(rows, func(row *pb.Row) *sweepRow {
		s := &sweepRow{Row: row, source: ev.Endpoints[row.GetSource()], ports: port.FromProtos(row.GetPorts()), doubted: doubted}
		for position := range spans.Set(row.GetDestinations()).All() {
			s.destinations = append(s.destinations, ev.Endpoints[position])
			if position < row.GetSource() {
				s.start++
			}
		}
		paths := len(s.destinations) * len(s.ports)
		s.outcomes, s.roundTrips, s.sourcePorts = make([]byte, paths), make([]byte, len(s.destinations)), make([]uint16, paths)
		for position := range s.outcomes {
			if !includes(s.pathAt(position/len(s.ports), position%len(s.ports))) {
				s.outcomes[position] = leftOut
			}
		}
		return s
	})
}

func (s *sweepRow) pairAt(turn int) evidence.Pair {
	return evidence.Pair{From: s.source, To: s.destinations[(s.start+turn)%len(s.destinations)]}
}

func (s *sweepRow) pathAt(turn, port int) evidence.Path {
	return evidence.Path{Source: s.source, Destination: s.pairAt(turn).To, Port: s.ports[port]}
}

// outcomesAt returns the outcomes of one turn, to be read or set.
func (s *sweepRow) outcomesAt(turn int) []byte { return s.outcomes[turn*len(s.ports):][:len(s.ports)] }

// order asks for those paths of some turns that have no outcome yet.
func (s *sweepRow) order(turns []int) *pb.SweepRow {
	order := &pb.SweepRow{Source: s.source.Held().String(), Ports: s.GetPorts()}
	for i, turn := range turns {
		order.Destinations = append(order.Destinations, s.pairAt(turn).To.Addr().AsSlice())
		for j, outcome := range s.outcomesAt(turn) {
			switch path, position := s.pathAt(turn, j), uint32(i*len(s.ports)+j); {
			case pb.Outcome(outcome) != pb.Outcome_OUTCOME_UNSPECIFIED:
				order.Skipped = append(order.Skipped, position)
			case path.Counted():
				order.Once = append(order.Once, position)
			// A node that has dropped out may not have said what listens there.
			case path.Port.IsUDP() && (path.MustBeEmpty() || path.Destination.Node.GetInterruption() != ""):
				order.Empty = append(order.Empty, position)
			}
		}
	}
	s.orderPadding(turns, order)
	return order
}

func (s *sweepRow) read(turns []int, result *pb.SweepRowResult) {
	s.readPadding(turns, result.GetPaddedSourcePorts())
	for i, turn := range turns {
		if micros := at(result.GetRoundTripMicros(), i); micros > 0 {
			s.roundTrips[turn] = evidence.PackRoundTrip(micros)
		}
		for j := range s.ports {
			ordered, own := i*len(s.ports)+j, turn*len(s.ports)+j
			if outcome := at(result.GetOutcomes(), ordered); outcome != pb.Outcome_OUTCOME_UNSPECIFIED && s.outcomes[own] != leftOut {
				s.outcomes[own], s.sourcePorts[own] = byte(min(uint32(outcome), leftOut-1)), uint16(at(result.GetSourcePorts(), ordered))
			}
		}
	}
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
