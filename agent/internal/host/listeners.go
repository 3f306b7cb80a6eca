package host

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Listener is a socket that waits for TCP connections or UDP datagrams.
type Listener struct {
	Addr        netip.AddrPort
	BacklogFull bool

	inode uint32
}

// Serves reports whether the listener would get a packet for addr.
func (l Listener) Serves(addr netip.AddrPort) bool {
	own := l.Addr.Addr()
	return l.Addr.Port() == addr.Port() && (own == addr.Addr() || own.IsUnspecified() && own.Is4() == addr.Addr().Is4())
}

// Listeners returns the host's TCP or UDP listeners, the kernel's own tunnel sockets included.
// One that serves both families on "::" is listed for "0.0.0.0" too.
func Listeners(protocol pb.Protocol) ([]Listener, error) {
	var listeners []Listener
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		// The library would list every connection too, and a busy node has very many.
		query := socketQuery{family, unix.IPPROTO_TCP, netlink.TCP_LISTEN}
		if protocol == pb.Protocol_PROTOCOL_UDP {
			query = socketQuery{family, unix.IPPROTO_UDP, netlink.TCP_CLOSE}
		}
		messages, err := dump("sockets", func() ([][]byte, error) {
			request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
			request.AddData(query)
			return request.Execute(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY)
		})
		if err != nil {
			return nil, err
		}
		for _, message := range messages {
			listeners = append(listeners, parseListener(message)...)
		}
	}
	return listeners, nil
}

// socketQuery is struct inet_diag_req_v2 of sock_diag(7), for sockets in one state.
type socketQuery struct{ family, protocol, state uint8 }

func (socketQuery) Len() int { return 56 }

func (q socketQuery) Serialize() []byte {
	request := make([]byte, q.Len())
	request[0], request[1] = q.family, q.protocol
	binary.NativeEndian.PutUint32(request[4:], 1<<q.state)
	return request
}

// parseListener reads struct inet_diag_msg of sock_diag(7).
func parseListener(message []byte) []Listener {
	const portAt, addrAt, queuedAt, backlogAt, inodeAt, size = 4, 8, 56, 60, 68, 72
	if len(message) < size {
		return nil
	}
	addr := netip.AddrFrom16([16]byte(message[addrAt:])).Unmap()
	if message[0] == unix.AF_INET {
		addr = netip.AddrFrom4([4]byte(message[addrAt:]))
	}
	number := binary.BigEndian.Uint16(message[portAt:])
	queued, backlog := binary.NativeEndian.Uint32(message[queuedAt:]), binary.NativeEndian.Uint32(message[backlogAt:])
	full := message[1] == netlink.TCP_LISTEN && queued > backlog
	inode := binary.NativeEndian.Uint32(message[inodeAt:])

	listeners := []Listener{{netip.AddrPortFrom(addr, number), full, inode}}
	if v6only := attribute(message[size:], netlink.INET_DIAG_SKV6ONLY); addr == netip.IPv6Unspecified() && !slices.Equal(v6only, []byte{1}) {
		listeners = append(listeners, Listener{netip.AddrPortFrom(netip.IPv4Unspecified(), number), full, inode})
	}
	return listeners
}

// ServesFastOpen reports whether a listener may take the data in a SYN.
func ServesFastOpen() bool {
	const asServer = 0x2
	modes, _ := strconv.Atoi(readText("/proc/sys/net/ipv4/tcp_fastopen")) // A kernel without the setting has none.
	return modes&asServer != 0
}
