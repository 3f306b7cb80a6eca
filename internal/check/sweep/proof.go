package sweep

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// proveReach asks whether an ordinary socket's probe has got through, to the node that it was meant for.
func proveReach(c *check.Case) check.Question {
	reasons := reasonsIn(c)
	return func(path evidence.Path) check.Answer {
		doubt, _ := c.Doubt(path)
		if c.Works(path) && !path.Interrupted() && !unconfirmed(doubt) {
			return check.Proved
		}
		return check.Open(reasons.whyUnproved(path, doubt))
	}
}

// unconfirmed reports whether a handshake succeeded that the node's stand-in knows nothing of,
// with no witness to settle who answered.
func unconfirmed(doubt evidence.Doubt) bool {
	return doubt.Outcome == pb.Outcome_OUTCOME_ANSWERED && !doubt.Admitted && !doubt.Destination.Node.GetWitnessing()
}

// closedPorts qualifies the passes that rest on a reset.
func closedPorts(c *check.Case) []check.Caveat {
	var closed []evidence.Path
	for _, r := range c.Policy.Ranges {
		named := port.Port{Protocol: r.Protocol, Number: r.First}
		if r.Len() > 1 || !named.IsTCP() {
			continue
		}
		for _, e := range each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return !(evidence.Path{Destination: e, Port: named}).Attended() }) {
			for path := range c.Into(e, named) {
				if c.Works(path) {
					closed = append(closed, path)
					break
				}
			}
		}
	}
	if len(closed) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("Nothing answers on %s at %s, so a SYN drew a reset. That does not show that the network carries an established connection.",
		say.PortsOn(closed), say.Destinations(closed))}
}

// distrustedPaths says where the extra flows told nothing.
func distrustedPaths(c *check.Case) []check.Caveat {
	paths := each.Where(each.Distinct(c.Probes, check.PathOf), func(path evidence.Path) bool { return c.Distrusted(path) && c.Works(path) })
	if len(paths) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("On some paths from %s connections work and probes from a raw socket are stopped, so few flows were checked there.", say.Sources(paths))}
}

// busyHosts excuses the SYNs that a service's full queue made its host ignore, on paths that work.
func busyHosts(c *check.Case) []check.Caveat {
	ignored := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen == evidence.Backlog && c.Works(p.Path) })
	if len(ignored) == 0 {
		return nil
	}
	busy := check.Note("The accept queue of %s on %s was full at times.", say.Ports(ignored), say.Destinations(each.Map(ignored, check.PathOf)))
	busy.Excuses = ignored
	return []check.Caveat{busy}
}
