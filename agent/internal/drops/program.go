package drops

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"
)

// harmless is the reasons that never tell why a probe was lost. Most are given for a copy, such as
// the one that a witness's filter refuses, or for a probe that has done its work.
var harmless = []string{
	"SKB_NOT_DROPPED_YET", "SKB_CONSUMED", "NO_SOCKET", "SOCKET_CLOSE", "SOCKET_FILTER", "SOCKET_RCVBUFF",
	"PROTO_MEM", "PACKET_SOCK_ERROR", "QUEUE_PURGE", "OTHERHOST", "TCP_CLOSE", "TCP_RESET",
}

// unspecified is harmless too, unless XDP gives it.
const unspecified = "NOT_SPECIFIED"

// Where the parts of a record lie. The packet is from its IP header on, and is cut short after the
// marks of a probe within a tunnel.
const (
	reasonAt, deviceAt, lengthAt = 0, 4, 8
	functionAt, functionSize     = 16, 64
	packetAt, packetSize         = functionAt + functionSize, 160
	recordSize                   = packetAt + packetSize
)

// The program's stack has the record, and below it room for one value.
const (
	record  = -recordSize
	scratch = record - 8
)

// The registers that last across calls.
const (
	arguments = asm.R6 // of the tracepoint: the packet, the caller, the reason
	skb       = asm.R7
	held      = asm.R8
)

const done, wanted = "done", "wanted"

// maps is what the program shares with the agent.
type maps struct {
	ports   *ebpf.Map // one portSet
	format  *ebpf.Map // symbolFormat, read-only
	records *ebpf.Map
}

// symbolFormat has the kernel name a function itself. /proc/kallsyms is slow, and hides its addresses from most.
const symbolFormat = "%ps\x00"

// program records the packets that are dropped in one network namespace, on the ports in a set.
func program(l layout, namespace uint32, m maps) asm.Instructions {
	code := asm.Instructions{asm.Mov.Reg(arguments, asm.R1), asm.LoadMem(asm.R1, arguments, 16, asm.DWord)}
	for number, name := range l.reasons {
		if slices.Contains(harmless, name) {
			code = append(code, asm.JEq.Imm32(asm.R1, int32(number), done))
		}
	}
	code = append(code, asm.Mov.Imm(asm.R0, 0))
	for at := int16(record); at < 0; at += 8 {
		code = append(code, asm.StoreMem(asm.RFP, at, asm.R0, asm.DWord))
	}
	code = append(code, asm.StoreMem(asm.RFP, record+reasonAt, asm.R1, asm.Word), asm.LoadMem(skb, arguments, 0, asm.DWord))
	return slices.Concat(code, specifiedOrOnXDP(l), inNamespace(l, namespace), copyPacket(l), onPorts(m.ports), submit(m))
}

// specifiedOrOnXDP lets a drop without a reason go on only from a device with a generic XDP program.
func specifiedOrOnXDP(l layout) (code asm.Instructions) {
	const specified = "specified"
	for number, name := range l.reasons {
		if name == unspecified {
			code = slices.Concat(
				asm.Instructions{asm.JNE.Imm32(asm.R1, int32(number), specified)},
				read(held, skb, l.skbDevice, asm.DWord),
				read(held, held, l.deviceXDP, asm.DWord),
				asm.Instructions{asm.JEq.Imm(held, 0, done), label(specified)})
		}
	}
	return code
}

// inNamespace notes the device. A packet has none before it is routed out, or once TCP has it, but its route does.
func inNamespace(l layout, namespace uint32) asm.Instructions {
	const routed, onDevice, notCounted = "routed", "on a device", 1
	return slices.Concat(
		read(held, skb, l.skbDevice, asm.DWord),
		asm.Instructions{asm.JEq.Imm(held, 0, routed)},
		read(asm.R1, held, l.deviceIndex, asm.Word),
		asm.Instructions{asm.StoreMem(asm.RFP, record+deviceAt, asm.R1, asm.Word), asm.Ja.Label(onDevice), label(routed)},
		read(held, skb, l.skbRoute, asm.DWord),
		asm.Instructions{asm.And.Imm(held, ^notCounted)},
		read(held, held, l.routeDevice, asm.DWord),
		asm.Instructions{label(onDevice)},
		read(held, held, l.deviceNamespace, asm.DWord),
		read(held, held, l.namespaceInode, asm.Word),
		asm.Instructions{asm.JNE.Imm32(held, int32(namespace), done)})
}

// copyPacket takes no more than the packet's first buffer holds.
func copyPacket(l layout) asm.Instructions {
	const start, fits = asm.R9, "fits"
	return slices.Concat(
		read(start, skb, l.skbNetworkHeader, asm.Half),
		read(held, skb, l.skbHead, asm.DWord),
		read(asm.R2, skb, l.skbTail, asm.Word),
		asm.Instructions{
			asm.JLE.Reg(asm.R2, start, done),
			asm.Sub.Reg(asm.R2, start),
			asm.JLE.Imm(asm.R2, packetSize, fits),
			asm.Mov.Imm(asm.R2, packetSize),
			asm.StoreMem(asm.RFP, record+lengthAt, asm.R2, asm.Word).WithSymbol(fits),
			asm.Add.Reg(held, start),
			asm.Mov.Reg(asm.R3, held),
		},
		onStack(asm.R1, record+packetAt),
		asm.Instructions{asm.FnProbeReadKernel.Call()})
}

// onPorts goes on for TCP and UDP from or to a port in the set, and for another protocol that is in it.
// It takes held to point to the IP header.
func onPorts(set *ebpf.Map) asm.Instructions {
	const protocol, ports, ipv6, parsed, hasPorts = asm.R9, asm.R9, "ipv6", "parsed", "has ports"
	const packet, ipv6Header = record + packetAt, 40
	return slices.Concat(
		asm.Instructions{
			asm.LoadMem(asm.R1, asm.RFP, packet, asm.Byte),
			asm.JGE.Imm(asm.R1, 0x60, ipv6),
			asm.LoadMem(protocol, asm.RFP, packet+9, asm.Byte),
			asm.And.Imm(asm.R1, 0x0f),
			asm.LSh.Imm(asm.R1, 2),
			asm.Add.Reg(held, asm.R1),
			asm.Ja.Label(parsed),
			asm.LoadMem(protocol, asm.RFP, packet+6, asm.Byte).WithSymbol(ipv6),
			asm.Add.Imm(held, ipv6Header),
			asm.JEq.Imm(protocol, unix.IPPROTO_TCP, hasPorts).WithSymbol(parsed),
			asm.JEq.Imm(protocol, unix.IPPROTO_UDP, hasPorts),
			asm.Add.Imm(protocol, protocolsAt),
		},
		wantIfIn(set, protocol),
		asm.Instructions{asm.Ja.Label(done), label(hasPorts)},
		read(ports, held, 0, asm.Half),
		asm.Instructions{asm.HostTo(asm.BE, ports, asm.Half)},
		wantIfIn(set, ports),
		read(ports, held, 2, asm.Half),
		asm.Instructions{asm.HostTo(asm.BE, ports, asm.Half)},
		wantIfIn(set, ports),
		asm.Instructions{asm.Ja.Label(done), label(wanted)})
}

func wantIfIn(set *ebpf.Map, number asm.Register) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R2, number),
		asm.RSh.Imm(asm.R2, 3),
		asm.JGE.Imm(asm.R2, int32(len(portSet{})), done),
		asm.LoadMapValue(asm.R1, set.FD(), 0),
		asm.Add.Reg(asm.R1, asm.R2),
		asm.LoadMem(asm.R1, asm.R1, 0, asm.Byte),
		asm.And.Imm(number, 7),
		asm.RSh.Reg(asm.R1, number),
		asm.JSet.Imm(asm.R1, 1, wanted),
	}
}

func submit(m maps) asm.Instructions {
	return slices.Concat(
		onStack(asm.R1, record+functionAt),
		asm.Instructions{asm.Mov.Imm(asm.R2, functionSize), asm.LoadMapValue(asm.R3, m.format.FD(), 0)},
		asm.Instructions{asm.LoadMem(asm.R4, arguments, 8, asm.DWord), asm.StoreMem(asm.RFP, scratch, asm.R4, asm.DWord)},
		onStack(asm.R4, scratch),
		asm.Instructions{asm.Mov.Imm(asm.R5, 8), asm.FnSnprintf.Call(), asm.LoadMapPtr(asm.R1, m.records.FD())},
		onStack(asm.R2, record),
		asm.Instructions{
			asm.Mov.Imm(asm.R3, recordSize),
			asm.Mov.Imm(asm.R4, 0),
			asm.FnRingbufOutput.Call(),
			label(done),
			asm.Return(),
		})
}

// read loads a value from the kernel's memory. A bad address gives zero.
func read(into, base asm.Register, offset int32, size asm.Size) asm.Instructions {
	return append(onStack(asm.R1, scratch),
		asm.Mov.Imm(asm.R2, int32(size.Sizeof())),
		asm.Mov.Reg(asm.R3, base),
		asm.Add.Imm(asm.R3, offset),
		asm.FnProbeReadKernel.Call(),
		asm.LoadMem(into, asm.RFP, scratch, size))
}

func onStack(pointer asm.Register, offset int32) asm.Instructions {
	return asm.Instructions{asm.Mov.Reg(pointer, asm.RFP), asm.Add.Imm(pointer, offset)}
}

// label is a place to jump to. It spoils R0.
func label(name string) asm.Instruction { return asm.Mov.Imm(asm.R0, 0).WithSymbol(name) }

// parseRecord leaves the reason's name to its caller.
func parseRecord(raw []byte) (reason uint32, drop Drop) {
	function, _, _ := bytes.Cut(raw[functionAt:packetAt], []byte{0})
	if bytes.HasPrefix(function, []byte("0x")) { // An address would tell where the kernel lies in memory.
		function = nil
	}
	function, _, _ = bytes.Cut(function, []byte(".")) // The compiler adds such as ".constprop.0".
	return binary.NativeEndian.Uint32(raw[reasonAt:]), Drop{
		Function: string(function),
		Device:   int(binary.NativeEndian.Uint32(raw[deviceAt:])),
		Packet:   raw[packetAt:][:binary.NativeEndian.Uint32(raw[lengthAt:])],
	}
}
