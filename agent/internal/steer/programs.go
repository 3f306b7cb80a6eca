package steer

import (
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/rawsyscall"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

// A note is a flow's source and destination port, followed by a byte for its Kind. Its slot is
// picked by the ports, and it stays until another flow takes that or an unmarked one has the same ports.
const (
	noteSlots = 1024
	kindBits  = 8
)

// The registers that last across calls.
const (
	context   = asm.R6 // Loads from the packet want it here.
	transport = asm.R7 // the offset of the transport header
	ports     = asm.R8 // source and destination, as in the header
	note      = asm.R9 // points to the ports' slot
)

const done = "done"

// findNote looks up the slot of ports.
func findNote(notes *ebpf.Map) asm.Instructions {
	return asm.Instructions{
		asm.Mov.Reg(asm.R1, ports),
		asm.RSh.Imm(asm.R1, 16),
		asm.Add.Reg(asm.R1, ports),
		asm.And.Imm(asm.R1, noteSlots-1),
		asm.StoreMem(asm.RFP, -4, asm.R1, asm.Word),
		asm.LoadMapPtr(asm.R1, notes.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, done),
		asm.Mov.Reg(note, asm.R0),
	}
}

// lookupProgram assigns a flow that has a note to the socket of its kind.
func lookupProgram(notes, sockets *ebpf.Map) asm.Instructions {
	return slices.Concat(readPorts(), findNote(notes),
		asm.Instructions{
			asm.LoadMem(asm.R1, note, 0, asm.DWord),
			asm.Mov.Reg(asm.R2, asm.R1),
			asm.RSh.Imm(asm.R2, kindBits),
			asm.JNE.Reg(asm.R2, ports, done),
			asm.And.Imm(asm.R1, 1<<kindBits-1),
		},
		assign(sockets))
}

// readPorts begins a program that is run in the search for a listener.
func readPorts() asm.Instructions {
	const remotePortAt, localPortAt = 36, 60 // of struct bpf_sk_lookup
	return asm.Instructions{
		asm.Mov.Reg(context, asm.R1),
		asm.LoadMem(ports, context, remotePortAt, asm.Half),
		asm.HostTo(asm.BE, ports, asm.Half),
		asm.LSh.Imm(ports, 16),
		asm.LoadMem(asm.R1, context, localPortAt, asm.Word),
		asm.Or.Reg(ports, asm.R1),
	}
}

// assign ends such a program. It gives the flow to the socket whose Kind is in R1.
func assign(sockets *ebpf.Map) asm.Instructions {
	const pass = 1
	return asm.Instructions{
		asm.StoreMem(asm.RFP, -4, asm.R1, asm.Word),
		asm.LoadMapPtr(asm.R1, sockets.FD()),
		asm.Mov.Reg(asm.R2, asm.RFP),
		asm.Add.Imm(asm.R2, -4),
		asm.FnMapLookupElem.Call(),
		asm.JEq.Imm(asm.R0, 0, done),
		asm.Mov.Reg(asm.R7, asm.R0),
		asm.Mov.Reg(asm.R1, context),
		asm.Mov.Reg(asm.R2, asm.R7),
		asm.Mov.Imm(asm.R3, 0),
		asm.FnSkAssign.Call(), // It refuses a socket of the other protocol.
		asm.Mov.Reg(asm.R1, asm.R7),
		asm.FnSkRelease.Call(),
		asm.Mov.Imm(asm.R0, pass).WithSymbol(done),
		asm.Return(),
	}
}

func tcpMarker(notes *ebpf.Map, config Config) asm.Instructions {
	opensFlow := asm.Instructions{
		load(wire.FlagsAt, asm.Byte),
		asm.And.Imm(asm.R0, wire.FlagsMask),
		asm.JNE.Imm(asm.R0, wire.FlagSYN, done),
	}
	const notSpoken = "not spoken"
	exchange := slices.Concat(onPorts(config.Spoken, pb.Protocol_PROTOCOL_TCP, "spoken", notSpoken), asm.Instructions{load(0, asm.Half)})
	for _, source := range config.Mark.ExchangePorts() {
		exchange = append(exchange, asm.Mov.Imm(asm.R1, int32(Exchanges)), asm.JEq.Imm(asm.R0, int32(source), marked))
	}
	handshake := asm.Instructions{
		load(wire.WindowAt, asm.Half).WithSymbol(notSpoken),
		asm.Mov.Imm(asm.R1, int32(Handshakes)),
		asm.JEq.Imm(asm.R0, int32(config.Mark.Window()), marked),
		asm.JEq.Imm(asm.R0, int32(config.Mark.SocketWindow()), marked),
		load(wire.OptionsAt, asm.Word),
		asm.Mov.Imm(asm.R1, int32(Handshakes)),
		asm.JNE.Imm32(asm.R0, int32(config.Mark.MSSOption()), done),
	}
	if len(config.Spoken) == 0 { // The kernel refuses code that cannot be reached.
		exchange = nil
	}
	return marker(notes, slices.Concat(onPorts(config.Ports, pb.Protocol_PROTOCOL_TCP, "steered", done), opensFlow), slices.Concat(exchange, handshake))
}

func udpMarker(notes *ebpf.Map, config Config) asm.Instructions {
	return marker(notes, onPorts(config.Ports, pb.Protocol_PROTOCOL_UDP, "steered", done), asm.Instructions{
		load(wire.PayloadAt, asm.Word),
		asm.Mov.Imm(asm.R1, int32(Datagrams)),
		asm.JNE.Imm32(asm.R0, int32(config.Mark.Nonce()), done),
	})
}

const marked = "marked"

// marker returns a raw socket's filter, which lets no packet into the socket. Each of its parts
// leaves by jumping to done: concerned for a packet that opens no flow to a steered port, and
// recognise for one that is not the run's. Otherwise recognise ends with the Kind in R1.
func marker(notes *ebpf.Map, concerned, recognise asm.Instructions) asm.Instructions {
	const etherTypeAt = 16 // of struct __sk_buff
	const headerFound, cleared = "header found", "cleared"
	return slices.Concat(
		asm.Instructions{
			asm.Mov.Reg(context, asm.R1),
			asm.Mov.Imm(transport, 0), // A raw IPv6 socket is shown no IP header.
			asm.LoadMem(asm.R0, context, etherTypeAt, asm.Word),
			asm.JNE.Imm(asm.R0, int32(rawsyscall.NetworkOrder(unix.ETH_P_IP)), headerFound),
			load(0, asm.Byte),
			asm.And.Imm(asm.R0, 0x0f),
			asm.LSh.Imm(asm.R0, 2),
			asm.Mov.Reg(transport, asm.R0),
			load(0, asm.Word).WithSymbol(headerFound),
			asm.Mov.Reg(ports, asm.R0),
		},
		concerned,
		findNote(notes),
		asm.Instructions{
			asm.LoadMem(asm.R1, note, 0, asm.DWord),
			asm.RSh.Imm(asm.R1, kindBits),
			asm.JNE.Reg(asm.R1, ports, cleared),
			asm.Mov.Imm(asm.R1, 0),
			asm.StoreMem(note, 0, asm.R1, asm.DWord),
			label(cleared),
		},
		recognise,
		asm.Instructions{
			asm.LSh.Imm(ports, kindBits).WithSymbol(marked),
			asm.Or.Reg(ports, asm.R1),
			asm.StoreMem(note, 0, ports, asm.DWord),
			asm.Mov.Imm(asm.R0, 0).WithSymbol(done),
			asm.Return(),
		})
}

// onPorts goes on if the destination is one of some ports, and otherwise jumps. name must be unique.
func onPorts(some []port.Port, protocol pb.Protocol, name, otherwise string) asm.Instructions {
	code := asm.Instructions{load(2, asm.Half)}
	for _, p := range some {
		if p.Protocol == protocol {
			code = append(code, asm.JEq.Imm(asm.R0, int32(p.Number), name))
		}
	}
	return append(code, asm.Ja.Label(otherwise), label(name))
}

// label is a place to jump to. It spoils R0.
func label(name string) asm.Instruction { return asm.Mov.Imm(asm.R0, 0).WithSymbol(name) }

// load reads from the transport header into R0. Past the packet's end, it ends the program.
func load(offset int32, size asm.Size) asm.Instruction {
	return asm.LoadInd(asm.R0, transport, offset, size)
}
