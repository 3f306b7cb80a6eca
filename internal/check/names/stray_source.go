package names

import (
	"fmt"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// whyStraySourceFails returns the sentence on what the node behind a redirection has against the
// caller's source, or "" if nothing shows that it has.
func (d *directory) whyStraySourceFails(v *visit) string {
	stray := v.GetStraySource()
	target, _ := netip.ParseAddrPort(stray.GetDestination())
	source, err := netip.ParseAddr(stray.GetSource())
	holders, back := d.holders[target.Addr()], stray.GetWayBack()
	if err != nil || len(holders) != 1 || back == nil {
		return ""
	}
	holder := evidence.Device{Node: holders[0], Link: holders[0].Host.LinkOf(target.Addr())}
	strict := source.Is4() && holder.Link.GetReversePathFilter() == pb.ReversePathFilter_REVERSE_PATH_FILTER_STRICT
	switch {
	case back.GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED:
		return fmt.Sprintf("%s has %s back to %s.", holder.Node.GetName(), say.DeadEnd(back.GetError()), source)
	case strict && back.GetNextHop() != nil && back.GetNextHop().GetInterface() != holder.Link.GetName():
		return fmt.Sprintf("Strict rp_filter on %s discards that source, since the way back is %s.", holder, say.Route(holder.Node.Host, back, source))
	case evidence.Blocks(v.GetHolderFirewall()):
		return fmt.Sprintf("%s's firewall %s it, in %s.", holder.Node.GetName(), verbOf(v.GetHolderFirewall()), evidence.RuleText(v.GetHolderFirewall()))
	default:
		return ""
	}
}

func straySourceLine(v *visit) string {
	stray := v.GetStraySource()
	if stray == nil {
		return ""
	}
	return fmt.Sprintf("The source %s was chosen by the route to %s, and is kept when the packet leaves by %s for %s.",
		stray.GetSource(), v.Addr, stray.GetInterface(), stray.GetDestination())
}

func straySourceFinding(v *visit, service, why string) *finding.Finding {
	stray := v.GetStraySource()
	return &finding.Finding{
		Code: finding.SourceMismatch, Where: finding.Place{Interface: stray.GetInterface()}.Egress(),
		Message:  fmt.Sprintf("%s calls %s from %s, not %s", v.Node.GetName(), service, stray.GetSource(), stray.GetFittingSource()),
		Evidence: []string{say.Rule(v.GetFirewall())[0], straySourceLine(v), why},
		Remedy: fmt.Sprintf("Route %s, or the whole service range, through %s with src %s; or masquerade these connections.",
			v.Addr, stray.GetInterface(), stray.GetFittingSource()),
	}
}
