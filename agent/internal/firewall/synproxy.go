package firewall

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func (r *Ruleset) proxiesToItself(syn Packet) bool {
	if !syn.isTraceable() {
		return false
	}
	proxied := syn
	proxied.Direction, proxied.Devices = Outbound, []Device{{Index: 1, Name: "lo"}}
	in, out := r.walk(syn, paths{{}}), r.walk(proxied, paths{{}})
	return !in.abandoned && !out.abandoned && slices.ContainsFunc(in.stops, stop.isSYNProxy) &&
		!slices.ContainsFunc(slices.Concat(in.stops, out.stops), stop.mayDivert)
}

func (s stop) mayDivert() bool {
	return s.action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT || s.action == pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED && !s.isSYNProxy()
}

func (s stop) isSYNProxy() bool {
	return s.site.rule != nil && slices.ContainsFunc(s.site.rule.Statements, func(statement rules.Statement) bool {
		handoff, ok := statement.(rules.Handoff)
		return ok && (strings.HasPrefix(handoff.Text, "synproxy") || handoff.Text == `xt target "SYNPROXY"`)
	})
}
