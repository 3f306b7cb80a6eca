package pace

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// demand is what a sweep asks of the hosts.
type demand struct {
	turns int
	crowd int // the most sources that probe one address in one turn
	loads []*load
}

// measure plays the sweep through, turn by turn.
func measure(ev *evidence.Evidence, rows []*pb.Row) (d demand) {
	loads := make([][]*load, len(ev.Endpoints))
	for _, node := range ev.Nodes {
		first := len(d.loads)
		for _, table := range node.Host.GetTables() {
			if l := newLoad(node, table); l != nil {
				d.loads = append(d.loads, l)
			}
		}
		for _, endpoint := range node.Endpoints {
			loads[endpoint.Position] = d.loads[first:]
		}
	}
	var rounds []round
	for _, row := range rows {
		rounds = append(rounds, newRound(row))
		d.turns = max(d.turns, rounds[len(rounds)-1].turns)
	}
	callers := make([]flow, len(ev.Endpoints))
	for turn := range d.turns {
		for i := range rounds {
			r := &rounds[i]
			if turn >= r.turns {
				continue
			}
			source, destination, ports := ev.Endpoints[r.GetSource()], ev.Endpoints[r.next()], len(r.GetPorts())
			for _, l := range loads[source.Position] {
				l.out.add(turn, l.entries(source, destination, ports))
			}
			for _, l := range loads[destination.Position] {
				l.in.add(turn, l.entries(destination, source, ports))
			}
			callers[destination.Position].add(turn, 1)
			d.crowd = max(d.crowd, callers[destination.Position].peak)
		}
	}
	return d
}

// round goes through a row's destinations in the order of the sweep, without spelling them out.
type round struct {
	*pb.Row
	turns    int
	span     int // the index in Destinations of the first of a span
	position uint32
}

func newRound(row *pb.Row) round {
	set := row.GetDestinations()
	r := round{Row: row, turns: spans.Set(set).Len(), position: row.GetSource()}
	for r.span < len(set) && set[r.span+1] < r.position {
		r.span += 2
	}
	return r
}

func (r *round) next() uint32 {
	set := r.GetDestinations()
	if r.span == len(set) {
		r.span, r.position = 0, 0
	}
	position := max(r.position, set[r.span])
	if r.position = position + 1; position == set[r.span+1] {
		r.span += 2
	}
	return position
}
