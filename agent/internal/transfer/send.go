package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"net"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// warmUp is left out of the rate: TCP is still finding it, and a shaper lets a burst through.
	warmUp = 250 * time.Millisecond
	// The rate is taken over shortestWindow, and on a slow link over as long as fewestBytes take.
	shortestWindow = 750 * time.Millisecond
	fewestBytes    = 2 << 20

	chunkSize = 256 << 10
	// lookEvery is how often the sender looks at connections that have no room for more.
	lookEvery = 10 * time.Millisecond
)

// Bounds is how long data may flow, and how much.
type Bounds struct {
	Longest time.Duration
	Bytes   uint64
}

// Within returns what an order asks for, within the agent's own bounds.
func Within(order *pb.RateLoadOrder) Bounds {
	b := Bounds{Longest, MostBytes}
	if asked := order.GetLongest().AsDuration(); asked > 0 {
		b.Longest = min(asked, b.Longest)
	}
	if asked := order.GetMostBytes(); asked > 0 {
		b.Bytes = min(asked, b.Bytes)
	}
	return b
}

// reading is the kernel's counts for all the connections at one moment.
type reading struct {
	at              time.Time
	delivered, sent uint64
	windowFull      time.Duration // of the average connection
	dry             bool          // Half of them or more have next to nothing left to send.
	roundTripMicros uint32
	retransmissions uint32
}

type sender struct {
	fds     []int
	bounds  Bounds
	chunk   []byte
	written uint64
	full    map[int]bool // the descriptors whose last write found too little room
}

// Send fills some of the connections until it has their rate, or meets a bound.
func (e *End) Send(ctx context.Context, order *pb.RateLoadOrder) (*pb.Load, *pb.TransferEnd, error) {
	conns, cable := e.keepOnly(order.GetSourcePorts())
	if !e.sends || len(conns) == 0 {
		return nil, nil, errors.New("it has no such connection to send on")
	}
	s := &sender{fds: descriptors(conns), bounds: Within(order), chunk: make([]byte, chunkSize), full: map[int]bool{}}
	rand.Read(s.chunk) // A link that compresses would flatter zeros.
	meter := startMeter(cable, true)
	load, sent, err := s.run(ctx)
	return load, meter.stop(sent), err
}

// descriptors are good until the end is closed, which only the goroutine that uses them does.
func descriptors(conns []*net.TCPConn) (fds []int) {
	for _, conn := range conns {
		_ = onSocket(conn, func(fd int) error { // It fails only on a closed connection.
			fds = append(fds, fd)
			return nil
		})
	}
	return fds
}

func (s *sender) run(ctx context.Context) (load *pb.Load, sent uint64, err error) {
	first, err := s.read()
	begin, last, warm := first, first, false
	var behind time.Duration
	for err == nil && !s.done(first, begin, last, warm) {
		if err = errors.Join(ctx.Err(), s.fill()); err != nil {
			break
		}
		previous := last
		if last, err = s.read(); last.dry {
			behind += last.at.Sub(previous.at)
		}
		if !warm && s.warm(first, last) && !s.done(first, begin, last, warm) {
			begin, warm, behind = last, true, 0
		}
	}
	if err != nil {
		return nil, 0, err
	}
	window := last.at.Sub(begin.at)
	return &pb.Load{
		BitsPerSecond: bitsPerSecond(last.delivered-min(begin.delivered, last.delivered), window),
		Bytes:         last.delivered - first.delivered, Duration: durationpb.New(last.at.Sub(first.at)),
		SenderBehindPercent: percent(behind, window), ReceiverBehindPercent: percent(last.windowFull-begin.windowFull, window),
		RoundTripMicros: last.roundTripMicros, Retransmissions: last.retransmissions,
	}, last.sent, nil
}

func (s *sender) warm(first, last reading) bool {
	return last.at.Sub(first.at) >= min(warmUp, s.bounds.Longest/4) || s.written >= s.bounds.Bytes/4
}

func (s *sender) done(first, begin, last reading, warm bool) bool {
	measured := warm && last.at.Sub(begin.at) >= shortestWindow && last.delivered >= begin.delivered+fewestBytes
	spent := s.written >= s.bounds.Bytes && last.dry
	return measured || spent || last.at.Sub(first.at) >= s.bounds.Longest
}

// fill tops the connections up, and then waits a moment for one to have room. It writes to each in
// turn and for a bounded time, so that a fast one starves neither the others nor the readings.
func (s *sender) fill() error {
	for begun := time.Now(); time.Since(begun) < lookEvery; {
		before := s.written
		for _, fd := range s.fds {
			n, err := unix.SendmsgN(fd, s.chunk[:min(chunkSize, s.bounds.Bytes-s.written)], nil, nil, unix.MSG_NOSIGNAL)
			if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
				return err
			}
			s.written += uint64(max(n, 0))
			s.full[fd] = n < chunkSize && s.written < s.bounds.Bytes
		}
		if s.written == before {
			s.awaitRoom()
			break
		}
	}
	return nil
}

func (s *sender) awaitRoom() {
	var polls []unix.PollFd
	if s.written < s.bounds.Bytes {
		for _, fd := range s.fds {
			polls = append(polls, unix.PollFd{Fd: int32(fd), Events: unix.POLLOUT})
		}
	}
	_, _ = unix.Poll(polls, int(lookEvery.Milliseconds())) // A signal only shortens the wait.
}

func (s *sender) read() (reading, error) {
	r, dry := reading{roundTripMicros: math.MaxUint32}, 0
	for _, fd := range s.fds {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err != nil {
			return r, err
		}
		r.delivered += info.Bytes_acked + uint64(info.Sacked)*uint64(info.Snd_mss) // What has arrived beyond a gap counts.
		r.sent += max(info.Bytes_sent, info.Bytes_acked)
		r.windowFull += time.Duration(info.Rwnd_limited) * time.Microsecond / time.Duration(len(s.fds))
		r.roundTripMicros, r.retransmissions = min(r.roundTripMicros, info.Min_rtt), r.retransmissions+info.Total_retrans
		// A sender that only just keeps up has its last write waiting, and no more.
		if info.Notsent_bytes == 0 || info.Notsent_bytes <= chunkSize && !s.full[fd] {
			dry++
		}
	}
	r.at, r.dry = time.Now(), 2*dry >= len(s.fds)
	return r, nil
}

func bitsPerSecond(bytes uint64, during time.Duration) uint64 {
	return uint64(8 * float64(bytes) / max(during, time.Microsecond).Seconds())
}

func percent(part, whole time.Duration) uint32 {
	return uint32(min(max(100*part/max(whole, 1), 0), 100))
}
