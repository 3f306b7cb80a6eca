package evidence

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

// doubtTheUnproved gives a doubt without an outcome to each path of which the sweep says nothing.
// From then on, a path that has no doubt has a proof.
func (ev *Evidence) doubtTheUnproved() error {
	if ev.era.sweepImplied {
		return nil
	}
	for i, row := range ev.Report.GetRows() {
		proved := make([][]spans.Set, len(row.GetPorts()))
		for _, proof := range row.GetProofs() {
			for _, position := range proof.GetPorts() {
				if int(position) >= len(proved) || !spans.Set(proof.GetDestinations()).Valid(len(ev.Endpoints)) {
					return fmt.Errorf("row %d proves paths that the report does not have", i)
				}
				proved[position] = append(proved[position], proof.GetDestinations())
			}
		}
		for position, p := range port.FromProtos(row.GetPorts()) {
			ev.doubtAllBut(row, p, proved[position])
		}
	}
	return nil
}

func (ev *Evidence) doubtAllBut(row *pb.Row, p port.Port, proved []spans.Set) {
	if len(proved) > 0 && slices.Equal(proved[0], row.GetDestinations()) {
		return
	}
	source, unproved := ev.Endpoints[row.GetSource()], new(doubtSet)
	for destination := range spans.Set(row.GetDestinations()).All() {
		path := Path{source, ev.Endpoints[destination], p}
		if ev.Swept(path) && !slices.ContainsFunc(proved, func(set spans.Set) bool { return set.Contains(destination) }) {
			unproved.destinations.Add(destination)
		}
	}
	ev.addDoubtSet(source, p, unproved)
}

func (ev *Evidence) addSizes(proof *pb.SizeProof) bool {
	if !ev.has(proof.GetSource()) || !spans.Set(proof.GetDestinations()).Valid(len(ev.Endpoints)) {
		return false
	}
	source := ev.Endpoints[proof.GetSource()]
	source.sizes = append(source.sizes, proof)
	return true
}

// ProvedSize returns the largest packet that a size proof shows the pair to carry, or zero. Its
// traces may show more.
func (p Pair) ProvedSize() (size int) {
	for _, proof := range p.From.sizes {
		if spans.Set(proof.GetDestinations()).Contains(p.To.Position) {
			size = max(size, int(proof.GetSize()))
		}
	}
	return size
}
