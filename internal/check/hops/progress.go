package hops

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// longestRoute is the highest TTL that is tried.
	longestRoute = 20
	// silentRun is how many TTLs in a row must go unanswered for a dead flow to have ended. Fewer may be silent routers.
	silentRun = 3
	// How often a TTL is tried in vain: on a flow that loses some packets, where a dead one seems to end, and elsewhere.
	lossyTries = 6
	endTries   = 3
	usualTries = 2
)

// openTTLs returns those that have yet to be tried on a flow, or tried again, the most pressing first.
// routers is how many lie on the flow's way, or zero if that is not known.
func openTTLs(r evidence.Route, routers int) (ttls []int) {
	last, end := r.LastAnswer(), r.Routers()
	if r.Dead() {
		end = last + silentRun
		if routers >= max(last, 1) {
			end = min(end, routers)
		}
	}
	for ttl := 1; ttl <= min(end, longestRoute); ttl++ {
		if !r.Router(ttl).IsValid() && int(r.Hop(ttl).GetAsked()) < triesAt(r, ttl) {
			ttls = append(ttls, ttl)
		}
	}
	slices.SortStableFunc(ttls, func(a, b int) int { return int(r.Hop(a).GetAsked()) - int(r.Hop(b).GetAsked()) })
	return ttls
}

func triesAt(r evidence.Route, ttl int) int {
	switch last := r.LastAnswer(); {
	case !r.Dead() && !r.Clean():
		return lossyTries
	case r.Dead() && ttl == last+1:
		return endTries
	case r.Dead() && ttl == last+silentRun:
		return 1
	default:
		return usualTries
	}
}

// hasOneRoute rules out a flow that changed its way, went in circles, or is longer than was followed.
func hasOneRoute(r evidence.Route) bool {
	seen := map[netip.Addr]int{}
	for ttl := 1; ttl <= r.LastAnswer(); ttl++ {
		// Routers in a row may share an address, as the gateways of an overlay do.
		if earlier := seen[r.Router(ttl)]; r.Router(ttl).IsValid() && earlier > 0 && earlier < ttl-1 {
			return false
		}
		seen[r.Router(ttl)] = ttl
	}
	return !r.Trace.GetUnsteady() && max(r.Routers(), r.LastAnswer()) < longestRoute
}

// subnets is a way between two subnets. Its flows are taken to pass equally many routers.
type subnets struct{ from, to netip.Prefix }

func subnetsOf(r evidence.Route) subnets { return subnets{r.Way().From.Masked(), r.Way().To.Masked()} }

// distances returns the most routers that a flow has passed on each way.
func distances(routes []evidence.Route) map[subnets]int {
	routers := map[subnets]int{}
	for _, r := range routes {
		routers[subnetsOf(r)] = max(routers[subnetsOf(r)], r.Routers())
	}
	return routers
}

// routeMap is the flows whose tracing came to an end.
type routeMap struct {
	routes  []evidence.Route
	routers map[subnets]int
}

func newRouteMap(all []evidence.Route) routeMap {
	m := routeMap{routers: distances(all)}
	for _, r := range all {
		if hasOneRoute(r) && len(openTTLs(r, m.routers[subnetsOf(r)])) == 0 {
			m.routes = append(m.routes, r)
		}
	}
	return m
}

// ttlOf returns the TTL at which a flow met a router, or zero.
func ttlOf(r evidence.Route, router netip.Addr) int {
	for ttl := r.LastAnswer(); ttl > 0; ttl-- {
		if r.Router(ttl) == router {
			return ttl
		}
	}
	return 0
}
