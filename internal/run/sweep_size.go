package run

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/size"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// padding is the full-size packet that one turn of a row has beside its probes.
type padding struct {
	ordered    bool
	port       uint16 // its position in the row
	sourcePort uint16 // zero until it is sent
}

// pad gives each pair of the rows a full-size packet. Where a source has only a few peers, the trace
// sends them several each anyway.
func pad(ev *evidence.Evidence, rows []*sweepRow) []*sweepRow {
	choice := size.ForSweep(ev)
	for _, row := range rows {
		if len(row.destinations) <= check.MostPeers {
			continue
		}
		row.paddings = make([]padding, len(row.destinations))
		for turn := range row.paddings {
			path, found := choice.Among(row.pairAt(turn), row.ports)
			if position := slices.Index(row.ports, path.Port); found && position >= 0 {
				row.paddings[turn] = padding{ordered: true, port: uint16(position)}
			}
		}
	}
	return rows
}

// orderPadding adds the full-size packets of some turns to their order.
func (s *sweepRow) orderPadding(turns []int, order *pb.SweepRow) {
	for i, turn := range turns {
		if padded := at(s.paddings, turn); padded.ordered {
			order.Padded = append(order.Padded, uint32(i*len(s.ports))+uint32(padded.port))
			order.PaddedSizes = append(order.PaddedSizes, uint32(check.FullSize(s.pathAt(turn, int(padded.port)))))
		}
	}
}

func (s *sweepRow) readPadding(turns []int, sourcePorts []uint32) {
	next := 0
	for _, turn := range turns {
		if !at(s.paddings, turn).ordered {
			continue
		}
		if sourcePort := at(sourcePorts, next); sourcePort != 0 {
			s.paddings[turn].sourcePort = uint16(sourcePort)
		}
		next++
	}
}

// judgeSizes returns the proofs of the full-size packets that arrived whole, and the flows of those that did not.
func (s *sweepRow) judgeSizes(ev *evidence.Evidence, tallies *tallies) (proofs []*pb.SizeProof, unsized []evidence.Flow) {
	for i, destination := range s.destinations {
		turn := s.turnOf(i)
		padded := at(s.paddings, turn)
		if padded.sourcePort == 0 {
			continue
		}
		path := s.pathAt(turn, int(padded.port))
		full := uint32(check.FullSize(path))
		if !ev.Swept(path) || tallies.between(s.source, destination).GetPaddedSize() != full {
			if !path.Interrupted() { // Otherwise nothing more is sent on it.
				unsized = append(unsized, evidence.Flow{Path: path, SourcePort: padded.sourcePort})
			}
			continue
		}
		position := slices.IndexFunc(proofs, func(proof *pb.SizeProof) bool { return proof.GetSize() == full })
		if position < 0 {
			position, proofs = len(proofs), append(proofs, &pb.SizeProof{Source: s.source.Position, Size: full})
		}
		(*spans.Set)(&proofs[position].Destinations).Add(destination.Position)
	}
	return proofs, unsized
}
