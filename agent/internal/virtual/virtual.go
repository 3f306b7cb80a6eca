// Package virtual watches what concerns virtual IPs and balancers: who answers for an address, who
// advertises by VRRP, and which of a run's requests come to the host. All that it sends is an
// ordinary question of ARP or neighbour discovery. It joins no group at the IP layer.
package virtual

import (
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

const (
	// Descriptors is the most that a Watch holds.
	Descriptors = 8
	// mostRemembered bounds each list that strangers on the network can make the agent keep.
	mostRemembered = 256
)

// Config says what to listen for.
type Config struct {
	Mark    wire.Mark
	VIPs    []netip.Addr
	Segment bool
	Ports   []port.Port
}

// Watch listens until it is closed. Its methods are for one goroutine.
type Watch struct {
	config     Config
	began      time.Time
	deaf       error
	incomplete bool
	taps       []*tap.Tap
	injector   *tap.Injector

	mu       sync.Mutex // for what the taps write
	vips     map[netip.Addr]*vip
	routers  routers
	requests requests
}

// Open starts to listen. Without CAP_NET_RAW the Watch still tells what the host holds and has cached.
func Open(config Config) (*Watch, error) {
	self, err := describe()
	if err != nil {
		return nil, err
	}
	w := &Watch{config: config, vips: map[netip.Addr]*vip{}}
	for _, addr := range config.VIPs {
		holding, _ := holdingOf(self, addr)
		w.vips[addr] = &vip{addr: addr, holding: holding}
	}
	w.began = time.Now()
	w.deaf = w.listen(self)
	return w, nil
}

func describe() (*topology.Host, error) {
	links, err := host.Links()
	return topology.NewHost(&pb.Host{Links: links}), err
}

func (w *Watch) listen(self *topology.Host) (err error) {
	if len(w.config.Ports) > 0 {
		if err := w.open(w.hearTCP, tap.AllDevices(w.config.Mark.RequestFilter(w.config.Ports))); err != nil {
			return err
		}
	}
	if !w.config.Segment {
		return nil
	}
	if w.injector, err = tap.NewInjector(); err != nil {
		return err
	}
	cards := each.Where(self.GetLinks(), func(link *pb.Link) bool { return isAddressedCard(self, link) })
	indexes := each.Map(cards, func(link *pb.Link) int { return int(link.GetIndex()) })
	return w.open(w.hearSegment,
		tap.AllDevices(wire.ElectionFilter()).Joining(indexes, wire.VRRPGroups...),
		tap.Admitted(unix.AF_INET, wire.ProtocolVRRP, wire.Everything()),
		tap.Admitted(unix.AF_INET6, wire.ProtocolVRRP, wire.Everything()))
}

func (w *Watch) open(handle func(tap.Packet), points ...tap.Point) error {
	t, err := tap.Open(tap.Config{Points: points, Handle: func(packet tap.Packet) {
		w.mu.Lock()
		defer w.mu.Unlock()
		handle(packet)
	}})
	if err == nil {
		w.taps = append(w.taps, t)
	}
	return err
}

func isAddressedCard(self *topology.Host, link *pb.Link) bool {
	addressed := func(a topology.Address) bool { return a.Link == link && a.Global() }
	return link.GetMac() != "" && self.Reach(link) != topology.Internal && each.Count(self.Addresses, addressed) > 0
}

// Close stops listening.
func (w *Watch) Close() {
	for _, t := range w.taps {
		t.Close()
	}
	if w.injector != nil {
		w.injector.Close()
	}
}

func (w *Watch) elapsed() uint32 { return uint32(time.Since(w.began).Milliseconds()) }

func (w *Watch) hearSegment(packet tap.Packet) {
	// A frame with a tag belongs to the VLAN's own device, where it is seen again.
	if packet.OtherHost || packet.VLAN != 0 {
		return
	}
	advertisement, isVRRP := wire.ParseVRRP(packet.Data)
	if packet.Segment != nil {
		advertisement, isVRRP = packet.Segment.VRRP()
	}
	if isVRRP {
		w.routers.hear(advertisement, packet, w.elapsed())
	} else if r, ok := wire.ParseResolution(packet.EtherType, packet.Data, packet.Sender); ok && !packet.IsAdmitted() {
		w.hearResolution(r, packet)
	}
}

func (w *Watch) hearTCP(packet tap.Packet) {
	if segment, ok := w.config.Mark.ParseTCP(packet.Data); ok && !packet.OtherHost {
		w.requests.hear(segment, packet.Outgoing)
	}
}

// Sightings returns all that has been seen so far, and how the host stands now.
func (w *Watch) Sightings() (*pb.Sightings, error) {
	for _, t := range w.taps {
		w.incomplete = !t.Drain() || w.incomplete
	}
	var s state
	if w.config.Segment || len(w.config.VIPs) > 0 {
		var err error
		if s, err = readState(); err != nil {
			return nil, err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := &pb.Sightings{Millis: w.elapsed(), Incomplete: w.incomplete || w.routers.overflowed || w.requests.overflowed}
	if w.deaf != nil {
		seen.Deaf = w.deaf.Error()
	}
	for _, addr := range w.config.VIPs {
		seen.Vips = append(seen.Vips, w.vips[addr].view(s, w.linkTo(s, addr)))
	}
	if w.config.Segment {
		seen.Members = members(s.Host)
		seen.Advertisers = w.routers.report(s.Host, len(seen.GetMembers()) > 0)
	}
	seen.Handshakes, seen.Requests = w.requests.report()
	return seen, nil
}
