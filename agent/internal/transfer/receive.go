package transfer

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// senderWait is how long the sender's order may take to follow the receiver's.
const senderWait = 3 * time.Second

type receiver struct {
	conns   []*net.TCPConn
	meter   meter
	readers sync.WaitGroup

	discarded, arrived atomic.Uint64 // in bytes
}

// Receive begins to discard what arrives on some of the connections. It resets them at its own
// bounds, so a sender that kept to none would be stopped too.
func (e *End) Receive(order *pb.RateLoadOrder) error {
	conns, cable := e.keepOnly(order.GetSourcePorts())
	if e.sends || len(conns) == 0 {
		return errors.New("it has no such connection to receive on")
	}
	bounds, r := Within(order), &receiver{conns: conns, meter: startMeter(cable, false)}
	e.receiving = r
	for _, conn := range conns {
		if err := conn.SetReadDeadline(time.Now().Add(senderWait + bounds.Longest)); err != nil {
			return err
		}
		r.readers.Go(func() {
			defer conn.Close()
			r.discard(conn, bounds.Bytes)
			r.arrived.Add(bytesReceived(conn))
		})
	}
	return nil
}

func (r *receiver) discard(conn *net.TCPConn, most uint64) {
	buffer := make([]byte, chunkSize)
	raw, err := conn.SyscallConn()
	for flowing := true; flowing && err == nil && r.discarded.Load() <= most; {
		err = raw.Read(func(fd uintptr) bool {
			n, _, err := unix.Recvfrom(int(fd), buffer, unix.MSG_TRUNC) // The kernel discards it without a copy.
			if errors.Is(err, unix.EAGAIN) {
				return false
			}
			r.discarded.Add(uint64(max(n, 0)))
			flowing = n > 0
			return true
		})
	}
}

// bytesReceived includes what was never read, which would otherwise pass for other traffic.
func bytesReceived(conn *net.TCPConn) (bytes uint64) {
	_ = onSocket(conn, func(fd int) error { // It fails only on a closed connection.
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if err == nil {
			bytes = info.Bytes_received
		}
		return err
	})
	return bytes
}

// Finish ends what Receive began.
func (e *End) Finish() *pb.TransferEnd {
	r := e.receiving
	for _, conn := range r.conns {
		_ = conn.SetReadDeadline(time.Now()) // Its reader may have closed it.
	}
	r.readers.Wait()
	return r.meter.stop(r.arrived.Load())
}
