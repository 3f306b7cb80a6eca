package probe

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// A SYN proxy answers a SYN itself, with no window. Only a valid acknowledgement makes it open the
// connection to the destination, and it then completes that by itself. So a probe acknowledges it only
// from a reserved port, whose flow the destination has agreed to keep from any service.

var resetsOnlyFilter = wire.ResetsOnlyFilter()

// Reservation holds TCP source ports on every address, so that the kernel gives them to no other client.
type Reservation struct {
	Ports []uint16
	held  []int
}

// Reserve takes as many as count ports.
func Reserve(count int, pick func() uint16) Reservation {
	const attempts = 4
	var r Reservation
	for attempt := 0; attempt < attempts*count && len(r.Ports) < count; attempt++ {
		number := pick()
		if fd, err := holdPort(number); err == nil {
			r.Ports, r.held = append(r.Ports, number), append(r.held, fd)
		}
	}
	return r
}

func holdPort(number uint16) (int, error) {
	every := netip.IPv6Unspecified()
	fd, err := openSocket(every, unix.SOCK_STREAM, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		every = netip.IPv4Unspecified()
		fd, err = openSocket(every, unix.SOCK_STREAM, 0)
	}
	if err != nil {
		return -1, err
	}
	if every.Is6() {
		err = rawsyscall.SetOption(fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, int32(0))
	}
	// It is bound alone, which shows that the port is free, and only then shared with the probes.
	if err = errors.Join(err, rawsyscall.Bind(fd, netip.AddrPortFrom(every, number)), sharePort(fd)); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func sharePort(fd int) error {
	return rawsyscall.SetOption(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, int32(1))
}

// Release frees the ports.
func (r *Reservation) Release() {
	for _, fd := range r.held {
		unix.Close(fd)
	}
	*r = Reservation{}
}

func (c *call) metProxy() bool { return c.synAck != nil && c.synAck.Proxy }

// mayOpenProxy reports whether the call has yet to acknowledge a proxy's SYN-ACK.
func (c *call) mayOpenProxy() bool {
	return c.ThroughProxy && c.metProxy() && c.acknowledged.IsZero()
}

// openProxy acknowledges the SYN-ACK.
func (h *halfOpener) openProxy(c *call) {
	c.acknowledged = time.Now()
	_ = h.raw.send(c.Probe, h.mark.Acknowledgement(c.Flow, *c.synAck)) // The witness shows whether it left.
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
