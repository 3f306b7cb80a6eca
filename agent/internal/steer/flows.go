package steer

import (
	"fmt"
	"slices"
	"syscall"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/probemesh/probemesh/agent/internal/wire"
)

// flowKey is a flow's source as struct bpf_sk_lookup has it, with zeros for the other family.
type flowKey struct {
	IPv4  [4]byte
	IPv6  [16]byte
	Ports uint32
}

const flowKeySize = 24

func keyOf(flow wire.Flow) flowKey {
	key := flowKey{Ports: uint32(flow.Source.Port())<<16 | uint32(flow.Port.Number)}
	if source := flow.Source.Addr(); source.Is4() {
		key.IPv4 = source.As4()
	} else {
		key.IPv6 = source.As16()
	}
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
	const remoteAddressesAt, word = 16, 4 // of struct bpf_sk_lookup
	var copyKey asm.Instructions
	for at := int16(0); at < flowKeySize-word; at += word {
		copyKey = append(copyKey, asm.LoadMem(asm.R1, context, remoteAddressesAt+at, asm.Word), asm.StoreMem(asm.RFP, at-flowKeySize, asm.R1, asm.Word))
	}
	return slices.Concat(readPorts(), copyKey,
		asm.Instructions{
			asm.StoreMem(asm.RFP, -word, ports, asm.Word),
			asm.LoadMapPtr(asm.R1, known.FD()),
			asm.Mov.Reg(asm.R2, asm.RFP),
			asm.Add.Imm(asm.R2, -flowKeySize),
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
