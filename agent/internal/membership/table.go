package membership

import (
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	// mostAddresses keeps the meta data well within memberlist's 512 bytes, beyond which it panics.
	mostAddresses = 8
	// rivalMemory outlasts several of the joins by which a rival makes itself known.
	rivalMemory = time.Minute
)

// table is our own copy of the member list. memberlist's hands out pointers into live state,
// forgets failed members, and cannot tell them from those that left.
//
// memberlist calls its methods with its lock held, so none of them may call memberlist.
type table struct {
	name string
	self netip.AddrPort
	log  *slog.Logger

	reborn  chan struct{}       // it has taken a new life, which the others must be told
	behind  chan netip.AddrPort // a member that should be brought up to date
	flooded chan struct{}       // it has learnt of many members at once

	mu      sync.Mutex
	own     *pb.GossipMeta
	members map[string]member
	rivals  map[netip.AddrPort]member // claimants of a name that a member has already
	ended   map[uint64]time.Time      // lives that are over and no fault
	joins   int                       // since the last exchange of lists
	// disagreements counts the latest answers to our pings whose digest was not ours.
	disagreements int
}

type member struct {
	name   string
	gossip netip.AddrPort
	meta   *pb.GossipMeta
	failed bool
	seen   time.Time
}

func newTable(config Config) *table {
	own := &pb.GossipMeta{ControlPort: uint32(config.ControlPort), Life: newLife()}
	for _, addr := range config.Addresses {
		if addr != config.Advertise.Addr() && len(own.Addresses) < mostAddresses {
			own.Addresses = append(own.Addresses, addr.AsSlice())
		}
	}
	return &table{name: config.Name, self: config.Advertise, log: config.Log, own: own,
		flooded: make(chan struct{}, 1), reborn: make(chan struct{}, 1), behind: make(chan netip.AddrPort, 1),
		members: map[string]member{}, rivals: map[netip.AddrPort]member{}, ended: map[uint64]time.Time{}}
}

func memberOf(node *memberlist.Node) member {
	addr, _ := netip.AddrFromSlice(node.Addr)
	m := member{name: words.Clean(node.Name), gossip: netip.AddrPortFrom(addr.Unmap(), node.Port), meta: new(pb.GossipMeta), seen: time.Now()}
	_ = proto.Unmarshal(node.Meta, m.meta) // Without it the member has no control port, and is reported as unreachable.
	return m
}

func (m member) addresses() []netip.Addr {
	addrs := []netip.Addr{m.gossip.Addr()}
	for _, raw := range m.meta.GetAddresses() {
		if addr, ok := netip.AddrFromSlice(raw); ok {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func (m member) proto() *pb.Member {
	message := &pb.Member{Name: m.name, Failed: m.failed}
	for _, addr := range m.addresses() {
		message.ControlAddresses = append(message.ControlAddresses, netip.AddrPortFrom(addr, uint16(m.meta.GetControlPort())).String())
	}
	return message
}

func (t *table) list() []*pb.Member {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.rivals, func(_ netip.AddrPort, rival member) bool { return time.Since(rival.seen) > rivalMemory })
	var list []*pb.Member
	for _, m := range slices.Concat(slices.Collect(maps.Values(t.members)), slices.Collect(maps.Values(t.rivals))) {
		if m.meta.GetLeaving() {
			continue
		}
		message := m.proto()
		message.Self = m.gossip == t.self
		list = append(list, message)
	}
	slices.SortStableFunc(list, func(a, b *pb.Member) int { return strings.Compare(a.GetName(), b.GetName()) })
	return list
}

// peers returns the other members that have failed, or those that have not, in random order.
func (t *table) peers(failed bool) []netip.AddrPort {
	t.mu.Lock()
	defer t.mu.Unlock()
	var addrs []netip.AddrPort
	for _, m := range t.members {
		if m.failed == failed && m.gossip != t.self {
			addrs = append(addrs, m.gossip)
		}
	}
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	return addrs
}

// isLive reports whether a seed is a live member. While our name is contested no seed is: the
// others do not pass on news of us, so only joining again keeps the conflict in their sight.
func (t *table) isLive(seed netip.AddrPort) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, rival := range t.rivals {
		if rival.name == t.name && time.Since(rival.seen) <= rivalMemory {
			return false
		}
	}
	for _, m := range t.members {
		if !m.failed && m.gossip.Port() == seed.Port() && slices.Contains(m.addresses(), seed.Addr()) {
			return true
		}
	}
	return false
}

// isTaken reports whether a member gossips at an address.
func (t *table) isTaken(gossip netip.AddrPort) bool {
	for _, m := range t.members {
		if m.gossip == gossip {
			return true
		}
	}
	return false
}

func (t *table) announceLeaving() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.own.Leaving = true
}

// NotifyJoin implements memberlist.EventDelegate.
func (t *table) NotifyJoin(node *memberlist.Node) {
	t.NotifyUpdate(node)
	t.mu.Lock()
	t.joins++
	t.mu.Unlock()
	t.log.Debug("member joined", "name", node.Name, "address", node.Address())
}

// NotifyUpdate implements memberlist.EventDelegate.
func (t *table) NotifyUpdate(node *memberlist.Node) {
	m := memberOf(node)
	t.mu.Lock()
	defer t.mu.Unlock()
	// An agent that is restarted, even under a new name, takes the place of its old self.
	for _, old := range t.members {
		if old.failed && (old.name == m.name || old.gossip == m.gossip) {
			delete(t.members, old.name)
			if old.meta.GetLife() != m.meta.GetLife() {
				t.end(old)
			}
		}
	}
	if old, known := t.members[m.name]; known && t.hasEnded(old.meta.GetLife()) && !t.hasEnded(m.meta.GetLife()) {
		t.log.Info("a forgotten member is back", "name", m.name, "address", m.gossip)
	}
	t.members[m.name] = m
	delete(t.rivals, m.gossip)
}

// NotifyLeave implements memberlist.EventDelegate.
func (t *table) NotifyLeave(node *memberlist.Node) {
	m := memberOf(node)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.members, m.name)
	if m.meta.GetLeaving() || t.hasEnded(m.meta.GetLife()) || t.isTaken(m.gossip) {
		t.end(m)
		return
	}
	m.failed = true
	t.members[m.name] = m
	t.log.Info("lost touch with a member", "name", m.name, "address", m.gossip)
}

// NotifyConflict implements memberlist.ConflictDelegate.
func (t *table) NotifyConflict(existing, other *memberlist.Node) {
	rival := memberOf(other)
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.rivals[rival.gossip]; !known {
		t.log.Error("two agents have the same name; give one of them another with --name",
			"name", rival.name, "first", existing.Address(), "second", other.Address())
	}
	t.rivals[rival.gossip] = rival
}

// NodeMeta implements memberlist.Delegate.
func (t *table) NodeMeta(int) []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	meta, _ := proto.Marshal(t.own) // It has no strings, so it cannot fail.
	return meta
}

// The rest of memberlist.Delegate is for messages of our own, and there are none.

func (*table) NotifyMsg([]byte)                {}
func (*table) GetBroadcasts(int, int) [][]byte { return nil }
