package wire

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

const mark, otherMark = Mark(0x1122334455667788), Mark(0x8877665544332211)

var (
	flow4 = Flow{netip.MustParseAddrPort("192.0.2.1:40000"), netip.MustParseAddr("192.0.2.2"), port.TCP(6443)}
	flow6 = Flow{netip.MustParseAddrPort("[2001:db8::1]:40000"), netip.MustParseAddr("2001:db8::2"), port.TCP(6443)}
)

// everyProtocol returns a port of each protocol, with this number if it has one.
func everyProtocol(number uint16) []port.Port {
	ports := port.Protocols()
	for i, p := range ports {
		if p.HasNumber() {
			ports[i].Number = number
		}
	}
	return ports
}

func anyFlow(t *rapid.T) Flow {
	flow, number := rapid.SampledFrom([]Flow{flow4, flow6}).Draw(t, "family"), rapid.Uint16Min(1).Draw(t, "port")
	flow.Source = netip.AddrPortFrom(flow.Source.Addr(), rapid.Uint16().Draw(t, "source port"))
	flow.Port = rapid.SampledFrom(everyProtocol(number)).Draw(t, "protocol")
	return flow
}

func passes(t interface{ Fatal(...any) }, filter Filter, packet []byte) bool {
	var program []bpf.Instruction
	for _, instruction := range filter {
		program = append(program, bpf.RawInstruction{Op: instruction.Code, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}.Disassemble())
	}
	vm, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := vm.Run(packet)
	if err != nil {
		t.Fatal(err)
	}
	return verdict != 0
}

// admitted runs the filter of a raw socket, which in IPv6 sees no IP header.
func admitted(t *rapid.T, interest Interest, packet []byte) bool {
	segment, _ := parseIP(packet)
	if segment.Source.Is4() {
		return passes(t, interest.OnRawSocket(unix.AF_INET, int(segment.Protocol)), packet)
	}
	return passes(t, interest.OnRawSocket(unix.AF_INET6, int(segment.Protocol)), segment.Data)
}

func TestARunRecognisesItsOwnProbesOnly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flow, tag := anyFlow(t), rapid.Uint32().Draw(t, "tag")
		size := rapid.OneOf(rapid.Just(0), rapid.IntRange(128, 9000)).Draw(t, "size")
		packet := mark.Probe(flow, tag, size)
		if got, ok := mark.Parse(packet); !ok || got != (Packet{Flow: flow, Tag: tag}) || size > 0 && len(packet) != size {
			t.Fatalf("%d bytes read back as %+v, %t", len(packet), got, ok)
		}
		if _, ok := otherMark.Parse(packet); ok {
			t.Fatal("another run took it for its own")
		}
		if _, ok := otherMark.Parse(packet[:rapid.IntRange(0, len(packet)).Draw(t, "cut")]); ok {
			t.Fatal("another run took a part of it for its own")
		}
		ports := rapid.SampledFrom([][]port.Port{{flow.Port}, everyProtocol(flow.Port.Number)}).Draw(t, "ports")
		for i := range rapid.IntRange(0, 2*mostFilteredPorts).Draw(t, "other ports") {
			ports = append(ports, port.Port{Protocol: flow.Port.Protocol, Number: uint16(i + 1)})
		}
		answers := rapid.Bool().Draw(t, "answers")
		if !admitted(t, Interest{Mark: mark, Ports: ports, Answers: answers}, packet) || admitted(t, Interest{Mark: otherMark, Ports: ports, Answers: answers}, packet) {
			t.Fatal("the filters disagree with the parser")
		}
	})
}

// tooBig returns a router's complaint that quotes the least that the standards allow. It quotes
// more of a tunnel over IPv6, as every router must, and of one on UDP, whose header lies further in.
func tooBig(flow Flow, probe []byte) []byte {
	router := flow.Destination.Next()
	header, icmp := slices.Clone(mark.Probe(Flow{netip.AddrPortFrom(router, 0), flow.Source.Addr(), port.ICMP}, 0, 0)[:ipHeader(router)]), []byte{unreachable4, 4, 0, 0, 0, 0}
	if router.Is6() {
		icmp[0], icmp[1] = tooBig6, 0
	}
	quoted := ipHeader(router) + leastQuoted
	if flow.Port.IsTunnel() && (router.Is6() || flow.Port.HasNumber()) {
		quoted = min(len(probe), 128)
	}
	return slices.Concat(header, binary.BigEndian.AppendUint16(icmp, 1400), probe[:quoted])
}

func TestAnICMPErrorNamesItsProbe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		flow := anyFlow(t)
		if !flow.Port.MayBePadded() {
			t.Skip("it is never too big")
		}
		packet := tooBig(flow, mark.Probe(flow, 77, 1500))
		got, ok := mark.Parse(packet)
		if !ok || got.Flow != flow || got.Answer != pb.AnswerKind_ANSWER_KIND_TOO_BIG || got.MTU != 1400 || got.ErrorFrom != flow.Destination.Next() || !got.Answers(77) {
			t.Fatalf("got %+v, %t", got, ok)
		}
		if !admitted(t, Interest{Mark: mark, Ports: []port.Port{flow.Port}, Answers: true}, packet) {
			t.Fatal("the filter drops it")
		}
	})
}

func TestAnOldAnswerIsNotTakenForANewOne(t *testing.T) {
	back := Flow{netip.AddrPortFrom(flow4.Destination, 6443), flow4.Source.Addr(), port.TCP(40000)}
	synAck := mark.Probe(back, 1, 0)
	synAck[ipv4Header+FlagsAt] = FlagSYN | FlagACK
	binary.BigEndian.PutUint32(synAck[ipv4Header+8:], 1001)
	if got, ok := mark.Parse(synAck); !ok || got.Flow != flow4 || !got.Answers(1000) || got.Answers(999) {
		t.Errorf("got %+v, %t", got, ok)
	}
}

func TestStandInAdmitsItsRunsOnly(t *testing.T) {
	udp := flow4
	udp.Port = port.UDP(8472)
	for name, c := range map[string]struct {
		protocol pb.Protocol
		packet   []byte
		want     bool
	}{
		"its SYN":           {pb.Protocol_PROTOCOL_TCP, mark.Probe(flow4, 1, 0), true},
		"its reset":         {pb.Protocol_PROTOCOL_TCP, Reset(flow4, 1), true},
		"another SYN":       {pb.Protocol_PROTOCOL_TCP, otherMark.Probe(flow4, 1, 0), false},
		"its datagram":      {pb.Protocol_PROTOCOL_UDP, mark.Probe(udp, 1, 0), true},
		"another datagram":  {pb.Protocol_PROTOCOL_UDP, otherMark.Probe(udp, 1, 0), false},
		"an empty datagram": {pb.Protocol_PROTOCOL_UDP, EmptyDatagram(udp), false},
	} {
		if got := passes(t, StandInFilter(c.protocol, []Mark{5, mark}), c.packet[ipv4Header:]); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestBeacon(t *testing.T) {
	const ethernetHeader = 14
	for _, source := range []netip.Addr{flow4.Destination, flow6.Destination} {
		packet := mark.Beacon(Envelope{}, source)[ethernetHeader:]
		_, foreign := otherMark.ParseBeacon(packet)
		if got, ok := mark.ParseBeacon(packet); !ok || got != source || foreign {
			t.Errorf("from %s: got %s, %t, and another run %t", source, got, ok, foreign)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, flow := range []Flow{flow4, flow6} {
		for _, flow.Port = range everyProtocol(1) {
			f.Add(mark.Probe(flow, 1, 0))
			f.Add(tooBig(flow, mark.Probe(flow, 1, 0)))
		}
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if packet, ok := mark.Parse(data); ok && (!packet.Flow.Source.IsValid() || !packet.Flow.Destination.IsValid()) {
			t.Errorf("got %+v", packet)
		}
		if source, ok := mark.ParseBeacon(data); ok && !source.IsValid() {
			t.Error("a beacon from nowhere")
		}
		arp, isARP := ParseARPReply(data)
		advertised, isAdvertisement := ParseAdvertisement(data, MAC{})
		if isARP && !arp.Addr.Is4() || isAdvertisement && !advertised.Addr.Is6() {
			t.Errorf("got %v and %v", arp, advertised)
		}
	})
}
