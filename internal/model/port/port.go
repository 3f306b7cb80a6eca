// Package port holds the protocols and port numbers that paths are made of, and their syntax.
package port

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Port is a protocol with a port number, which is zero if the protocol has none.
type Port struct {
	Protocol pb.Protocol
	Number   uint16
}

// The protocols without ports that code has to name. ICMP is the echo of either IP version.
var (
	ICMP = Port{Protocol: pb.Protocol_PROTOCOL_ICMP}
	IPIP = Port{Protocol: pb.Protocol_PROTOCOL_IPIP}
	ESP  = Port{Protocol: pb.Protocol_PROTOCOL_ESP}
	VRRP = Port{Protocol: pb.Protocol_PROTOCOL_VRRP}
)

// TCP returns a TCP port.
func TCP(number uint16) Port { return Port{pb.Protocol_PROTOCOL_TCP, number} }

// UDP returns a UDP port.
func UDP(number uint16) Port { return Port{pb.Protocol_PROTOCOL_UDP, number} }

// VXLAN returns a UDP port that carries VXLAN.
func VXLAN(number uint16) Port { return Port{pb.Protocol_PROTOCOL_VXLAN, number} }

// Geneve returns a UDP port that carries Geneve.
func Geneve(number uint16) Port { return Port{pb.Protocol_PROTOCOL_GENEVE, number} }

// IsTCP reports whether p is a TCP port.
func (p Port) IsTCP() bool { return p.Protocol == pb.Protocol_PROTOCOL_TCP }

// IsUDP reports whether p is a UDP port.
func (p Port) IsUDP() bool { return p.Protocol == pb.Protocol_PROTOCOL_UDP }

// IsICMP reports whether p is the echo, which the kernel answers.
func (p Port) IsICMP() bool { return p.Protocol == pb.Protocol_PROTOCOL_ICMP }

// Valid reports whether p can be probed.
func (p Port) Valid() bool { return rowOf(p.Protocol).name != "" && p.HasNumber() == (p.Number != 0) }

func (p Port) String() string { return p.Range().String() }

// Range returns the range that holds p alone.
func (p Port) Range() Range { return Range{Protocol: p.Protocol, First: p.Number, Last: p.Number} }

// Compare orders ports by protocol, then by number.
func Compare(a, b Port) int {
	return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Number, b.Number))
}

// Proto returns p as a message.
func (p Port) Proto() *pb.Port { return &pb.Port{Protocol: p.Protocol, Number: uint32(p.Number)} }

// FromProto is the inverse of Proto. A number out of range gives a port that is not Valid.
func FromProto(p *pb.Port) Port {
	if p.GetNumber() > maxNumber {
		return Port{}
	}
	return Port{p.GetProtocol(), uint16(p.GetNumber())}
}

// Protos returns ports as messages.
func Protos(ports []Port) []*pb.Port {
	messages := make([]*pb.Port, len(ports))
	for i, p := range ports {
		messages[i] = p.Proto()
	}
	return messages
}

// FromProtos is the inverse of Protos.
func FromProtos(messages []*pb.Port) []Port {
	ports := make([]Port, len(messages))
	for i, message := range messages {
		ports[i] = FromProto(message)
	}
	return ports
}

// Strings returns the distinct ports in order, as findings write them.
func Strings(ports []Port) []string {
	var names []string
	for _, p := range slices.Compact(slices.SortedFunc(slices.Values(ports), Compare)) {
		names = append(names, p.String())
	}
	return names
}

const maxNumber = 65535

func protocolNamed(name string) (pb.Protocol, bool) {
	i := slices.IndexFunc(protocols[:], func(row protocol) bool { return row.name == name })
	return pb.Protocol(i), i > 0
}

// choices lists the names that Parse knows.
func choices() string {
	var numbered, alone []string
	for _, p := range Protocols() {
		if p.HasNumber() {
			numbered = append(numbered, p.String())
		} else {
			alone = append(alone, p.String())
		}
		if p.IsUDP() {
			numbered = append(numbered, "tls", "http")
		}
	}
	either := func(names []string) string {
		return strings.Join(names[:len(names)-1], ", ") + " or " + names[len(names)-1]
	}
	return either(numbered) + ", or " + either(alone) + " alone"
}

// Range is consecutive ports of one protocol, both ends included.
type Range struct {
	Protocol    pb.Protocol
	First, Last uint16
	Speech      pb.Speech // over TCP
}

// Parse reads N, N/proto, N-M/proto or the name of a protocol without ports, in any letter case.
// A bare number is TCP, and the protocol may come first, as in firewall documents.
func Parse(text string) (Range, error) {
	numbers, name, hasName := strings.Cut(strings.ToLower(strings.TrimSpace(text)), "/")
	first, _ := cutSpeech(numbers)
	if protocol, nameFirst := protocolNamed(first); nameFirst {
		if !hasName && !rowOf(protocol).numbered {
			return Range{Protocol: protocol}, nil
		}
		numbers, name = name, numbers
	} else if !hasName {
		name = "tcp"
	}
	name, speech := cutSpeech(name)
	protocol, known := protocolNamed(name)
	switch {
	case !known:
		return Range{}, fmt.Errorf("port %q: cannot probe the protocol %q; use %s", text, name, choices())
	case !rowOf(protocol).numbered:
		return Range{}, fmt.Errorf("port %q: %s has no port numbers; write %s alone", text, strings.ToUpper(name), name)
	case numbers == "" && rowOf(protocol).usual != "":
		return Range{}, fmt.Errorf("port %q: give the tunnel's UDP port, as in %s", text, rowOf(protocol).usual)
	}
	r := Range{Protocol: protocol, Speech: speech}
	first, last, isRange := strings.Cut(numbers, "-")
	if !isRange {
		last = first
	}
	r.First, r.Last = number(first), number(last)
	if r.First == 0 || r.Last == 0 {
		return Range{}, fmt.Errorf("port %q: want a number from 1 to %d, as in 6443/tcp, 8472/udp or 2379-2380/tcp, or icmp", text, maxNumber)
	}
	if r.First > r.Last {
		return Range{}, fmt.Errorf("port %q: the range runs backwards; write %s", text, Range{r.Protocol, r.Last, r.First, r.Speech})
	}
	return r, nil
}

// number returns zero for anything but a port number.
func number(text string) uint16 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return uint16(n)
}

// ParseAll parses each text.
func ParseAll(texts []string) ([]Range, error) {
	ranges := make([]Range, len(texts))
	for i, text := range texts {
		var err error
		if ranges[i], err = Parse(text); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

func (r Range) String() string {
	switch name := cmp.Or(speechNames[r.Speech], rowOf(r.Protocol).name); {
	case r.Last == 0:
		return name
	case r.First == r.Last:
		return fmt.Sprintf("%d/%s", r.First, name)
	default:
		return fmt.Sprintf("%d-%d/%s", r.First, r.Last, name)
	}
}

// Len returns the number of ports in r.
func (r Range) Len() int { return int(r.Last) - int(r.First) + 1 }

// Contains reports whether p is in r.
func (r Range) Contains(p Port) bool {
	return p.Protocol == r.Protocol && r.First <= p.Number && p.Number <= r.Last
}

// Covers reports whether p is in r, or is a tunnel on a UDP port in r.
func (r Range) Covers(p Port) bool { return r.Contains(p) || r.Contains(p.Carrier()) }

// Carrier returns r as firewalls know it.
func (r Range) Carrier() Range {
	r.Protocol = Port{Protocol: r.Protocol}.Carrier().Protocol
	return r
}

// Overlaps reports whether two ranges have a port in common.
func (r Range) Overlaps(other Range) bool {
	return r.Protocol == other.Protocol && r.First <= other.Last && other.First <= r.Last
}

// Runs returns the distinct ports in order, with consecutive ones as a range.
func Runs(ports []Port) []Range {
	var runs []Range
	for _, p := range slices.SortedFunc(slices.Values(ports), Compare) {
		if last := len(runs) - 1; last >= 0 && runs[last].Protocol == p.Protocol && p.Number-runs[last].Last <= 1 {
			runs[last].Last = p.Number
		} else {
			runs = append(runs, p.Range())
		}
	}
	return runs
}

// Sample returns all of r, or if it has more than most ports, that many spread evenly from its
// first to its last. most must be at least 2.
func (r Range) Sample(most int) []Port {
	ports := make([]Port, min(most, r.Len()))
	for i := range ports {
		ports[i] = Port{r.Protocol, r.First + uint16(i*(r.Len()-1)/max(len(ports)-1, 1))}
	}
	return ports
}
