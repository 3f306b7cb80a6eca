package rate

import (
	"cmp"
	"fmt"

	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Route is the connections that carry a transfer.
type Route struct {
	// Path runs from the end that calls to the end that listens.
	evidence.Path
	// Pulled says that the listener sends the data.
	Pulled bool
	// Served says that a service holds the port, and Bind that the listener must bind it.
	Served, Bind bool
}

// Way returns the direction of the data.
func (r Route) Way() evidence.Pair {
	if r.Pulled {
		return r.Pair().Reverse()
	}
	return r.Pair()
}

// router finds a sound path under test for a transfer.
type router struct {
	*check.Case
	faults []*finding.Finding
	lossy  map[evidence.Path]bool
	narrow map[evidence.Pair]bool
}

func newRouter(c *check.Case) router {
	r := router{Case: c, lossy: map[evidence.Path]bool{}, narrow: map[evidence.Pair]bool{}}
	for _, f := range c.Entries() {
		// Neither of these loses a packet.
		if owner := cmp.Or(f.Joins, f); !owner.Harmless && owner.Code != finding.LinkSlow && owner.Code != finding.Latency {
			r.faults = append(r.faults, f)
		}
	}
	for _, p := range c.Losses {
		switch f := c.Claimant(p); {
		case f == nil:
		case !p.Padded():
			r.lossy[p.Path] = true
		case !f.Harmless:
			r.narrow[p.Pair()] = true
		}
	}
	return r
}

// route returns how data can go one way, or else why it cannot, as a clause. A free port comes
// first. On a service's port the data is only ever pulled, by a socket that no service can answer.
func (r router) route(way evidence.Pair) (best Route, obstacle string) {
	for _, pulled := range []bool{false, true} {
		calls := way
		if pulled {
			calls = way.Reverse()
		}
		for _, path := range r.Between(calls) {
			if !path.Port.IsTCP() || path.Borrowed() {
				continue
			}
			candidate := Route{Path: path, Pulled: pulled, Served: path.Destination.Node.HasService(path.Port), Bind: !path.Destination.Node.Host.GetSteers()}
			switch why := r.obstacle(candidate); {
			case why != "":
				obstacle = cmp.Or(obstacle, why)
			case !candidate.Served:
				return candidate, ""
			case best.Source == nil:
				best = candidate
			}
		}
	}
	if best.Source != nil {
		return best, ""
	}
	return best, cmp.Or(obstacle, noTCP)
}

const noTCP = "it takes a TCP port under test"

func (r router) obstacle(route Route) string {
	listener := route.Destination.Node
	switch {
	case route.Interrupted():
		return "a node did not last the run"
	case !r.sound(route):
		return "the paths have other trouble"
	case route.Counted():
		return fmt.Sprintf("connections to %s may be counted; add another TCP port", route.Port)
	case route.Proxied():
		return "a SYN proxy answers on the way"
	case route.Source.InVRF() || route.Destination.InVRF():
		return "an address is in a VRF"
	case listener.Port(route.Port).GetMaybeServed():
		return fmt.Sprintf("%s may be forwarded to a service; add a free TCP port", route.Port)
	case route.Served && !route.Pulled:
		return fmt.Sprintf("a service holds %s, and is sent no data; add a free TCP port", route.Port)
	case route.Bind && (route.Served || !r.Policy.MayBind(r.Member(listener), route.Port)):
		return "an agent needs CAP_BPF, CAP_NET_ADMIN and CAP_NET_RAW for it, or a free TCP port on a declared candidate"
	default:
		return ""
	}
}

// sound rules out what loses packets. That slows TCP too, and has its own finding.
func (r router) sound(route Route) bool {
	for _, f := range r.faults {
		if f.Affects.Has(route.Path) || f.Breaks.Has(route.Path) {
			return false
		}
	}
	return r.Works(route.Path) && !r.lossy[route.Path] && !r.narrow[route.Way()]
}
