package steer

import (
	"encoding/binary"
	"fmt"
	"slices"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// flowKey is a flow's source as struct bpf_sk_lookup has it, with zeros for the other family, and then
// its ports. Each word has a whole slot of the stack: without CAP_PERFMON, Linux 6.1 refuses a program
// that writes both halves of one.
type flowKey [addressWords + 1]uint64

const (
	addressWords = 5 // one of IPv4, and four of IPv6
	word, slot   = 4, 8
	flowKeySize  = slot * (addressWords + 1)
)

func keyOf(flow wire.Flow) (key flowKey) {
	source, first := flow.Source.Addr().AsSlice(), 1
	if flow.Source.Addr().Is4() {
		first = 0
	}
	for i := range len(source) / word {
		key[first+i] = uint64(binary.NativeEndian.Uint32(source[i*word:]))
	}
	key[addressWords] = uint64(flow.Source.Port())<<16 | uint64(flow.Port.Number)
	return key
}

// attachFlows steers some flows whatever their packets look like.
func (s *Steering) attachFlows(flows []wire.Flow, sockets *ebpf.Map) error {
	known, err := ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: flowKeySize, ValueSize: 1, MaxEntries: uint32(len(flows))})
	if err != nil {
		return err
	}
	defer known.Close()
	for _, flow := range flows {
		if err := known.Put(keyOf(flow), uint8(1)); err != nil {
			return err
		}
	}
	return s.attachLookup(flowProgram(known, sockets))
}

func flowProgram(known, sockets *ebpf.Map) asm.Instructions {
	const remoteAddressesAt = 16      // of struct bpf_sk_lookup
	const keyAt = -slot - flowKeySize // The top slot is for assign.
	var copyKey asm.Instructions
	for i := range int16(addressWords) {
		copyKey = append(copyKey, asm.LoadMem(asm.R1, context, remoteAddressesAt+i*word, asm.Word), asm.StoreMem(asm.RFP, keyAt+i*slot, asm.R1, asm.DWord))
	}
	return slices.Concat(readPorts(), copyKey,
		asm.Instructions{
			asm.StoreMem(asm.RFP, keyAt+addressWords*slot, ports, asm.DWord),
			asm.LoadMapPtr(asm.R1, known.FD()),
			asm.Mov.Reg(asm.R2, asm.RFP),
			asm.Add.Imm(asm.R2, keyAt),
			asm.FnMapLookupElem.Call(),
			asm.JEq.Imm(asm.R0, 0, done),
			asm.Mov.Imm(asm.R1, int32(Handshakes)),
		},
		assign(sockets))
}

// StartFlows steers some TCP flows to a listener, and looks at no packet.
func StartFlows(flows []wire.Flow, listener syscall.RawConn) (*Steering, error) {
	s := new(Steering)
	sockets, err := s.socketMap(map[Kind]syscall.RawConn{Handshakes: listener})
	if err == nil {
		err = s.attachFlows(flows, sockets)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("steering to a test listener: %w", err)
	}
	return s, nil
}
