package probe

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// call is a probe with its socket.
type call struct {
	*Probe
	socket
	reusable bool // Its socket is as good as any other from its address.
	sent     time.Time

	synAck    *wire.Packet // as the raw socket read it
	completed bool         // A stand-in has answered, and the socket is connected.
	// acknowledged is when a SYN proxy's SYN-ACK was.
	acknowledged time.Time
	heard        uint32 // SYN-ACKs, and acknowledgements without a window
}

// newCall gives a probe an idle socket, or room to open one. It waits for other senders only while
// there is no call of its own to attend to, and otherwise returns nil.
func (d *dialer) newCall(ctx context.Context, p *Probe) *call {
	c := &call{Probe: p, socket: unopened, reusable: p.Flow.Port.IsTCP() && p.Flow.Source.Port() == 0 && !p.Unbound && !p.Once && p.Size == 0}
	source := p.Flow.Source.Addr()
	if idle := d.idle[source]; c.reusable && len(idle) > 0 {
		c.socket, d.idle[source] = idle[len(idle)-1], idle[:len(idle)-1]
		return c
	}
	if d.Sockets.TryAcquire(1) {
		return c
	}
	d.discardIdle()
	if len(d.calls) == 0 && d.Sockets.Acquire(ctx, 1) == nil {
		return c
	}
	return nil
}

// send starts a call. It returns false if the outcome is final.
func (d *dialer) send(c *call) bool {
	if c.socket == unopened {
		var err error
		if c.socket, err = d.open(c.Probe); err != nil {
			c.Outcome = c.setupOutcome(err)
			return false
		}
	}
	if c.Flow.Port.IsFragile() && !c.filtered {
		c.Outcome = pb.Outcome_OUTCOME_UNSAFE
		return false
	}
	c.sent = time.Now()
	err := rawsyscall.Connect(c.fd, netip.AddrPortFrom(c.Flow.Destination, c.Flow.Port.Number))
	if err == nil && !c.Flow.Port.IsTCP() {
		err = unix.Sendto(c.fd, d.content(c.Probe), 0, nil)
	}
	c.Outcome = sendOutcome(err)
	c.noteSource()
	if c.Outcome != pb.Outcome_OUTCOME_SENT || c.Flow.Port.IsOneWay() {
		return false
	}
	if d.halfOpener != nil && c.Flow.Port.IsTCP() {
		d.halfOpener.waiting[c.Flow] = c
	}
	return true
}

func (s Sender) content(p *Probe) []byte {
	if p.Empty {
		return nil
	}
	p.Tag = newTag()
	return s.Mark.Message(p.Flow, p.Tag)
}

// noteSource enters the address and the port that the kernel has picked.
func (c *call) noteSource() {
	if !c.Unbound && c.Flow.Source.Port() != 0 {
		return
	}
	local, err := rawsyscall.LocalAddress(c.fd)
	switch {
	case err != nil:
	case local.Addr().IsUnspecified(): // The kernel forgets its choice when a connection fails.
		c.setSourcePort(local.Port())
	default:
		c.Flow.Source = local
	}
}

func (c *call) awaitedEvent() int16 {
	if c.Flow.Port.IsTCP() {
		return unix.POLLOUT
	}
	return unix.POLLIN
}

// readEcho looks through what the socket holds: a raw one gets all the peer's ICMP.
func (s Sender) readEcho(c *call) bool {
	buffer := make([]byte, 128)
	for {
		n, err := unix.Read(c.fd, buffer)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		if err != nil {
			c.Outcome = pb.Outcome_OUTCOME_UNREACHABLE
			return true
		}
		reply, ok := s.Mark.Parse(buffer[:n]) // Only a raw IPv4 socket includes the IP header.
		if !ok {
			segment := wire.Segment{Protocol: c.Flow.IPProtocol(), Source: c.Flow.Destination, Data: buffer[:n]}
			reply, ok = s.Mark.ParseSegment(segment)
		}
		if ok && reply.Answer == pb.AnswerKind_ANSWER_KIND_ACCEPT && reply.Tag == c.Tag {
			c.Outcome, c.RoundTrip = pb.Outcome_OUTCOME_ANSWERED, time.Since(c.sent)
			return true
		}
	}
}

// hangUp ends a call that has its outcome.
func (d *dialer) hangUp(c *call) {
	if d.halfOpener != nil {
		delete(d.halfOpener.waiting, c.Flow)
	}
	c.discountProxy()
	// A stand-in has had the handshake's last packet, which is the follow-up.
	c.FollowUp = c.completed && c.FollowUp && c.Size == 0 || !c.completed && c.synAck != nil && d.halfOpener.end(c)
	d.learn(c.Probe)
	d.padder.follow(c.Probe)
	if c.reusable && c.filtered && rawsyscall.Disconnect(c.fd) == nil && markTCP(c.fd, d.Mark) == nil { // Disconnecting clears both marks.
		c.drops = dropsOf(c.fd)
		d.putBack(c)
	} else {
		d.discard(c.socket)
	}
}

// putBack returns what newCall gave.
func (d *dialer) putBack(c *call) {
	if c.socket == unopened {
		d.discard(c.socket)
		return
	}
	source := c.Flow.Source.Addr()
	d.idle[source] = append(d.idle[source], c.socket)
}

func (d *dialer) discard(s socket) {
	if s != unopened {
		rawsyscall.Close(s.fd)
	}
	d.Sockets.Release(1)
}

func (d *dialer) discardIdle() {
	for _, sockets := range d.idle {
		for _, s := range sockets {
			d.discard(s)
		}
	}
	clear(d.idle)
}
