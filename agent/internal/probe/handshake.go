package probe

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// A TCP probe leaves by an ordinary socket, and must hand no service a connection.
//
// So its socket has a filter that drops every SYN-ACK but a stand-in's, and the count of drops shows
// that one came. With CAP_NET_RAW a raw socket reads it too, and the probe answers it with a crafted
// follow-up and a reset. Where the kernel allows no filter, it is told to delay the handshake's last
// packet, and the socket is reset before that goes.

var sparingFilter, deafFilter = wire.SparingFilter(), wire.DeafFilter()

// prepareTCP sets a new socket's options.
func (s *socket) prepareTCP(mark wire.Mark, p *Probe) error {
	fd, filter := s.fd, sparingFilter
	switch {
	case p.ThroughProxy:
		filter = resetsOnlyFilter
	case p.Size > 0: // The kernel's own acknowledgement would pass for the padded one.
		filter = deafFilter
	}
	_, err := rawsyscall.GetOption[rawsyscall.Memory](fd, unix.SOL_SOCKET, unix.SO_MEMINFO) // Linux 4.12 has it.
	if err == nil {
		err = tap.AttachFilter(fd, filter)
	}
	s.filtered = err == nil
	if !s.filtered && !IsShortage(err) {
		err = rawsyscall.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, int32(0))
	}
	return errors.Join(err, markTCP(fd, mark),
		// Closing with a reset leaves no TIME_WAIT at either end.
		rawsyscall.SetOption(fd, unix.SOL_SOCKET, unix.SO_LINGER, unix.Linger{Onoff: 1}))
}

func markTCP(fd int, mark wire.Mark) error {
	return errors.Join(
		rawsyscall.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_MAXSEG, int32(mark.MSS())),
		rawsyscall.SetOption(fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, int32(mark.SocketWindow())))
}

// settleHandshake reads the outcome of a socket that is ready. It returns false if it has none.
func (c *call) settleHandshake() bool {
	info, err := rawsyscall.GetOption[unix.TCPInfo](c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return false
	}
	// The kernel's measurement leaves out the time that the agent waited for a CPU. It outlasts a
	// reset, and before the answer it may be an earlier connection's.
	if info.State != unix.BPF_TCP_SYN_SENT && info.Bytes_acked > 0 {
		c.RoundTrip = time.Duration(info.Rtt) * time.Microsecond
	}
	if info.State == unix.BPF_TCP_ESTABLISHED || info.State == unix.BPF_TCP_CLOSE_WAIT {
		c.Outcome, c.completed = pb.Outcome_OUTCOME_ANSWERED, c.filtered || info.Snd_wnd == wire.StandInWindow
		if c.completed && !c.filtered {
			_ = rawsyscall.SetOption(c.fd, unix.IPPROTO_TCP, unix.TCP_QUICKACK, int32(1)) // Without it, the path is in doubt.
		}
		return true
	}
	errno, err := rawsyscall.GetOption[int32](c.fd, unix.SOL_SOCKET, unix.SO_ERROR)
	if err != nil {
		return false
	}
	switch unix.Errno(errno) {
	case 0, unix.ECONNRESET, unix.EPIPE: // The peer may have hung up already.
		c.Outcome = pb.Outcome_OUTCOME_ANSWERED
	case unix.ECONNREFUSED:
		c.Outcome, c.RoundTrip = pb.Outcome_OUTCOME_REFUSED, time.Since(c.sent)
	case unix.ETIMEDOUT:
		c.Outcome = pb.Outcome_OUTCOME_TIMEOUT
	default:
		c.Outcome = pb.Outcome_OUTCOME_UNREACHABLE
	}
	return true
}

// refusedAnswer reports whether the socket's filter has dropped a SYN-ACK in this call.
func (c *call) refusedAnswer() bool { return c.filtered && dropsOf(c.fd) != c.drops }

func dropsOf(fd int) uint32 {
	memory, _ := rawsyscall.GetOption[rawsyscall.Memory](fd, unix.SOL_SOCKET, unix.SO_MEMINFO) // prepareTCP has tried it.
	return memory.Drops
}

// halfOpener reads the SYN-ACKs that no socket is given, and ends their handshakes.
type halfOpener struct {
	mark    wire.Mark
	answers *tap.Tap
	raw     rawSender
	waiting map[wire.Flow]*call
}

// newHalfOpener needs CAP_NET_RAW.
func newHalfOpener(interest wire.Interest) (*halfOpener, error) {
	h := &halfOpener{mark: interest.Mark, raw: rawSender{probesMTU: true}, waiting: map[wire.Flow]*call{}}
	var points []tap.Point
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		points = append(points, tap.Admitted(family, unix.IPPROTO_TCP, interest.SYNACKs(family)).Timed())
	}
	var err error
	if h.answers, err = tap.Open(tap.Config{Points: points, Handle: h.hear, OnDemand: true}); err != nil {
		return nil, err
	}
	return h, nil
}

func (h *halfOpener) close() {
	h.answers.Close()
	h.raw.close()
}

func (h *halfOpener) hear(copied tap.Packet) {
	packet, ok := copied.Recognise(h.mark)
	if packet.FollowUp { // It is the proxy's, so it travels against the probe's flow.
		packet.Flow = packet.Flow.Reverse()
	}
	c := h.waiting[packet.Flow]
	if !ok || c == nil {
		return
	}
	c.heard++
	if c.synAck == nil && !packet.FollowUp {
		c.synAck, c.RoundTrip = &packet, max(copied.Arrived.Sub(c.sent), time.Nanosecond)
	}
}

// end sends the follow-up, if the call wants one, and the reset. It reports whether a follow-up was
// handed to the kernel: the host's own firewall may still drop it, which the witness then shows.
func (h *halfOpener) end(c *call) (followedUp bool) {
	reset := wire.Reset(c.Flow, c.synAck.Tag)
	if c.FollowUp {
		sent, err := h.raw.send(c.Probe, h.mark.FollowUp(c.Flow, *c.synAck, c.Size), reset)
		if followedUp = err == nil || sendOutcome(err) == pb.Outcome_OUTCOME_DENIED; sent > 0 {
			return followedUp
		}
	}
	_, _ = h.raw.send(c.Probe, reset) // If it fails, the kernel resets the SYN-ACK that is sent again.
	return followedUp
}
