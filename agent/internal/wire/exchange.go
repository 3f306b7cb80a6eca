package wire

import "slices"

// ExchangePorts returns the source ports that mark a connection to a stand-in which needs segments
// of full size, and so cannot carry the MSS mark. They lie below Kubernetes' node ports and the
// range from which any common system picks a client's port.
func (m Mark) ExchangePorts() []uint16 {
	first := 20000 + uint16(m>>8%9000)
	return []uint16{first, first + 1, first + 2, first + 3}
}

// SpeakingFilter is StandInFilter for a TCP port on which some of the runs make exchanges.
func SpeakingFilter(marks, speaking []Mark) Filter {
	var syns code
	for _, mark := range marks {
		syns = sequence(syns, mark.acceptSYN())
		if slices.Contains(speaking, mark) {
			var ports []uint32
			for _, number := range mark.ExchangePorts() {
				ports = append(ports, uint32(number))
			}
			syns = sequence(syns, when(transport(0, 2), ports, accept))
		}
	}
	return assemble(transportAt(0), when(tcpFlags, is(flagSYN), syns, reject), accept)
}
