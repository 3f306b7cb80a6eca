package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

func (ev *Evidence) addFragmented(trace *pb.Trace) {
	for _, sourcePort := range trace.GetSourcePorts() {
		probe := &Probe{Path: ev.pathOf(trace), SourcePort: uint16(sourcePort), Trace: trace, LastSeen: locateFragments(trace), ID: -1}
		ev.Fragmented = append(ev.Fragmented, probe)
	}
}

// locateFragments returns where the first of a datagram's fragments to be lost was last seen.
func locateFragments(trace *pb.Trace) Location {
	first, from, to := locate(trace), trace.GetAtSource(), trace.GetAtDestination()
	switch {
	case first != WireOut && first != DestinationFilter, first == DestinationFilter && to.GetLaterFragment():
		return first
	case from == nil:
		return Unplaced
	case !from.GetLaterFragment():
		return SourceFilter
	default:
		return WireOut
	}
}
