// Package ration keeps a run's SYNs to a port that counts them so few that no source is banned, and
// real clients still have room. It does no I/O and reads no clock.
package ration

import (
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// MostSYNs is how many a source address sends to a host's counted port, unless it takes more to
	// give each of the host's addresses one.
	MostSYNs = 2
	// leftForClients is how many of the connections that a host allows a run never uses.
	leftForClients = 2
	// margin covers the time from an order to its SYN's arrival, and the rounding of ages.
	margin = time.Second
)

// Ledger is one run's account. It is not safe for concurrent use.
type Ledger struct {
	sent   map[caller]int
	spent  map[*evidence.Node][]syn // by destination
	counts map[*evidence.Node][]*count
}

type syn struct {
	evidence.Path
	at time.Time
}

type caller struct {
	source      *evidence.Endpoint
	destination *evidence.Node
	port        port.Port
}

func callerOn(path evidence.Path) caller {
	return caller{path.Source, path.Destination.Node, path.Port}
}

// count mirrors one of a firewall's limits.
type count struct {
	ports  []port.Port
	ipv6   bool
	share  int // of the allowed connections, how many may have been used after one of the run's
	window time.Duration
	bits   int
	ends   map[netip.Addr][]time.Time // when each of a source's connections stops counting, in order
}

// NewLedger returns a ledger that knows of no limit.
func NewLedger() *Ledger {
	return &Ledger{sent: map[caller]int{}, spent: map[*evidence.Node][]syn{}, counts: map[*evidence.Node][]*count{}}
}

// CountedPorts returns those of some ports on which a node counts connections, or on which something may.
func CountedPorts(node *pb.Node, ports []port.Port, limits []*pb.SourceLimit) []port.Port {
	counted := map[port.Port]bool{port.TCP(uint16(node.GetLogin().GetPort())): true}
	for _, limit := range limits {
		for _, p := range port.FromProtos(limit.GetPorts()) {
			counted[p] = true
		}
	}
	return each.Where(ports, func(p port.Port) bool { return p.IsLogin() || counted[p] })
}

// Learn takes in what a node shows of its limits now, in place of what it showed before.
func (l *Ledger) Learn(node *evidence.Node, limits []*pb.SourceLimit, now time.Time) {
	delete(l.counts, node)
	for _, limit := range limits {
		allowed, window := int(limit.GetAllowed()), limit.GetWindow().AsDuration()
		if allowed == 0 || window <= 0 {
			continue
		}
		c := &count{
			ports: port.FromProtos(limit.GetPorts()), ipv6: limit.GetIpv6(), share: allowed - min(leftForClients, allowed/2),
			window: window + margin, bits: int(limit.GetPrefixLength()), ends: map[netip.Addr][]time.Time{},
		}
		for _, source := range limit.GetSources() {
			addr, _ := netip.ParseAddr(source.GetAddress())
			for _, age := range source.GetAges() {
				c.add(addr, now.Add(-age.AsDuration()))
			}
		}
		for _, own := range l.spent[node] {
			if len(limit.GetSources()) == 0 && c.holds(own.Path) { // Only some limits show what they have counted.
				c.add(own.Source.Addr(), own.at)
			}
		}
		l.counts[node] = append(l.counts[node], c)
	}
}

func (c *count) holds(path evidence.Path) bool {
	return c.ipv6 == path.Source.Addr().Is6() && slices.Contains(c.ports, path.Port)
}

func (c *count) sourceOf(addr netip.Addr) netip.Addr {
	return netip.PrefixFrom(addr, c.bits).Masked().Addr()
}

func (c *count) add(addr netip.Addr, came time.Time) {
	source := c.sourceOf(addr)
	c.ends[source] = append(c.ends[source], came.Add(c.window))
	slices.SortFunc(c.ends[source], time.Time.Compare)
}

// roomAt returns from when the source has room for some more connections. For more than its share,
// that is when it has all of that.
func (c *count) roomAt(addr netip.Addr, wanted int) time.Time {
	ends := c.ends[c.sourceOf(addr)]
	if excess := min(len(ends)+wanted-c.share, len(ends)); excess > 0 {
		return ends[excess-1]
	}
	return time.Time{}
}

func (l *Ledger) countsOn(path evidence.Path) []*count {
	return each.Where(l.counts[path.Destination.Node], func(c *count) bool { return c.holds(path) })
}

func (l *Ledger) roomAt(path evidence.Path, wanted int) (at time.Time) {
	for _, c := range l.countsOn(path) {
		if room := c.roomAt(path.Source.Addr(), wanted); room.After(at) {
			at = room
		}
	}
	return at
}

// Due returns from when a counted path's destination has room for a SYN.
func (l *Ledger) Due(path evidence.Path) time.Time { return l.roomAt(path, 1) }

// First spends the SYN that proves a counted path, and reports whether there was room for it.
func (l *Ledger) First(path evidence.Path, now time.Time) bool {
	if l.Due(path).After(now) {
		return false
	}
	l.sent[callerOn(path)]++
	l.spent[path.Destination.Node] = append(l.spent[path.Destination.Node], syn{path, now})
	for _, c := range l.countsOn(path) {
		c.add(path.Source.Addr(), now)
	}
	return true
}

// Again spends a further SYN on which a verdict depends, if one is left.
func (l *Ledger) Again(path evidence.Path, now time.Time) bool {
	return l.sent[callerOn(path)] < MostSYNs && l.First(path, now)
}

// Extra spends one on a path that works, unless the next run would then have to wait.
func (l *Ledger) Extra(path evidence.Path, now time.Time) bool {
	return !l.roomAt(path, 2).After(now) && l.Again(path, now)
}
