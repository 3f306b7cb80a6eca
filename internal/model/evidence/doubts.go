package evidence

import (
	"iter"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Doubt is a path that the sweep did not show to work.
type Doubt struct {
	Path
	Outcome  pb.Outcome
	Admitted bool
}

// doubtSet is the doubts of one row and port that are alike. A run that is cut short doubts every
// path, so none is kept by itself.
type doubtSet struct {
	outcome      pb.Outcome
	admitted     bool
	destinations spans.Set
	// sourcePorts has one for each destination. They are known only during the run.
	sourcePorts []uint16
}

// addDoubtSet takes planned paths that are all of one row.
func (ev *Evidence) addDoubtSet(source *Endpoint, p port.Port, set *doubtSet) {
	if len(set.destinations) == 0 {
		return
	}
	r := Pair{source, ev.Endpoints[set.destinations[0]]}.row()
	if r.doubts == nil {
		r.doubts = map[port.Port][]*doubtSet{}
	}
	r.doubts[p] = append(r.doubts[p], set)
	for position := range set.destinations.All() {
		source.doubted.SetBit(&source.doubted, int(position), 1)
	}
}

// loadDoubts reports false if one of the doubts is on a path of another row, or of none.
func (ev *Evidence) loadDoubts(source *Endpoint, r *row, messages []*pb.Doubt) bool {
	for _, message := range messages {
		p, destinations := port.FromProto(message.GetPort()), spans.Set(message.GetDestinations())
		if !destinations.Valid(len(ev.Endpoints)) || r.demands[p] == nil {
			return false
		}
		for position := range destinations.All() {
			if !r.destinations.Contains(position) {
				return false
			}
		}
		ev.addDoubtSet(source, p, &doubtSet{outcome: message.GetOutcome(), admitted: message.GetAdmitted(), destinations: destinations})
	}
	return true
}

// AddDoubts indexes doubts that the caller has entered in a row of their source, with the port from
// which each one's probe was sent.
func (r Recorder) AddDoubts(source *Endpoint, doubts *pb.Doubt, sourcePorts []uint16) {
	set := &doubtSet{doubts.GetOutcome(), doubts.GetAdmitted(), doubts.GetDestinations(), sourcePorts}
	r.addDoubtSet(source, port.FromProto(doubts.GetPort()), set)
}

// doubtSet returns nil for a path that is not in doubt.
func (p Path) doubtSet() *doubtSet {
	if p.Source.doubted.Bit(int(p.Destination.Position)) == 0 {
		return nil
	}
	return setWith(p.Pair().row().doubts[p.Port], p.Destination.Position)
}

func setWith(sets []*doubtSet, position uint32) *doubtSet {
	for _, set := range slices.Backward(sets) {
		if set.destinations.Contains(position) {
			return set
		}
	}
	return nil
}

// Doubt returns the sweep's trouble with a path, if it had any.
func (ev *Evidence) Doubt(path Path) (Doubt, bool) {
	set := path.doubtSet()
	if set == nil {
		return Doubt{}, false
	}
	return Doubt{path, set.outcome, set.admitted}, true
}

// Swept reports whether a planned path passed the sweep.
func (ev *Evidence) Swept(path Path) bool { return path.doubtSet() == nil }

// Proxied reports whether a SYN proxy answered the sweep in the destination's place.
func (p Path) Proxied() bool {
	set := p.doubtSet()
	return set != nil && set.outcome == pb.Outcome_OUTCOME_PROXIED
}

// SourcePort returns the port from which the sweep sent its probe, or zero if that is not known.
func (d Doubt) SourcePort() uint16 {
	set := d.doubtSet()
	if set == nil || len(set.sourcePorts) == 0 {
		return 0
	}
	return set.sourcePorts[set.destinations.Rank(d.Destination.Position)]
}

// Doubted reports whether the sweep had trouble with any path.
func (ev *Evidence) Doubted() bool {
	return slices.ContainsFunc(ev.Endpoints, func(e *Endpoint) bool { return e.doubted.Sign() != 0 })
}

// Doubts yields the needed paths that the sweep did not show to work.
func (ev *Evidence) Doubts() iter.Seq[Doubt] {
	return ev.doubtsOn(func(r *row) []port.Port { return r.needed })
}

// BarredDoubts yields the barred paths that the sweep did not show to work.
func (ev *Evidence) BarredDoubts() iter.Seq[Doubt] {
	return ev.doubtsOn(func(r *row) []port.Port { return r.barred })
}

func (ev *Evidence) doubtsOn(portsOf func(*row) []port.Port) iter.Seq[Doubt] {
	return func(yield func(Doubt) bool) {
		for _, source := range ev.Endpoints {
			for _, r := range source.rows {
				if len(r.doubts) > 0 && !ev.yieldDoubts(source, r, portsOf(r), yield) {
					return
				}
			}
		}
	}
}

func (ev *Evidence) yieldDoubts(source *Endpoint, r *row, ports []port.Port, yield func(Doubt) bool) (more bool) {
	sets := make([][]*doubtSet, len(ports))
	for i, p := range ports {
		sets[i] = r.doubts[p]
	}
	for position := range r.destinations.All() {
		if source.doubted.Bit(int(position)) == 0 {
			continue
		}
		for i, p := range ports {
			set := setWith(sets[i], position)
			if set != nil && !yield(Doubt{Path{source, ev.Endpoints[position], p}, set.outcome, set.admitted}) {
				return false
			}
		}
	}
	return true
}

// Tried reports whether the sweep got as far as asking the kernel to send.
func (d Doubt) Tried() bool { return tried(d.Outcome) }

func tried(outcome pb.Outcome) bool {
	switch outcome {
	case pb.Outcome_OUTCOME_UNSPECIFIED, pb.Outcome_OUTCOME_FORBIDDEN, pb.Outcome_OUTCOME_NOT_SENT,
		pb.Outcome_OUTCOME_UNSAFE, pb.Outcome_OUTCOME_RATIONED, pb.Outcome_OUTCOME_LINK_SILENT:
		return false
	default:
		return true
	}
}

// HalfOpen reports whether a SYN got through, and what follows it may not. Either the handshake was
// answered and nothing was seen to follow, or the port is closed and the host's rules would drop that.
func (d Doubt) HalfOpen() bool {
	closed := d.Outcome == pb.Outcome_OUTCOME_REFUSED && d.Destination.Node.Port(d.Port).GetDropsEstablished()
	return d.Admitted && (d.Outcome == pb.Outcome_OUTCOME_ANSWERED || closed)
}

// Vanished reports whether the sweep's probe was sent, and its destination knows nothing of it.
func (d Doubt) Vanished() bool {
	switch d.Outcome {
	case pb.Outcome_OUTCOME_SENT, pb.Outcome_OUTCOME_TIMEOUT, pb.Outcome_OUTCOME_UNREACHABLE:
		return !d.Admitted
	default:
		return false
	}
}

// Works reports whether a planned path has worked at least once for an ordinary socket. A crafted
// SYN is no proof: it is barer than an application's, and is followed by nothing. Nor is the reset
// of a port that has closed meanwhile, if the doubt is about what follows a handshake.
func (ev *Evidence) Works(path Path) bool {
	doubt, doubted := ev.Doubt(path)
	return !doubted || slices.ContainsFunc(ev.On(path), func(p *Probe) bool {
		return p.BySocket() && p.LastSeen == Delivered && (!doubt.HalfOpen() || p.Trace.GetOutcome() == pb.Outcome_OUTCOME_ANSWERED)
	})
}
