package plan

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
)

// NodePorts returns the ports that stand for Kubernetes' default range of NodePorts, which must be
// open. A port that is named by itself may be meant for a service on the host, and is left out.
func (p Plan) NodePorts() []port.Port {
	const first, last = 30000, 32767
	return each.Where(p.Ports, func(candidate port.Port) bool {
		within := func(r port.Range) bool { return r.Contains(candidate) && first <= r.First && r.Last <= last }
		bars := func(rule Rule) bool {
			return rule.GetExpect() == pb.Expectation_EXPECTATION_BLOCKED && slices.ContainsFunc(rule.Ranges, func(r port.Range) bool { return r.Contains(candidate) })
		}
		return slices.ContainsFunc(p.policy.Ranges, within) && !p.policy.Named(candidate) && !slices.ContainsFunc(p.policy.Rules, bars)
	})
}
