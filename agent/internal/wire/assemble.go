package wire

import (
	"math"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Filter is a classic BPF program for a socket.
type Filter []unix.SockFilter

// code is part of a filter. It returns a verdict, or falls through to whatever follows it.
type code []bpf.Instruction

var (
	accept = code{bpf.RetConstant{Val: math.MaxUint32}}
	reject = code{bpf.RetConstant{Val: 0}}
)

func sequence(parts ...code) code { return slices.Concat(parts...) }

// when runs body if the value that load yields is one of values.
func when(load code, values []uint32, body ...code) code {
	test := sequence(load)
	for i, value := range values {
		test = append(test, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - i)})
	}
	then := sequence(body...)
	return sequence(test, code{bpf.Jump{Skip: uint32(len(then))}}, then)
}

func is(values ...uint32) []uint32 { return values }

// at loads from the start of the packet.
func at(offset uint32, size int) code { return code{bpf.LoadAbsolute{Off: offset, Size: size}} }

// transport loads from the transport header, whose offset is kept in the X register.
func transport(offset uint32, size int) code { return code{bpf.LoadIndirect{Off: offset, Size: size}} }

func transportAt(offset uint32) code { return code{bpf.LoadConstant{Dst: bpf.RegX, Val: offset}} }

func masked(load code, mask uint32) code {
	return sequence(load, code{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: mask}})
}

var etherType = code{bpf.LoadExtension{Num: bpf.ExtProto}}

// assemble ends the program by rejecting. So does any load beyond the end of the packet.
func assemble(parts ...code) Filter {
	raw, err := bpf.Assemble(sequence(append(parts, reject)...))
	must(err)
	filter := make(Filter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	return filter
}

// must is for errors that only a mistake in a filter can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
