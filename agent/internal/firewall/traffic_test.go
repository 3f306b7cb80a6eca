package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// harness silences every packet but the tests' own, which it knows by their TTL, so that each
// counter that moves is moved by the packet in question. It counts those before and after all rules.
const (
	testTTL = 77
	harness = `
table inet harness {
	chain hush {
		type filter hook output priority -10000
		ip ttl 77 counter accept comment "entered"
		ip6 hoplimit 77 counter accept comment "entered"
		drop
	}
	chain last {
		type filter hook input priority 10000
		counter comment "passed"
	}
}
table netdev harness {
	chain first {
		type filter hook ingress device eth0 priority -10000
		counter comment "entered"
	}
	chain last {
		type filter hook egress device eth0 priority 10000
		counter comment "passed"
	}
}
`
)

// probe returns a new flow's first packet, from a description such as "in tcp 22 192.0.2.2". The
// address is the peer's.
func (l *lab) probe(description string) Packet {
	l.t.Helper()
	var direction, protocol, peer string
	var port uint16
	if _, err := fmt.Sscan(description, &direction, &protocol, &port, &peer); err != nil {
		l.t.Fatalf("%q: %v", description, err)
	}
	from, to := netip.MustParseAddr(peer), netip.MustParseAddr("192.0.2.1")
	p := Packet{Direction: Inbound, Protocol: pb.Protocol(pb.Protocol_value["PROTOCOL_"+strings.ToUpper(protocol)]), Devices: []Device{eth0}, Length: 60}
	if from.Is6() {
		to = netip.MustParseAddr("2001:db8::1")
	}
	if direction == "out" {
		p.Direction, from, to = Outbound, to, from
	}
	l.lastPort++
	p.Source, p.Destination = netip.AddrPortFrom(from, l.lastPort), netip.AddrPortFrom(to, port)
	return p
}

func answer(probe Packet, kind pb.AnswerKind) Packet {
	p := probe.request()
	p.Answer, p.Length = kind, probe.Length
	return p
}

func followUp(probe Packet) Packet {
	probe.FollowUp = true
	return probe
}

// segment returns what follows the IP header. An echo takes the probe's source port as its identifier.
func segment(p Packet) []byte {
	size := p.Length - ipv6Header
	if p.Source.Addr().Is4() {
		size = p.Length - ipv4Header
	}
	b, put := make([]byte, size), binary.BigEndian.PutUint16
	put(b, p.Source.Port())
	put(b[2:], p.Destination.Port())
	var checksumAt int
	switch p.Protocol {
	case pb.Protocol_PROTOCOL_TCP:
		checksumAt = 16
		b[12], b[13], b[14] = tcpHeader/4<<4, p.tcpFlags().low[0], 0xff
		if p.isEstablished() {
			b[11] = 1 // It acknowledges the other's SYN, whose sequence number is zero.
		}
		if p.FollowUp {
			b[7] = 1
		}
	case pb.Protocol_PROTOCOL_UDP:
		checksumAt = 6
		put(b[4:], uint16(size))
	default:
		checksumAt = 2
		copy(b, []byte{p.echoType(), 0, 0, 0})
		put(b[4:], max(p.Source.Port(), p.Destination.Port()))
	}

	summed := b
	if p.ipProtocol() != unix.IPPROTO_ICMP {
		pseudo := append(p.Source.Addr().AsSlice(), p.Destination.Addr().AsSlice()...)
		summed = append(append(pseudo, 0, p.ipProtocol(), byte(size>>8), byte(size)), b...)
	}
	var sum uint32
	for i := 0; i < len(summed); i += 2 {
		sum += uint32(binary.BigEndian.Uint16(summed[i:]))
	}
	put(b[checksumAt:], 0xffff-uint16(sum%0xffff))
	return b
}

func (l *lab) send(p Packet) {
	l.t.Helper()
	sender := l.peer
	if p.Direction == Outbound {
		sender = l.host
	}
	domain, level, ttl := unix.AF_INET6, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	sockaddr := func(a netip.AddrPort) unix.Sockaddr { return &unix.SockaddrInet6{Addr: a.Addr().As16()} }
	if p.Source.Addr().Is4() {
		domain, level, ttl = unix.AF_INET, unix.IPPROTO_IP, unix.IP_TTL
		sockaddr = func(a netip.AddrPort) unix.Sockaddr { return &unix.SockaddrInet4{Addr: a.Addr().As4()} }
	}
	sender.must(func() error {
		fd, err := unix.Socket(domain, unix.SOCK_RAW|unix.SOCK_CLOEXEC, int(p.ipProtocol()))
		if err != nil {
			return err
		}
		if err = errors.Join(unix.SetsockoptInt(fd, level, ttl, testTTL), unix.Bind(fd, sockaddr(p.Source))); err == nil {
			err = unix.Sendto(fd, segment(p), 0, sockaddr(p.Destination))
		}
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOBUFS) { // The firewall dropped it.
			err = nil
		}
		return errors.Join(err, unix.Close(fd))
	})
}

// counter is a rule that counts, as nft lists it.
type counter struct {
	family, table, chain string
	handle               uint32
	rule                 string
}

var countingRule = regexp.MustCompile(`^\s*(.*)counter packets (\d+) bytes \d+(.*) # handle (\d+)`)

func (l *lab) counters() map[counter]int {
	counts := make(map[counter]int)
	var c counter
	for line := range strings.Lines(l.host.run("nft --handle list ruleset", "")) {
		switch fields, rule := strings.Fields(line), countingRule.FindStringSubmatch(line); {
		case rule != nil:
			handle, _ := strconv.ParseUint(rule[4], 10, 32)
			c.handle, c.rule = uint32(handle), rule[1]+rule[3]
			counts[c], _ = strconv.Atoi(rule[2])
		case len(fields) > 2 && fields[0] == "table":
			c.family, c.table = fields[1], fields[2]
		case len(fields) > 2 && fields[0] == "chain":
			c.chain = fields[1]
		}
	}
	if l.legacy {
		l.addLegacyCounters(counts, "ip")
		l.addLegacyCounters(counts, "ip6")
	}
	return counts
}

var legacyRule = regexp.MustCompile(`^\[(\d+):\d+\] -A (\S+)(.*)`)

func (l *lab) addLegacyCounters(counts map[counter]int, family string) {
	c := counter{family: family}
	for line := range strings.Lines(l.host.run(family+"tables-legacy-save --counters", "")) {
		if table, begins := strings.CutPrefix(line, "*"); begins {
			c.table, c.chain = strings.TrimSpace(table), ""
		}
		if rule := legacyRule.FindStringSubmatch(line); rule != nil {
			if rule[2] != c.chain {
				c.chain, c.handle = rule[2], 0
			}
			c.handle++
			c.rule = strings.ToLower(rule[3])
			counts[c], _ = strconv.Atoi(rule[1])
		}
	}
}

// fate is what the kernel did with a packet.
type fate struct {
	entered, passed bool
	stoppedBy       counter // Zero for a policy, or a rule that does not count.
}

var stoppingRule = regexp.MustCompile(` (drop|reject)( |$)`)

// expect sends a packet, and waits for the kernel's counters to show a fate that agrees.
func (l *lab) expect(p Packet, agrees func(fate) bool, claim string) {
	l.t.Helper()
	before := l.counters()
	l.send(p)
	var f fate
	if !eventually(func() bool {
		for c, count := range l.counters() {
			switch {
			case count == before[c]:
			case strings.Contains(c.rule, `"entered"`):
				f.entered = true
			case strings.Contains(c.rule, `"passed"`):
				f.passed = true
			case stoppingRule.MatchString(c.rule):
				f.stoppedBy = c
			}
		}
		return f.entered && agrees(f)
	}) {
		l.t.Fatalf("%+v\nTrace: %s\nkernel: %+v\n%s", p, claim, f, l.host.run("nft --handle list ruleset", ""))
	}
}

func (l *lab) await(what string, condition func() bool) {
	l.t.Helper()
	if !eventually(condition) {
		l.t.Fatal("timed out waiting for", what)
	}
}

// eventually polls a condition that runs a program, which sets the pace.
func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); {
		if condition() {
			return true
		}
	}
	return false
}
