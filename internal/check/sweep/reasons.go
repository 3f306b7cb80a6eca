package sweep

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// reasons says why paths are unproved.
type reasons struct {
	*check.Case
	nameless bool
}

func reasonsIn(c *check.Case) reasons {
	return reasons{c, each.Count(c.Nodes, hindered) > check.MostNamed}
}

func hindered(n *evidence.Node) bool {
	changed := slices.ContainsFunc(n.Endpoints, func(e *evidence.Endpoint) bool { return e.Change != "" })
	return len(n.Endpoints) > 0 && (changed || n.GetInterruption() != "" || !n.GetWitnessing())
}

func (r reasons) source(path evidence.Path) string {
	if r.nameless {
		return "the source"
	}
	return path.Source.Node.GetName()
}

func (r reasons) destination(path evidence.Path) string {
	if r.nameless {
		return "the destination"
	}
	return path.Destination.Node.GetName()
}

func (r reasons) whyUnproved(path evidence.Path, doubt evidence.Doubt) string {
	destination, probes := path.Destination.Node, r.On(path)
	switch {
	case path.Interrupted():
		return r.whyInterrupted(path)
	case !doubt.Tried():
		return whyUntried(path, doubt.Outcome)
	case stoppedAtProxy(r.Case, path):
		return whyStoppedAtProxy(r.Case, path)
	case unconfirmed(doubt):
		return "something answered, and " + r.destination(path) + " cannot confirm that it did without CAP_NET_RAW"
	case !destination.GetWitnessing():
		return r.destination(path) + " cannot prove delivery without CAP_NET_RAW"
	case slices.ContainsFunc(probes, func(p *evidence.Probe) bool { return r.Claimant(p) != nil }):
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

func (r reasons) whyInterrupted(path evidence.Path) string {
	switch source, destination := path.Source, path.Destination; {
	case source.Node.GetInterruption() != "":
		return r.source(path) + " dropped out of the run: " + source.Node.GetInterruption()
	case destination.Node.GetInterruption() != "":
		return r.destination(path) + " dropped out of the run: " + destination.Node.GetInterruption()
	case source.Change != "":
		return r.source(path) + "'s " + source.Change + " during the run"
	default:
		return r.destination(path) + "'s " + destination.Change + " during the run"
	}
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
