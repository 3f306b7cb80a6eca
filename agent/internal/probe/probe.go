package probe

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Probe is one probe to send, and afterwards what its sender could tell.
type Probe struct {
	// VRF is the device of the VRF that the source address is in, if it is in one.
	VRF *pb.Link

	// Flow's source port is a wish, and zero leaves the choice open. Sending sets what was used.
	Flow     wire.Flow
	Unbound  bool          // Let the kernel pick the source address.
	Empty    bool          // A datagram must carry no data.
	FollowUp bool          // Acknowledge a SYN-ACK. Sending clears it if that was not done.
	Once     bool          // A socket must not send its SYN again.
	Size     int           // to pad a crafted packet or a follow-up to
	Frame    *Frame        // to put a crafted packet straight on a device
	Delay    time.Duration // from the start, at the least
	// Fragmented has a crafted datagram sent in two packets.
	Fragmented bool
	// Steering holds for a crafted packet that is no frame.
	Steering wire.Steering
	// AsAnswer has it look like an answer. Flow is then the way back, from the port under test.
	AsAnswer bool
	// ThroughProxy has a SYN proxy's SYN-ACK acknowledged. The source port must be reserved. Sending
	// clears it if that was not done.
	ThroughProxy bool
	// Padded is a crafted packet on the same path, for Dial to send if the probe is not seen to fail.
	Padded *Probe

	// HalfOpened says that a SYN-ACK came, which TCP was not shown.
	HalfOpened bool
	Connected  bool // An echo's handshake was completed.
	Outcome    pb.Outcome
	Tag        uint32
	RoundTrip  time.Duration
	Shortage   error // It was not sent, because the host ran out of something.
}

// Frame is the way of a probe that is pinned to a device.
type Frame struct {
	Device   int
	Envelope wire.Envelope
}

// Sender holds what the probes of one order have in common.
type Sender struct {
	Mark wire.Mark
	// Ports is every port that the run probes.
	Ports []port.Port
	// Patience is how long to wait for each answer.
	Patience time.Duration
	// Lost ends that wait early.
	Lost *Lost
	// Gap is how long a probe may stay unanswered before the next one to its address and port is
	// sent. Answered or not, a service thus has one handshake from this host to deal with at a time.
	Gap time.Duration
	// PickPort returns a random source port.
	PickPort func() uint16
	// Pace and Sockets are shared with the host's other senders. Sockets has room for at least two.
	Pace    *Pace
	Sockets *semaphore.Weighted
}

// lane is the probes that go one after another.
type lane struct {
	destination netip.Addr
	port        port.Port
}

func (p *Probe) lane() lane { return lane{p.Flow.Destination, p.Flow.Port} }

func (p *Probe) setSourcePort(number uint16) {
	p.Flow.Source = netip.AddrPortFrom(p.Flow.Source.Addr(), number)
}

// newTag is never zero, which stands for none.
func newTag() uint32 { return rand.Uint32() | 1 }

// bind takes the probe's source port, or if that is in use or not given, a random one. The
// kernel's own choice will not do: it is always odd for bind and even for connect, and a switch
// that hashes on the lowest bit would put every flow on one link.
func (s Sender) bind(fd int, p *Probe) (err error) {
	const attempts = 16
	number := p.Flow.Source.Port()
	for range attempts {
		if number == 0 {
			number = s.PickPort()
		}
		p.setSourcePort(number)
		if err = rawsyscall.Bind(fd, p.Flow.Source); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
		number = 0
	}
	return err
}

func openSocket(addr netip.Addr, kind, protocol int) (int, error) {
	family := unix.AF_INET6
	if addr.Is4() {
		family = unix.AF_INET
	}
	return unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
}

// enterVRF does what `ip vrf exec` does for a program. Outside its VRF an address cannot be bound.
func (p *Probe) enterVRF(fd int) error {
	if p.VRF == nil {
		return nil
	}
	return unix.BindToDevice(fd, p.VRF.GetName())
}

// IsShortage reports whether an error means that the host has run out of descriptors or memory.
func IsShortage(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOBUFS)
}

// Shortage returns the first shortage that kept one of the probes from being sent.
func Shortage(probes []*Probe) error {
	for _, p := range probes {
		if p.Shortage != nil {
			return p.Shortage
		}
	}
	return nil
}

// setupOutcome interprets an error in opening or binding the probe's socket.
func (p *Probe) setupOutcome(err error) pb.Outcome {
	if IsShortage(err) {
		p.Shortage = err
	}
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return pb.Outcome_OUTCOME_ADDRESS_UNUSABLE
	}
	return pb.Outcome_OUTCOME_NOT_SENT
}

// sendOutcome interprets the result of a connect or a send.
func sendOutcome(err error) pb.Outcome {
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case 0, unix.EINPROGRESS:
		return pb.Outcome_OUTCOME_SENT
	case unix.ENOKEY, unix.EDESTADDRREQ: // WireGuard took it, and has no peer or no endpoint for it.
		return pb.Outcome_OUTCOME_SENT
	case unix.ECONNREFUSED:
		return pb.Outcome_OUTCOME_REFUSED
	case unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EINVAL, unix.EACCES, unix.ENETDOWN:
		return pb.Outcome_OUTCOME_NO_ROUTE
	case unix.EPERM, unix.ENOBUFS:
		return pb.Outcome_OUTCOME_DENIED
	default:
		return pb.Outcome_OUTCOME_NOT_SENT
	}
}
