package witness

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/port"
)

const (
	tallyBatch = 10 * time.Millisecond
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
	admitted map[[2]netip.Addr][]uint32
}

// NewTally returns a Tally that knows only what Note tells it, until Watch is called.
func NewTally(mark wire.Mark, ports []port.Port) *Tally {
	t := &Tally{mark: mark, ports: ports, positions: map[port.Port]uint32{}, admitted: map[[2]netip.Addr][]uint32{}}
	for i, p := range ports {
		t.positions[p] = uint32(i)
	}
	return t
}

// Watch starts to see admissions in the kernel.
func (t *Tally) Watch() (err error) {
	t.tap, err = tap.Open(tap.Config{
		Points: admissionPoints(wire.Interest{Mark: t.mark, Ports: t.ports}),
		Batch:  tallyBatch,
		Handle: func(copied tap.Packet) {
			if packet, ok := recognise(t.mark, copied); ok && packet.IsProbe() {
				t.Note(packet.Flow)
			}
		},
	})
	return err
}

// Note records that a probe was admitted.
func (t *Tally) Note(flow wire.Flow) {
	position, tested := t.positions[flow.Port]
	pair := [2]netip.Addr{flow.Source.Addr(), flow.Destination}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !tested || len(t.admitted) >= mostTalliedPairs || slices.Contains(t.admitted[pair], position) {
		return
	}
	t.admitted[pair] = append(t.admitted[pair], position)
	if flow.Port.IsUDP() {
		t.add()
	}
}

// Admissions returns what has been admitted so far.
func (t *Tally) Admissions() []*pb.Admission {
	if t.tap != nil {
		t.tap.Drain()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	admissions := make([]*pb.Admission, 0, len(t.admitted))
	for pair, ports := range t.admitted {
		admissions = append(admissions, &pb.Admission{Source: pair[0].AsSlice(), Destination: pair[1].AsSlice(), Ports: slices.Clone(ports)})
	}
	return admissions
}

// Close stops watching. It may be called again.
func (t *Tally) Close() {
	if t.tap != nil {
		t.tap.Close()
		t.tap = nil
	}
}
