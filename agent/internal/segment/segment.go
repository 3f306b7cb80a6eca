// Package segment asks and listens on the Ethernet segments that the host is cabled to: who else
// answers for an address, and which cards hear a broadcast. It teaches nothing that is not true.
package segment

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/run/onlink"
)

const (
	// Questions and beacons are repeated, since one lost frame must not decide anything.
	beaconFrames = 3
	interval     = 30 * time.Millisecond
	// beaconInterval has the beacons over within one question's wait, so that they cost a run no time.
	beaconInterval = interval / beaconFrames
	// mostRemembered bounds what strangers on the segment can make the agent keep.
	mostRemembered = 64
)

// Survey is one run's questions, and the answers so far.
type Survey struct {
	mark     wire.Mark
	host     *topology.Host
	injector *tap.Injector
	tap      *tap.Tap

	mu      sync.Mutex
	holders map[netip.Addr][]wire.MAC // has a key for each address that was asked for
	beacons map[beacon]struct{}
}

type beacon struct {
	source netip.Addr
	card   *pb.Link
}

// Open starts to listen.
func Open(mark wire.Mark, host *topology.Host, injector *tap.Injector) (*Survey, error) {
	s := &Survey{mark: mark, host: host, injector: injector, holders: map[netip.Addr][]wire.MAC{}, beacons: map[beacon]struct{}{}}
	var err error
	if s.tap, err = tap.Open(tap.Config{Points: []tap.Point{tap.AllDevices(mark.SegmentFilter()).Incoming()}, Handle: s.hear}); err != nil {
		return nil, err
	}
	return s, nil
}

// Close stops listening.
func (s *Survey) Close() { s.tap.Close() }

func (s *Survey) hear(packet tap.Packet) {
	if packet.Outgoing {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if source, ok := s.mark.ParseBeacon(packet.Data); ok {
		if link := s.host.LinkAt(uint32(packet.Device)); (link.GetSlave() != nil || s.host.IsCabled(link)) && len(s.beacons) < mostRemembered*mostRemembered {
			s.beacons[beacon{source, link}] = struct{}{}
		}
		return
	}
	holder, ok := wire.ParseAdvertisement(packet.Data, packet.Sender)
	if packet.EtherType == unix.ETH_P_ARP {
		holder, ok = wire.ParseARPReply(packet.Data)
	}
	known, asked := s.holders[holder.Addr]
	// A host with two cards on one segment answers itself.
	if ok && asked && !s.host.HasMAC(holder.MAC.String()) && !slices.Contains(known, holder.MAC) && len(known) < mostRemembered {
		s.holders[holder.Addr] = append(known, holder.MAC)
	}
}

// Question asks who holds an address.
type Question struct {
	Target netip.Addr
	Link   *pb.Link // the device that has the asker's addresses
	// Device and Envelope are the way out: Link itself, or a slave under it.
	Device   int
	Envelope wire.Envelope
	// Asker, if valid, is the address in whose name an unanswered ARP question is repeated. A cloud's
	// port security drops ARP from any other, 0.0.0.0 included.
	Asker netip.Addr
}

type frame struct {
	device int
	data   []byte
	target netip.Addr // of a question
	repeat []byte     // what to send from the second time on, if that differs
}

// frame returns false for an IPv6 question on a link with no link-local address to ask from.
func (s *Survey) frame(q Question) (frame, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, asked := s.holders[q.Target]; !asked {
		s.holders[q.Target] = nil
	}
	if q.Target.Is4() {
		asking := frame{device: q.Device, data: wire.ARPProbe(q.Envelope, q.Target), target: q.Target}
		if q.Asker.Is4() {
			asking.repeat = wire.ARPRequest(q.Envelope, q.Asker, q.Target)
		}
		return asking, true
	}
	mac, _ := wire.ParseMAC(q.Link.GetMac())
	for _, address := range s.host.Addresses {
		if address.Link == q.Link && address.Addr().Is6() && address.Addr().IsLinkLocalUnicast() && address.Usable() {
			return frame{device: q.Device, data: wire.Solicitation(q.Envelope, address.Addr(), mac, q.Target), target: q.Target}, true
		}
	}
	return frame{}, false
}

// Ask puts the questions, and returns when their answers have had time to come.
func (s *Survey) Ask(ctx context.Context, questions []Question) {
	s.ask(ctx, questions, onlink.QuestionFrames)
}

func (s *Survey) ask(ctx context.Context, questions []Question, times int) {
	var frames []frame
	for _, question := range questions {
		if frame, ok := s.frame(question); ok {
			frames = append(frames, frame)
		}
	}
	s.repeat(ctx, frames, times, interval)
}

// Defend asks some times whether another machine holds any of these local addresses.
func (s *Survey) Defend(ctx context.Context, addrs []netip.Addr, times int) {
	var questions []Question
	for _, addr := range addrs {
		if link, envelope, ok := s.wayOut(addr); ok {
			questions = append(questions, Question{Target: addr, Link: link, Device: int(link.GetIndex()), Envelope: envelope})
		}
	}
	s.ask(ctx, questions, min(times, onlink.QuestionFrames))
}

// Broadcast sends beacons from these local addresses.
func (s *Survey) Broadcast(ctx context.Context, addrs []netip.Addr) {
	var frames []frame
	for _, addr := range addrs {
		if link, envelope, ok := s.wayOut(addr); ok {
			frames = append(frames, frame{device: int(link.GetIndex()), data: s.mark.Beacon(envelope, addr)})
		}
	}
	s.repeat(ctx, frames, beaconFrames, beaconInterval)
}

// wayOut goes through the address's own device, which tags the frame and picks a slave as usual.
func (s *Survey) wayOut(addr netip.Addr) (*pb.Link, wire.Envelope, bool) {
	link := s.host.LinkOf(addr)
	mac, ok := wire.ParseMAC(link.GetMac())
	return link, wire.Envelope{Source: mac}, ok
}

// repeat leaves out the questions that have been answered.
func (s *Survey) repeat(ctx context.Context, frames []frame, times int, gap time.Duration) {
	for i := 0; i < times && len(frames) > 0; i++ {
		for _, frame := range frames {
			if i > 0 && frame.repeat != nil {
				frame.data = frame.repeat
			}
			_ = s.injector.Send(frame.device, frame.data) // A device that is down draws no answer, like any dead link.
		}
		select {
		case <-time.After(gap):
		case <-ctx.Done():
			return
		}
		frames = slices.DeleteFunc(frames, func(f frame) bool {
			_, answered := s.Holder(f.target)
			return answered
		})
	}
}

// Holder returns the MAC that answered for an address.
func (s *Survey) Holder(addr netip.Addr) (wire.MAC, bool) {
	s.tap.Drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.holders[addr]) == 0 {
		return wire.MAC{}, false
	}
	return s.holders[addr][0], true
}

// Heard returns the other holders of local addresses, and the beacons that slaves have heard.
func (s *Survey) Heard() (claims []*pb.Claim, beacons []*pb.Beacon) {
	s.tap.Drain()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, addr := range slices.SortedFunc(maps.Keys(s.holders), netip.Addr.Compare) {
		for _, mac := range s.holders[addr] {
			if s.host.LinkOf(addr) != nil {
				claims = append(claims, &pb.Claim{Address: addr.String(), Mac: mac.String()})
			}
		}
	}
	for heard := range s.beacons {
		if heard.card.GetSlave() != nil {
			beacons = append(beacons, heard.proto())
		}
	}
	return claims, beacons
}

// Broadcasts returns the beacons that any card or slave had heard by the last Heard.
func (s *Survey) Broadcasts() []*pb.Beacon {
	s.mu.Lock()
	defer s.mu.Unlock()
	inOrder := slices.SortedFunc(maps.Keys(s.beacons), func(a, b beacon) int {
		return cmp.Or(a.source.Compare(b.source), cmp.Compare(a.card.GetIndex(), b.card.GetIndex()))
	})
	return each.Map(inOrder, beacon.proto)
}

func (b beacon) proto() *pb.Beacon {
	return &pb.Beacon{Source: b.source.String(), Interface: b.card.GetName()}
}
