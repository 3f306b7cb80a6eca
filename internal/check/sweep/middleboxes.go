package sweep

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// stoppedAtProxy reports whether a SYN proxy answered on a path, and no probe went beyond it.
func stoppedAtProxy(c *check.Case, path evidence.Path) bool {
	return path.Proxied() && !slices.ContainsFunc(c.On(path), func(p *evidence.Probe) bool { return p.LastSeen != evidence.Unsent })
}

func whyStoppedAtProxy(c *check.Case, path evidence.Path) string {
	const answers = "a SYN proxy answers for it, "
	destination := path.Destination.Node
	switch {
	case !destination.GetWitnessing():
		return answers + "and " + destination.GetName() + " cannot show what gets beyond that without CAP_NET_RAW"
	case len(c.On(path)) == 0:
		return answers + "and it was not tried again; `probemeshctl probe` checks one pair"
	case destination.Port(path.Port).GetMaybeServed():
		return fmt.Sprintf("%sand would hand a connection to whatever %s forwards the port to", answers, destination.GetName())
	default:
		return fmt.Sprintf("%sand would hand the service on %s a connection; to prevent that, the agents need CAP_BPF, CAP_NET_ADMIN and Linux 5.9",
			answers, destination.GetName())
	}
}

// answeredOnTheWay explains the handshakes that something beyond a router answers, and the node never sees.
func answeredOnTheWay(c *check.Case) (found []*finding.Finding) {
	answered := c.Unclaimed(func(p *evidence.Probe) bool {
		return p.LastSeen == evidence.Impostor && p.Gateway() != "" && !c.Works(p.Path)
	})
	works := func(way evidence.Pair) bool {
		return slices.ContainsFunc(check.PortsOf(answered), func(p port.Port) bool {
			return c.Carries(evidence.Channel{Pair: way, Stream: evidence.Stream{Port: p}})
		})
	}
	for _, block := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: answered, Way: (*evidence.Probe).Pair, Works: works}) {
		sample := block.Probes[0]
		found = append(found, &finding.Finding{
			Code: finding.NetworkBlock, Where: block.Place(), Claims: block.Probes,
			Message: fmt.Sprintf("something else answers %s %s", say.Ports(block.Probes), block.Where()),
			Evidence: []string{
				fmt.Sprintf("From %s, the request never reached %s, and something accepted it in its place.", sample.Path, sample.Destination.Node.GetName()),
				"So a port test succeeds, whether or not the node is there.",
			},
			Remedy: "Look on the way for a transparent proxy, a destination NAT, or a route that leads to another holder of the address. Exempt traffic between nodes from it.",
		})
	}
	return found
}

// middleboxes says where something on the way takes part in the handshakes.
func middleboxes(c *check.Case) (notes []check.Caveat) {
	if proxied := each.Where(each.Distinct(c.Probes, check.PathOf), evidence.Path.Proxied); len(proxied) > 0 {
		notes = append(notes, check.Note("A SYN proxy answers for %s on %s, so connecting succeeds whatever lies behind it. Only what the node itself saw counts.",
			say.PortsOn(proxied), say.Destinations(proxied)))
	}
	unmarked := each.Where(c.Probes, func(p *evidence.Probe) bool {
		return p.BySocket() && p.Trace.GetAtDestination().GetRequest().GetUnmarked() && !p.Proxied() && c.Works(p.Path)
	})
	if paths := each.Distinct(unmarked, check.PathOf); len(paths) > 0 {
		notes = append(notes, check.Note("Something rewrites the window and the options of SYNs to %s on %s. What follows a handshake was not checked there.",
			say.PortsOn(paths), say.Destinations(paths)))
	}
	return notes
}
