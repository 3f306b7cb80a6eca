package rules

import "golang.org/x/sys/unix"

var (
	connectionState  = Conntrack{Key: unix.NFT_CT_STATE}
	connectionStatus = Conntrack{Key: unix.NFT_CT_STATUS}
)

// conntrack reads struct xt_conntrack_mtinfo3.
func (x xt) conntrack() (conditions []Statement) {
	const protocolAt, firstPortsAt, flagsAt, invertAt, stateAt, statusAt, lastPortsAt = 136, 138, 146, 148, 150, 152, 154
	const state, protocol, firstAddress, status, expires, firstPort, direction = 0, 1, 2, 6, 7, 8, 12 // Bits of the flags.
	inverted := func(bit int) bool { return x.u16(invertAt)&(1<<bit) != 0 }
	when := func(bit int, condition Statement) {
		if x.u16(flagsAt)&(1<<bit) != 0 {
			conditions = append(conditions, condition)
		}
	}

	when(state, anyState(uint32(x.u16(stateAt)), inverted(state)))
	when(status, anyBit(connectionStatus, uint32(x.u16(statusAt)), inverted(status)))
	when(direction, equals(Conntrack{Key: unix.NFT_CT_DIRECTION}, []byte{0}, inverted(direction)))
	when(protocol, equals(Conntrack{Key: unix.NFT_CT_PROTOCOL}, []byte{uint8(x.u16(protocolAt))}, inverted(protocol)))
	when(expires, Undecidable{"ct expiration"})

	sourceAddress := uint32(unix.NFT_CT_SRC_IP)
	if x.version == IPv6 {
		sourceAddress = unix.NFT_CT_SRC_IP6
	}
	for i := range 4 { // The original source and destination, then the reply's.
		end, reply := uint32(i%2), i >= 2
		address := masked(Conntrack{sourceAddress + end, reply}, x.address(32*i+16))
		when(firstAddress+i, equals(address, x.address(32*i), inverted(firstAddress+i)))
		port := Conntrack{unix.NFT_CT_PROTO_SRC + end, reply}
		when(firstPort+i, Range{port, x.port(firstPortsAt + 2*i), x.port(lastPortsAt + 2*i), inverted(firstPort + i)})
	}
	return conditions
}

// anyState translates --ctstate, which counts SNAT and DNAT among the states.
func anyState(bits uint32, inverted bool) Statement {
	const snat, dnat, untracked = 1 << 6, 1 << 7, 1 << 8
	states, statuses := bits&(snat-1), uint32(0)
	if bits&untracked != 0 {
		states |= StateUntracked
	}
	if bits&snat != 0 {
		statuses |= StatusSNAT
	}
	if bits&dnat != 0 {
		statuses |= StatusDNAT
	}
	if statuses == 0 {
		return anyBit(connectionState, states, inverted)
	}
	either := AnyOf{[]Statement{anyBit(connectionStatus, statuses, false)}, inverted}
	if states != 0 {
		either.Conditions = append(either.Conditions, anyBit(connectionState, states, false))
	}
	return either
}
