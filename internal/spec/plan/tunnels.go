package plan

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// sparingTunnels leaves out a UDP port that only a blocked range asks for, where a tunnel needs it:
// a firewall opens a tunnel by its port.
func (d *demands) sparingTunnels(rules []int, ports []port.Port) []port.Port {
	tunnels := each.Where(ports, func(p port.Port) bool {
		return p.IsTunnel() && slices.ContainsFunc(rules, func(i int) bool { return !evidence.Bars(d.Rules[i].GetExpect()) && d.Rules[i].has(p) })
	})
	return each.Where(ports, func(p port.Port) bool {
		return !p.IsUDP() || !slices.ContainsFunc(tunnels, func(tunnel port.Port) bool { return tunnel.Carrier() == p }) ||
			slices.ContainsFunc(rules, func(i int) bool {
				return slices.Contains(d.Rules[i].Ranges, p.Range()) || !evidence.Bars(d.Rules[i].GetExpect()) && d.Rules[i].has(p)
			})
	})
}
