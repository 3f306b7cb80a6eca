// Package transfer is one end of a few TCP connections that carry bulk data, to measure a link's rate.
//
// The connections go to a port under test, where a listener of the agent's takes them. No data is
// sent until that listener has said a word that only the two agents know.
package transfer

import (
	"encoding/binary"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/tap"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// The agent's own bounds on one transfer, whatever it is ordered.
const (
	// MostStreams is enough for a hash to put some on each pair of slaves.
	MostStreams = 32
	// MostLoaded is how many of those may carry data.
	MostLoaded = 4
	Longest    = 3 * time.Second
	MostBytes  = 2 << 30
)

// bufferSize lets a connection run on while its agent waits for a processor.
const bufferSize = 4 << 20

// Call describes a transfer's connections.
type Call struct {
	Source      netip.Addr
	Destination netip.AddrPort
	// Pulled says that the listener sends, and Served that a service holds the port.
	Pulled, Served bool
	Greeting       uint64
}

func (c Call) greeting() []byte {
	return binary.BigEndian.AppendUint64([]byte("probemesh "), c.Greeting)
}

// End is a caller or a listener. Its methods are for one goroutine.
type End struct {
	call  Call
	host  *topology.Host
	sends bool

	unconnected map[uint16]int // a caller's sockets, by source port
	opening     []io.Closer    // what a listener needs until the connections stand
	watch       *tap.Tap       // nil without CAP_NET_RAW
	receiving   *receiver

	mu     sync.Mutex
	conns  map[uint16]*net.TCPConn // by source port; nil once the end is closed
	cables map[uint16][]string     // that each connection's packets took
}

func newEnd(call Call, host *topology.Host, sends bool) *End {
	return &End{call: call, host: host, sends: sends, conns: map[uint16]*net.TCPConn{}, cables: map[uint16][]string{}}
}

// watchCables notes which card or slave each connection takes. A hash sends its data as it does its handshake.
func (e *End) watchCables(sourcePorts []uint32, calls bool) {
	note := func(packet tap.Packet) {
		link := e.host.LinkAt(uint32(packet.Device))
		source, destination, ok := wire.PortsOf(packet.Data)
		if !ok || packet.Outgoing != e.sends || !e.carries(link, packet) {
			return
		}
		if packet.Outgoing != calls {
			source = destination
		}
		if !slices.Contains(e.cables[source], link.GetName()) {
			e.cables[source] = append(e.cables[source], link.GetName())
		}
	}
	filter := wire.StreamsFilter(sourcePorts, e.call.Destination.Port())
	// Without a capture the transfer counts for the address's own interface.
	e.watch, _ = tap.Open(tap.Config{Points: []tap.Point{tap.AllDevices(filter)}, Handle: note, OnDemand: true})
}

// carries rules out a card that has only overheard a flooded frame. A port of a bridge takes frames for any MAC.
func (e *End) carries(link *pb.Link, packet tap.Packet) bool {
	if link.GetSlave() != nil {
		return e.host.Stack(e.host.LinkAt(link.GetMaster())).Active(link)
	}
	return e.host.IsCabled(link) && (!packet.OtherHost || link.GetMaster() != 0)
}

// Settle releases what only opening the connections needed, and returns those that stand.
func (e *End) Settle() (streams []*pb.RateStream) {
	if e.watch != nil {
		e.watch.Drain()
		e.watch.Close()
	}
	for _, held := range e.opening {
		held.Close()
	}
	for _, fd := range e.unconnected {
		unix.Close(fd)
	}
	e.watch, e.opening, e.unconnected = nil, nil, nil

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, source := range slices.Sorted(maps.Keys(e.conns)) {
		streams = append(streams, &pb.RateStream{SourcePort: uint32(source), Interface: e.cableOf(source)})
	}
	return streams
}

// cableOf names none if any connection took several: under round robin, a few packets may share one by chance.
func (e *End) cableOf(source uint16) string {
	for _, cables := range e.cables {
		if len(cables) > 1 {
			return ""
		}
	}
	return strings.Join(e.cables[source], "")
}

func (e *End) add(source uint16, conn *net.TCPConn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.conns == nil || e.conns[source] != nil {
		conn.Close()
		return
	}
	e.conns[source] = conn
}

// keepOnly closes all connections but some, and returns those.
func (e *End) keepOnly(sourcePorts []uint32) (kept []*net.TCPConn, cable *pb.Link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var names []string
	for source, conn := range e.conns {
		if len(kept) < MostLoaded && slices.Contains(sourcePorts, uint32(source)) {
			kept, names = append(kept, conn), append(names, e.cableOf(source))
		} else {
			conn.Close()
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) == 1 {
		cable = e.host.Link(names[0])
	}
	return kept, cable
}

// Close resets the connections, which discards what is unsent.
func (e *End) Close() {
	e.Settle()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, conn := range e.conns {
		conn.Close()
	}
	e.conns = nil
}

// prepare sets a socket up before its handshake. A listener's connections inherit it all.
func (e *End) prepare(fd int) error {
	buffer := unix.SO_RCVBUFFORCE
	if e.sends {
		buffer = unix.SO_SNDBUFFORCE
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, buffer, bufferSize) // Without CAP_NET_ADMIN the kernel sizes it.
	// A reset leaves no TIME_WAIT on a service's port.
	return unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
}

// onSocket calls do with a connection's descriptor.
func onSocket(conn syscall.Conn, do func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, do)
}

func control(raw syscall.RawConn, do func(fd int) error) (err error) {
	if closed := raw.Control(func(fd uintptr) { err = do(int(fd)) }); closed != nil {
		return closed
	}
	return err
}
