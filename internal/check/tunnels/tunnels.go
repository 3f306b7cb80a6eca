// Package tunnels has what is particular to overlays, and to the protocols that lie directly on IP.
package tunnels

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// fullSizePackets is how many carry each kind of tunnel to and from an address. A network may size them apart.
const fullSizePackets = 3

// Check is the tunnels.
var Check = check.Check{
	Plan: newPlan,
	Rules: []check.Rule{
		{Rank: check.ErraticLoss, Find: admittedOnlyAsReplies},
		{Rank: check.PathMTU, Find: oversizedOverlays},
	},
	Caveats: secondWays,
}

func newPlan(p *check.Planner) func() {
	return func() {
		if !p.IsFirst() {
			return
		}
		for _, tunnel := range each.Distinct(portsIn(p.Evidence, port.Port.IsTunnel), func(p port.Port) pb.Protocol { return p.Protocol }) {
			suits := func(path evidence.Path) bool { return path.Port.Protocol == tunnel && p.Paddable(path) }
			p.TopUp(func(check.Side) int { return fullSizePackets * p.Effort }, suits, p.AddFullSize)
		}
	}
}

// portsIn returns those of a run's ports that keep accepts.
func portsIn(ev *evidence.Evidence, keep func(port.Port) bool) (ports []port.Port) {
	for _, row := range ev.Report.GetRows() {
		ports = append(ports, each.Where(port.FromProtos(row.GetPorts()), keep)...)
	}
	return each.Unique(ports)
}

// Hints says what to look for in the rules of a network that loses some probes, if they are a tunnel's.
func Hints(c *check.Case, lost []*evidence.Probe) []string {
	return each.Distinct(lost, func(p *evidence.Probe) string {
		plain := evidence.Path{Source: p.Source, Destination: p.Destination, Port: p.Port.Carrier()}
		switch {
		case p.Port.IsBare():
			return fmt.Sprintf("%s is IP protocol %d, which no rule for TCP or UDP ports lets through.", p.Port, p.Port.IPProtocol(p.Source.Addr().Is4()))
		case p.Port.IsTunnel() && c.Needed(plain) && c.Works(plain):
			return fmt.Sprintf("Plain datagrams to %s arrive, so something goes by the tunnel's header.", plain.Port)
		default:
			return ""
		}
	})
}
