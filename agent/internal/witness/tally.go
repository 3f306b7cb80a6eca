package witness

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// Nothing waits for a handshake to be noted, as Await does for a datagram.
	readHandshakesEvery, readDatagramsEvery = time.Second, 10 * time.Millisecond
	// mostTalliedPairs bounds memory against forged sources. A path left out is traced instead.
	mostTalliedPairs = 1 << 16
)

// Tally is the sweep's witness. It notes only which probes were admitted, which proves delivery
// of a datagram, and shows that a handshake was answered by this host and not by another.
type Tally struct {
	datagrams
	mark      wire.Mark
	ports     []port.Port
	positions map[port.Port]uint32
	tap       *tap.Tap

	mu       sync.Mutex
	admitted map[[2]netip.Addr]*pb.Admission
	sums     sumDoubts
}

// NewTally returns a Tally that knows only what Received tells it, until Watch is called.
func NewTally(mark wire.Mark, ports []port.Port) *Tally {
	t := &Tally{mark: mark, ports: ports, positions: map[port.Port]uint32{}, admitted: map[[2]netip.Addr]*pb.Admission{}}
	for i, p := range ports {
		t.positions[p] = uint32(i)
	}
	return t
}

// Watch starts to see admissions in the kernel. Stand-ins answer on the ports of stoodIn.
func (t *Tally) Watch(stoodIn []port.Port) (err error) {
	every := readHandshakesEvery
	if slices.ContainsFunc(t.ports, port.Port.IsOneWay) {
		every = readDatagramsEvery
	}
	t.sums.begin(t.ports)
	opened := map[wire.Flow]uint32{} // the tags of the SYNs that nothing has followed yet
	t.tap, err = tap.Open(tap.Config{
		Points: admissionPoints(wire.Interest{Mark: t.mark, Ports: t.ports, StoodIn: stoodIn}),
		Every:  every,
		Handle: func(copied tap.Packet) {
			switch packet, ok := copied.Recognise(t.mark); {
			case ok && packet.IsProbe() && copied.Size() >= wire.LeastPadded:
				t.noteSize(packet.Flow, copied)
			case ok && t.isCorrupt(packet, copied):
			case ok && packet.IsProbe():
				t.note(packet.Flow, false)
				if packet.Flow.Port.IsTCP() && len(opened) < mostTalliedPairs {
					opened[packet.Flow] = packet.Tag
				}
			case ok && packet.FollowUp && packet.Follows(opened[packet.Flow]):
				delete(opened, packet.Flow)
				t.note(packet.Flow, true)
			}
		},
	})
	return err
}

// Received records that a stand-in has accepted a probe's connection, or read its datagram.
func (t *Tally) Received(flow wire.Flow) {
	t.note(flow, false)
	t.note(flow, true)
}

func (t *Tally) note(flow wire.Flow, established bool) {
	position, tested := t.positions[flow.Port]
	pair := [2]netip.Addr{flow.Source.Addr(), flow.Destination}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !tested || t.admitted[pair] == nil && (established || len(t.admitted) >= mostTalliedPairs) {
		return
	}
	if t.admitted[pair] == nil {
		t.admitted[pair] = &pb.Admission{Source: pair[0].AsSlice(), Destination: pair[1].AsSlice()}
	}
	switch admission := t.admitted[pair]; {
	case established && flow.Port.IsTCP() && !slices.Contains(admission.Established, position):
		admission.Established = append(admission.Established, position)
	case !established && !slices.Contains(admission.Ports, position):
		admission.Ports = append(admission.Ports, position)
		if flow.Port.IsOneWay() {
			t.add()
		}
	}
}

// noteSize keeps the size of a padded packet. It follows a probe, so its pair is known unless that was lost.
func (t *Tally) noteSize(flow wire.Flow, copied tap.Packet) {
	if checksum := copied.Checksum(); checksum == wire.ChecksumWrong || checksum == wire.ChecksumUnfinished {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if admission := t.admitted[[2]netip.Addr{flow.Source.Addr(), flow.Destination}]; admission != nil {
		admission.PaddedSize = max(admission.GetPaddedSize(), uint32(copied.Size()))
	}
}

// Admissions returns what has been admitted so far, and whether none can have been missed.
func (t *Tally) Admissions() (admissions []*pb.Admission, complete bool) {
	complete = t.tap == nil || t.tap.Drain()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.strikeUnfinished()
	admissions = make([]*pb.Admission, 0, len(t.admitted))
	for _, admission := range t.admitted {
		admissions = append(admissions, proto.CloneOf(admission)) // Stand-ins go on reporting.
	}
	return admissions, complete && !t.sums.withheld && len(t.admitted) < mostTalliedPairs
}

// Close stops watching. It may be called again.
func (t *Tally) Close() {
	if t.tap != nil {
		t.tap.Close()
		t.tap = nil
	}
}
