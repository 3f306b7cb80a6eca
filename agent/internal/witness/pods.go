package witness

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/agent/internal/drops"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// The bounds on what a PodLog keeps of one round.
const (
	mostStreams   = 1 << 15
	mostCrossings = 16
)

// PodLog follows the probes of the pod network through a node: across each device, bare or in a tunnel.
type PodLog struct {
	mark  wire.Mark
	names map[int]string
	tap   *tap.Tap

	mu      sync.Mutex
	streams map[wire.Stream]*streamLog
	tagged  map[uint32][]wire.Stream
	awaited map[wire.Stream]chan struct{}
	crossed int
	missed  bool
}

type streamLog struct {
	tag       uint32
	crossings []crossing
	admitted  bool
	drop      *pb.Drop
	refusal   wire.Packet // the ICMP error that it drew
}

// crossing has its place among those of all streams, since NAT makes two streams of one packet.
type crossing struct {
	*pb.Crossing
	serial int
}

// WatchPods opens a PodLog on a host whose devices have these names.
func WatchPods(interest wire.PodInterest, names map[int]string) (*PodLog, error) {
	l := &PodLog{mark: interest.Mark, names: names}
	l.Forget()
	var err error
	l.tap, err = tap.Open(tap.Config{Handle: l.record, Points: []tap.Point{
		tap.AllDevices(interest.OnDevices()),
		tap.Admitted(unix.AF_INET, unix.IPPROTO_TCP, interest.OnRawSocket(unix.AF_INET)),
		tap.Admitted(unix.AF_INET6, unix.IPPROTO_TCP, interest.OnRawSocket(unix.AF_INET6)),
	}})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Close ends the watch.
func (l *PodLog) Close() { l.tap.Close() }

// Forget begins a round.
func (l *PodLog) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streams, l.tagged, l.awaited = map[wire.Stream]*streamLog{}, map[uint32][]wire.Stream{}, map[wire.Stream]chan struct{}{}
	l.missed = false
}

func (l *PodLog) record(copied tap.Packet) {
	g, ok := l.mark.Glimpse(copied.Data)
	if copied.Segment != nil {
		g, ok = l.mark.GlimpseSegment(*copied.Segment)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !ok {
		l.recordRefusal(copied)
		return
	}
	s := l.logOf(g)
	if copied.IsAdmitted() {
		s.admitted = true
		l.wake(g.Reverse())
		return
	}
	crossed := &pb.Crossing{
		Interface: l.names[copied.Device], Outgoing: copied.Outgoing, OtherHost: copied.OtherHost, Outer: g.Outer,
	}
	if !copied.Outgoing {
		sum := copied.Checksum()
		crossed.BadChecksum = sum == wire.ChecksumWrong || sum == wire.ChecksumUnfinished
		// A tunnel's own sum is right only once the inner one is finished.
		crossed.OddChecksum = g.Outer == nil && wire.ChecksumOf(copied.Data) == wire.ChecksumWrong
	}
	repeated := slices.ContainsFunc(s.crossings, func(c crossing) bool { return proto.Equal(c.Crossing, crossed) })
	if !repeated && len(s.crossings) < mostCrossings {
		s.crossings = append(s.crossings, crossing{crossed, l.crossed})
		l.crossed++
	}
}

func (l *PodLog) recordRefusal(copied tap.Packet) {
	packet, ok := copied.Recognise(l.mark)
	if s := l.streams[packet.Flow.Stream()]; ok && s != nil && packet.ErrorFrom.IsValid() {
		s.refusal = packet
		l.wake(packet.Flow.Stream())
	}
}

// logOf returns one that is kept nowhere if the log is full.
func (l *PodLog) logOf(g wire.Glimpse) *streamLog {
	s := l.streams[g.Stream]
	if s != nil {
		return s
	}
	s = &streamLog{tag: g.Tag}
	if len(l.streams) >= mostStreams {
		l.missed = true
		return s
	}
	l.streams[g.Stream] = s
	if g.Tag != 0 {
		l.tagged[g.Tag] = append(l.tagged[g.Tag], g.Stream)
	}
	return s
}

// Dropped records that the kernel has discarded a packet, if that may be the run's.
func (l *PodLog) Dropped(d drops.Drop) {
	if g, ok := l.mark.Glimpse(d.Packet); ok {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.logOf(g).drop = &pb.Drop{Reason: d.Reason, Function: words.Clean(d.Function), Interface: l.names[d.Device], ByXdp: d.ByXDP()}
	}
}

// Expect returns a channel that is closed when the host's own probe is answered or refused.
func (l *PodLog) Expect(flow wire.Flow, _ uint32) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	answered := make(chan struct{})
	l.awaited[flow.Stream()] = answered
	return answered
}

func (l *PodLog) wake(probe wire.Stream) {
	if answered := l.awaited[probe]; answered != nil {
		close(answered)
		delete(l.awaited, probe)
	}
}

// Sought is a probe by its first packet, and by its tag if that is known.
type Sought struct {
	wire.Stream
	Tag uint32
}

// Await returns when all of some probes have been seen, or patience or ctx ends. The log then has
// all that the kernel has copied.
func (l *PodLog) Await(ctx context.Context, probes []Sought, patience time.Duration) {
	const pause = 5 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		complete := l.tap.Drain()
		l.mu.Lock()
		l.missed = l.missed || !complete
		unseen := slices.ContainsFunc(probes, func(p Sought) bool { return len(l.formsOf(p)) == 0 })
		l.mu.Unlock()
		if !unseen || ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// formsOf returns the streams as which a probe's first packet was seen.
func (l *PodLog) formsOf(p Sought) (forms []wire.Stream) {
	if own := l.streams[p.Stream]; own != nil {
		forms, p.Tag = append(forms, p.Stream), own.tag
	}
	for _, other := range l.tagged[p.Tag] {
		if other != p.Stream && other.Destination.Addr() == p.Destination.Addr() {
			forms = append(forms, other)
		}
	}
	return forms
}

// Account returns what was seen of a probe: of its handshake, or with data set of what followed.
// It also returns the source that the probe had when it was last seen.
func (l *PodLog) Account(p Sought, data bool) (account *pb.PodAccount, source netip.AddrPort) {
	l.mu.Lock()
	defer l.mu.Unlock()
	account, source = &pb.PodAccount{Complete: !l.missed}, p.Source
	var requests, answers []wire.Stream
	for _, form := range l.formsOf(p) {
		s := l.streams[form]
		account.Tag, source = s.tag, form.Source
		if s.refusal.ErrorFrom.IsValid() {
			account.Error, account.ErrorFrom = s.refusal.Answer, s.refusal.ErrorFrom.String()
		}
		form.Data = data
		requests, answers = append(requests, form), append(answers, form.Reverse())
	}
	account.Request, account.Answer = l.passage(requests, p.Source.Addr()), l.passage(answers, p.Destination.Addr())
	return account, source
}

func (l *PodLog) passage(forms []wire.Stream, source netip.Addr) *pb.Passage {
	passage := new(pb.Passage)
	var crossings []crossing
	for _, form := range forms {
		s := l.streams[form]
		if s == nil {
			continue
		}
		for _, c := range s.crossings {
			c.Crossing = proto.CloneOf(c.Crossing)
			if form.Source.Addr() != source {
				c.TranslatedSource = form.Source.Addr().String()
			}
			crossings = append(crossings, c)
		}
		passage.Admitted = passage.GetAdmitted() || s.admitted
		if s.drop != nil {
			passage.Drop = s.drop
		}
	}
	slices.SortStableFunc(crossings, func(a, b crossing) int { return a.serial - b.serial })
	for _, c := range crossings {
		passage.Crossings = append(passage.Crossings, c.Crossing)
	}
	return passage
}
