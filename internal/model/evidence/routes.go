package evidence

import (
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Route is one direction of a flow, followed from router to router. Its packets are no probes:
// they say where a loss lies, and never whether there is one.
type Route struct {
	HalfFlow
	Trace *pb.FlowRoute
}

func (ev *Evidence) addRoute(trace *pb.FlowRoute) bool {
	if !ev.has(trace.GetSource()) || !ev.has(trace.GetDestination()) || trace.GetArrived() > trace.GetSent() {
		return false
	}
	path := Path{ev.Endpoints[trace.GetSource()], ev.Endpoints[trace.GetDestination()], port.FromProto(trace.GetPort())}
	ev.Routes = append(ev.Routes, Route{HalfFlow{Flow{path, uint16(trace.GetSourcePort())}, trace.GetAnswer()}, trace})
	return true
}

// AddRoutes enters traced flows in the report.
func (r Recorder) AddRoutes(routes []Route) {
	for _, route := range routes {
		if r.addRoute(route.Trace) {
			r.Report.FlowRoutes = append(r.Report.FlowRoutes, route.Trace)
		}
	}
}

// Way returns the direction in which the packets travel.
func (h HalfFlow) Way() Pair {
	if h.Reply {
		return h.Pair().Reverse()
	}
	return h.Pair()
}

// Channel returns the one that the packets are sent on.
func (h HalfFlow) Channel() Channel { return Channel{h.Way(), Stream{h.Port, h.Reply}} }

// Padded reports whether the flow was traced with large packets.
func (r Route) Padded() bool { return r.Trace.GetSize() > 0 }

// Lost returns how many of its packets with the usual TTL did not arrive.
func (r Route) Lost() int { return int(r.Trace.GetSent()) - int(r.Trace.GetArrived()) }

// Dead reports whether none of them did.
func (r Route) Dead() bool { return r.Trace.GetArrived() == 0 }

// Clean reports whether all of them did.
func (r Route) Clean() bool { return !r.Dead() && r.Lost() == 0 }

// Routers returns how many routers the flow passes, or zero if none of its packets arrived.
func (r Route) Routers() int { return int(r.Trace.GetRouters()) }

// Hop returns what came of a TTL, or nil if it was not tried.
func (r Route) Hop(ttl int) *pb.RouteHop {
	if ttl < 1 || ttl > len(r.Trace.GetHops()) {
		return nil
	}
	return r.Trace.GetHops()[ttl-1]
}

// Router returns the address that answered for a TTL. It is invalid if none did.
func (r Route) Router(ttl int) netip.Addr {
	addr, _ := netip.ParseAddr(r.Hop(ttl).GetRouter())
	return addr.WithZone("")
}

// LastAnswer returns the highest TTL for which a router answered, or zero.
func (r Route) LastAnswer() int {
	ttl := len(r.Trace.GetHops())
	for ttl > 0 && !r.Router(ttl).IsValid() {
		ttl--
	}
	return ttl
}
