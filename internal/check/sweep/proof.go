package sweep

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// proveReach asks whether an ordinary socket's probe has got through, to the node that it was meant for.
func proveReach(c *check.Case) check.Question {
	return func(path evidence.Path) check.Answer {
		doubt, _ := c.Doubt(path)
		if c.Works(path) && !path.Interrupted() && !unconfirmed(doubt) {
			return check.Proved
		}
		return check.Open(whyUnproved(c, path, doubt))
	}
}

// unconfirmed reports whether a handshake succeeded that the node's stand-in knows nothing of,
// with no witness to settle who answered.
func unconfirmed(doubt evidence.Doubt) bool {
	return doubt.Outcome == pb.Outcome_OUTCOME_ANSWERED && !doubt.Admitted && !doubt.Destination.Node.GetWitnessing()
}

func whyUnproved(c *check.Case, path evidence.Path, doubt evidence.Doubt) string {
	destination, probes := path.Destination.Node, c.On(path)
	switch {
	case path.Interrupted():
		return whyInterrupted(path)
	case !doubt.Tried():
		return whyUntried(path, doubt.Outcome)
	case stoppedAtProxy(c, path):
		return whyStoppedAtProxy(c, path)
	case unconfirmed(doubt):
		return "something answered, and " + destination.GetName() + " cannot confirm that it did without CAP_NET_RAW"
	case !destination.GetWitnessing():
		return destination.GetName() + " cannot prove delivery without CAP_NET_RAW"
	case slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return c.Claimant(p) != nil }):
		return "no probe got through, for the reason that a warning gives"
	case doubt.HalfOpen() && doubt.Outcome == pb.Outcome_OUTCOME_REFUSED:
		return "the rules of " + destination.GetName() + " seem to drop what follows a handshake, and nothing listens there to try one with"
	case doubt.HalfOpen() && slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return p.Trace.GetOutcome() == pb.Outcome_OUTCOME_REFUSED }):
		return "nothing was seen to follow its handshake, and the port on " + destination.GetName() +
			" had closed when it was tried again; `probemeshctl probe` checks one pair"
	default:
		return "its first probe failed, and no further one could be captured"
	}
}

func whyInterrupted(path evidence.Path) string {
	for _, n := range []*evidence.Node{path.Source.Node, path.Destination.Node} {
		if n.GetInterruption() != "" {
			return n.GetName() + " dropped out of the run: " + n.GetInterruption()
		}
	}
	changed := path.Source
	if changed.Change == "" {
		changed = path.Destination
	}
	return fmt.Sprintf("%s's %s during the run", changed.Node.GetName(), changed.Change)
}

func whyUntried(path evidence.Path, outcome pb.Outcome) string {
	source := path.Source.Node
	unsent := "the agent on " + source.GetName() + " could not send the probe"
	switch {
	case outcome == pb.Outcome_OUTCOME_UNSPECIFIED:
		return "its probe has no result"
	case outcome == pb.Outcome_OUTCOME_FORBIDDEN:
		return "the agent on " + source.GetName() + " may not probe it; see its --allow-cidr and --allow-port"
	case outcome == pb.Outcome_OUTCOME_UNSAFE:
		return fmt.Sprintf("the usual service on %s suffers from a connection, and without CAP_NET_ADMIN %s cannot be sure to make none", path.Port, source.GetName())
	case outcome == pb.Outcome_OUTCOME_RATIONED:
		return path.Destination.Node.GetName() + " counts each source's connections, and had no room for one more in time; try again later, or raise --timeout"
	case outcome == pb.Outcome_OUTCOME_LINK_SILENT:
		return "it was not tried: one end had sought several neighbours in vain, and each more takes seconds at this --arp-rate"
	case len(path.Port.Capabilities()) > 0:
		return fmt.Sprintf("%s: %s needs %s", unsent, path.Port, strings.Join(path.Port.Capabilities(), " and "))
	case path.Port.IsICMP() && !source.GetWitnessing():
		return unsent + ": ICMP needs CAP_NET_RAW"
	default:
		return unsent
	}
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
