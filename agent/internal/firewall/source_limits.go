package firewall

import (
	"net/netip"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func (r *Ruleset) sourceLimits(packets []Packet) []*pb.SourceLimit {
	var syns []Packet
	for _, p := range packets {
		p = p.plain()
		if p.isTraceable() && p.Direction == Inbound && p.port().IsTCP() && !p.isEstablished() {
			syns = append(syns, p)
		}
	}
	var limits sourceLimits
	r.findLimits(syns, &limits)
	r.assumeLegacyLimits(syns, &limits)
	if r.unread != nil { // Any port may be counted, to a limit that is not known.
		for _, syn := range syns {
			limits.add(limitKey{version: syn.version(), prefixLength: syn.Source.Addr().BitLen()}, 0, syn.port())
		}
	}

	var messages []*pb.SourceLimit
	for _, l := range limits {
		messages = append(messages, l.proto())
	}
	return messages
}

// limitKey is what the ports of one limit have in common.
type limitKey struct {
	counter      rules.Counter
	version      rules.Family
	prefixLength int
	window       time.Duration
	onlyPort     port.Port // Set if each port has counts of its own.
}

type sourceLimit struct {
	limitKey
	allowed uint32
	ports   []port.Port
}

type sourceLimits []*sourceLimit

// add puts a port in a limit. Where rules differ on what they allow, the strictest holds.
func (ls *sourceLimits) add(key limitKey, allowed uint32, p port.Port) {
	i := slices.IndexFunc(*ls, func(l *sourceLimit) bool { return l.limitKey == key })
	if i < 0 {
		*ls = append(*ls, &sourceLimit{key, allowed, []port.Port{p}})
		return
	}
	l := (*ls)[i]
	l.allowed, l.ports = min(l.allowed, allowed), append(l.ports, p)
}

func (l *sourceLimit) proto() *pb.SourceLimit {
	slices.SortFunc(l.ports, port.Compare)
	message := &pb.SourceLimit{Ports: port.Protos(slices.Compact(l.ports)), Allowed: l.allowed, PrefixLength: uint32(l.prefixLength),
		Ipv6: l.version == rules.IPv6}
	if l.window > 0 {
		message.Window = durationpb.New(l.window)
	}
	if l.counter.Kind == rules.Recent {
		message.Sources = recentSources(l.counter.Name, l.version, l.window)
	}
	return message
}

// findLimits lists each port whose SYNs add to a count that is enforced. The port itself may be
// closed or never refused: its SYNs still spend what the others allow.
func (r *Ruleset) findLimits(syns []Packet, limits *sourceLimits) {
	for _, version := range []rules.Family{rules.IPv4, rules.IPv6} {
		var walks []*walk
		for _, syn := range syns {
			if syn.version() == version {
				walks = append(walks, r.walkUnderThresholds(syn))
			}
		}
		for _, count := range enforced(slices.Concat(walks, r.walksToSSH(walks))) {
			for _, w := range walks {
				allowed, counted := allowance(count, w.counts.met)
				if !counted {
					continue
				}
				key := limitKey{counter: count.Counter, version: version, window: count.Threshold.Window,
					prefixLength: min(r.prefixLength(count), w.packet.Source.Addr().BitLen())}
				if count.PerPort {
					key.onlyPort = w.packet.port()
				}
				limits.add(key, allowed, w.packet.port())
			}
		}
	}
}

// prefixLength returns the shortest among the rules of a list, which has the mask of whichever came
// first. IPv4 rules that were saved and restored make one source of each /32 of IPv6.
func (r *Ruleset) prefixLength(count *rules.SourceCount) int {
	length := count.PrefixLength
	if count.Counter.Kind != rules.Recent {
		return length
	}
	for _, other := range r.counts() {
		if other.Counter == count.Counter {
			length = min(length, other.PrefixLength)
		}
	}
	return length
}

// walksToSSH follows the same sources to SSH, out of which SYNs to other ports may lock them.
func (r *Ruleset) walksToSSH(walks []*walk) (toSSH []*walk) {
	const ssh = 22
	for _, w := range walks {
		syn := w.packet
		syn.Destination = netip.AddrPortFrom(syn.Destination.Addr(), ssh)
		isSame := func(other *walk) bool {
			return other.packet.Source.Addr() == syn.Source.Addr() && other.packet.Destination == syn.Destination
		}
		if !slices.ContainsFunc(toSSH, isSame) {
			toSSH = append(toSSH, r.walkUnderThresholds(syn))
		}
	}
	return toSSH
}

// enforced returns the thresholds over which any of the walks' packets is refused.
func enforced(walks []*walk) (counts []*rules.SourceCount) {
	for _, w := range walks {
		for _, count := range w.counts.met {
			if count.Threshold != nil && !slices.Contains(counts, count) && w.enforces(count) {
				counts = append(counts, count)
			}
		}
	}
	return counts
}

// allowance returns how many SYNs stay under a threshold if each meets these statements, and whether
// they count at all. ufw adds a SYN to its list before the test, so that six hits allow five.
func allowance(test *rules.SourceCount, met []*rules.SourceCount) (allowed uint32, counted bool) {
	var added, addedBeforeTest uint32
	for _, count := range met {
		if count == test {
			addedBeforeTest = added
		}
		if count.Adds && count.Counter == test.Counter {
			added++
		}
	}
	if added == 0 {
		return 0, false
	}
	room := test.Threshold.Count - min(test.Threshold.Count, addedBeforeTest)
	return (room + added - 1) / added, true
}

// assumeLegacyLimits takes a list of "recent" that no readable rule accounts for to be that of
// "ufw limit" on the login ports, where tables of iptables-legacy may have been missed.
func (r *Ruleset) assumeLegacyLimits(syns []Packet, limits *sourceLimits) {
	const ufwAllows, ufwWindow = 5, 30 * time.Second
	logins := slices.DeleteFunc(slices.Clone(syns), func(p Packet) bool {
		return !p.port().IsLogin() || r.legacy[p.version()] == ""
	})
	if len(logins) == 0 {
		return
	}
	for _, name := range recentLists() {
		list := rules.Counter{Kind: rules.Recent, Name: name}
		if slices.ContainsFunc(r.counts(), func(c *rules.SourceCount) bool { return c.Counter == list }) {
			continue
		}
		for _, syn := range logins {
			key := limitKey{counter: list, version: syn.version(), prefixLength: syn.Source.Addr().BitLen(), window: ufwWindow}
			limits.add(key, ufwAllows, syn.port())
		}
	}
}
