package membership

import (
	"errors"
	"net"
	"net/netip"
)

// memberlist queues as news each member that it learns of, even from a whole list. When a mesh starts,
// that is every member telling the others, several times over, of every member: enough to starve
// pings and denials. Digests spread those lists anyway, so such a backlog is thrown away.

const (
	// manyJoins is more than fit in one datagram.
	manyJoins = 16
	// datagramSize is below memberlist's default, which exceeds the MTU of many overlays.
	datagramSize = 1200
)

// nowhere is the address whose datagrams the transport discards.
var nowhere = netip.AddrPortFrom(netip.IPv4Unspecified(), 0)

var (
	errBacklog   = errors.New("discarded a datagram full of news")
	errNoBacklog = errors.New("discarded a datagram with room to spare")
)

func discard(datagram []byte) error {
	if len(datagram) > datagramSize/2 {
		return errBacklog
	}
	return errNoBacklog
}

// dropBacklog empties memberlist's queue by the only means that it offers: each ping takes news along.
func (m *Mesh) dropBacklog() {
	for err := errBacklog; errors.Is(err, errBacklog); {
		_, err = m.list.Ping(m.config.Name, net.UDPAddrFromAddrPort(nowhere))
	}
}
