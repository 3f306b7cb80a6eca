package witness

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// mostEvents bounds the memory of one round. A round that exceeds it is incomplete.
const mostEvents = 1 << 16

// Log is the trace's witness. It records each point that a probe or its answer passes.
type Log struct {
	datagrams
	mark    wire.Mark
	names   map[int]string
	capture bool
	tap     *tap.Tap

	mu       sync.Mutex
	round    *Round
	expected map[wire.Flow][]expectation
	lastHops map[netip.Addr]wire.MAC // by the source of a probe
}

type expectation struct {
	tag      uint32
	answered chan struct{}
}

// OpenLog starts a Log. names gives each device's name by its index.
func OpenLog(interest wire.Interest, names map[int]string, capture bool) (*Log, error) {
	interest.Answers, interest.Unmarked = true, true
	l := &Log{mark: interest.Mark, names: names, capture: capture, lastHops: map[netip.Addr]wire.MAC{}}
	l.begin()
	var err error
	l.tap, err = tap.Open(tap.Config{Points: append(admissionPoints(interest), tap.AllDevices(interest.OnDevices())), Handle: l.record})
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Close stops the Log.
func (l *Log) Close() { l.tap.Close() }

func (l *Log) begin() {
	l.round = &Round{Complete: true, sent: map[wire.Flow][]event{}, received: map[wire.Flow][]event{}, laterFragments: map[uint32]bool{}}
	l.expected = map[wire.Flow][]expectation{}
	l.reset()
}

// EndRound returns what has been seen since the last call, and starts afresh.
func (l *Log) EndRound() *Round {
	complete := l.tap.Drain()
	l.mu.Lock()
	defer l.mu.Unlock()
	round := l.round
	round.Complete = round.Complete && complete
	l.begin()
	return round
}

// Expect returns a channel that is closed when an answer to the probe comes in.
func (l *Log) Expect(flow wire.Flow, tag uint32) <-chan struct{} {
	answered := make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	flow = ownFlow(flow)
	l.expected[flow] = append(l.expected[flow], expectation{tag, answered})
	return answered
}

// LastHop returns the MAC by which an address's probes have come in.
func (l *Log) LastHop(addr netip.Addr) (wire.MAC, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mac, known := l.lastHops[addr]
	return mac, known
}

func (l *Log) record(copied tap.Packet) {
	packet, ok := copied.Recognise(l.mark)
	if !ok && !packet.Unmarked {
		return
	}
	e := event{Packet: packet, admitted: copied.IsAdmitted(), device: l.names[copied.Device], otherHost: copied.OtherHost, vlan: copied.VLAN}
	if !copied.Outgoing {
		e.checksum, e.routers = copied.Checksum(), wire.RoutersPassed(copied.Data)
	}
	if l.capture && !e.admitted {
		e.captured = &pb.CapturedPacket{Interface: e.device, UnixNanos: time.Now().UnixNano(),
			Data: slices.Clone(copied.Data), Length: uint32(copied.Length)}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.round.makeRoom(packet) {
		return
	}
	if packet.LaterFragment {
		l.round.laterFragments[packet.Tag] = true
		return
	}
	if arrives := packet.IsProbe() && !packet.Unmarked && !copied.Outgoing && !e.admitted; arrives && !copied.Unframed && len(l.lastHops) < mostEvents {
		l.lastHops[packet.Flow.Source.Addr()] = copied.Sender
	}
	if packet.IsAnswer() == copied.Outgoing {
		l.round.received[packet.Flow] = append(l.round.received[packet.Flow], e)
		if packet.IsProbe() && e.admitted && packet.Flow.Port.IsOneWay() {
			l.add()
		}
		return
	}
	flow := ownFlow(packet.Flow)
	l.round.sent[flow] = append(l.round.sent[flow], e)
	if !packet.IsAnswer() {
		return
	}
	l.expected[flow] = slices.DeleteFunc(l.expected[flow], func(waiting expectation) bool {
		if packet.Answers(waiting.tag) {
			close(waiting.answered)
		}
		return packet.Answers(waiting.tag)
	})
}

// ownFlow leaves out the source address of a probe from this host, which its own NAT may rewrite,
// and the tunnel in a datagram, which an ICMP error may not quote.
func ownFlow(flow wire.Flow) wire.Flow {
	flow.Source = netip.AddrPortFrom(netip.Addr{}, flow.Source.Port())
	flow.Port = flow.Port.Carrier()
	return flow
}
