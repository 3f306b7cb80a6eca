package probe

import (
	"context"
	"net/netip"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// SendForeign sends a crafted probe from a source that the host need not hold, by the route of an
// address that it does. Nothing comes back.
func (s Sender) SendForeign(ctx context.Context, p *Probe, own netip.Addr) {
	if !s.Pace.Await(ctx) {
		return
	}
	p.setSourcePort(s.PickPort())
	p.Tag = newTag()
	routed := *p
	routed.Flow.Source = netip.AddrPortFrom(own, 0)
	p.Outcome = transmit(&routed, s.Mark.Probe(p.Flow, p.Tag, 0), nil)
	if p.Flow.Port.IsTCP() {
		transmit(&routed, wire.Reset(p.Flow, p.Tag), nil)
	}
}
