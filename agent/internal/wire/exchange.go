package wire

// ExchangePorts returns the source ports that mark a connection to a stand-in which needs segments
// of full size, and so cannot carry the MSS mark. They lie below Kubernetes' node ports and the
// range from which any common system picks a client's port.
func (m Mark) ExchangePorts() []uint16 {
	first := 20000 + uint16(m>>8%9000)
	return []uint16{first, first + 1, first + 2, first + 3}
}

func (m Mark) acceptExchange() code {
	var ports []uint32
	for _, number := range m.ExchangePorts() {
		ports = append(ports, uint32(number))
	}
	return when(transport(0, 2), ports, accept)
}
