package check

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// largestProbe keeps loopback-like MTUs within what an IP header can state.
const largestProbe = 65000

// TakesPadding reports whether a full-size packet on a path would do no harm, and be seen.
func TakesPadding(path evidence.Path) bool {
	return path.Witnessed() && path.Port.MayBePadded() && !path.MustBeEmpty()
}

// Paddable reports whether a full-size packet can be sent on a path.
func Paddable(ev *evidence.Evidence, path evidence.Path) bool {
	return TakesPadding(path) && ev.Works(path)
}

// Paddable is the function of that name, on the evidence so far.
func (p *Planner) Paddable(path evidence.Path) bool { return Paddable(p.Evidence, path) }

// FullSize is the largest packet that the source would send. A neighbour with a smaller MTU gets
// it all the same, since nothing on a segment can object, unless it gets only TCP's answers.
func FullSize(path evidence.Path) int {
	if path.Source.OnLinkWith(path.Destination) && !path.Pair().OnlyAnswers() {
		return min(int(path.Source.MTU()), largestProbe)
	}
	return CommonSize(path)
}

// CommonSize is the largest packet that both ends take.
func CommonSize(path evidence.Path) int {
	return int(min(path.Source.MTU(), path.Destination.MTU(), largestProbe))
}

// Padded returns the order for a crafted packet of a size.
func Padded(flow evidence.Flow, size int) Order {
	return Order{Flow: flow, Purpose: pb.Purpose_PURPOSE_SIZE, Method: pb.Method_METHOD_PACKET, Size: size}
}

// AddFullSize sends a full-size packet in a fresh flow.
func (p *Planner) AddFullSize(path evidence.Path) {
	p.Add(Padded(evidence.Flow{Path: path}, FullSize(path)))
}

// RoutineOrder returns the order for one of a round's routine flows.
func RoutineOrder(flow evidence.Flow) Order {
	order := Padded(flow, FullSize(flow.Path))
	order.Routine = true
	return order
}

// AddRoutine sends a full-size packet that needs no trace if it arrives.
func (p *Planner) AddRoutine(flow evidence.Flow) {
	if flow.Proxied() {
		p.AddFullSize(flow.Path)
	} else if p.makeRoom(RoutineOrder(flow)) {
		p.Round.Routine = append(p.Round.Routine, flow)
	}
}
