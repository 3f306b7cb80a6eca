package probe

import (
	"time"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// A SYN proxy answers a SYN itself, with no window. Only a valid acknowledgement makes it open the
// connection to the destination, and it then completes that by itself. So a probe acknowledges it only
// from a reserved port, whose flow the destination has agreed to keep from any service.

var resetsOnlyFilter = wire.ResetsOnlyFilter()

func (c *call) metProxy() bool { return c.synAck != nil && c.synAck.Proxy }

// mayOpenProxy reports whether the call has yet to acknowledge a proxy's SYN-ACK.
func (c *call) mayOpenProxy() bool {
	return c.ThroughProxy && c.metProxy() && c.acknowledged.IsZero()
}

// openProxy acknowledges the SYN-ACK.
func (h *halfOpener) openProxy(c *call) {
	c.acknowledged = time.Now()
	_, _ = h.raw.send(c.Probe, h.mark.Acknowledgement(c.Flow, *c.synAck)) // The witness shows whether it left.
}

// proxyOpened reports whether the socket has dropped more than the raw socket has heard, which
// it does before TCP. That is the proxy opening its window, once the destination has accepted.
func (h *halfOpener) proxyOpened(c *call) bool {
	dropped := dropsOf(c.fd) - c.drops
	h.answers.Drain()
	return dropped > c.heard
}

// discountProxy keeps a proxy's own answer from passing for the destination's.
func (c *call) discountProxy() {
	c.ThroughProxy = !c.acknowledged.IsZero()
	if !c.metProxy() {
		return
	}
	c.HalfOpened, c.RoundTrip = false, 0
	switch answered := c.Outcome == pb.Outcome_OUTCOME_ANSWERED; {
	case answered && c.ThroughProxy:
		c.RoundTrip = time.Since(c.acknowledged)
	case answered:
		c.Outcome, c.FollowUp = pb.Outcome_OUTCOME_PROXIED, false
	default:
		c.FollowUp = false
	}
}
