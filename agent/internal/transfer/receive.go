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
	bytes   atomic.Uint64
	readers sync.WaitGroup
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
		r.readers.Go(func() {
			defer conn.Close()
			raw, err := conn.SyscallConn()
			if errors.Join(err, conn.SetReadDeadline(time.Now().Add(senderWait+bounds.Longest))) != nil {
				return
			}
			buffer := make([]byte, chunkSize)
			for flowing := true; flowing && err == nil && r.bytes.Load() <= bounds.Bytes; {
				err = raw.Read(func(fd uintptr) bool {
					n, _, err := unix.Recvfrom(int(fd), buffer, unix.MSG_TRUNC) // The kernel discards it without a copy.
					if errors.Is(err, unix.EAGAIN) {
						return false
					}
					r.bytes.Add(uint64(max(n, 0)))
					flowing = n > 0
					return true
				})
			}
		})
	}
	return nil
}

// Finish ends what Receive began.
func (e *End) Finish() *pb.TransferEnd {
	r := e.receiving
	for _, conn := range r.conns {
		conn.Close()
	}
	r.readers.Wait()
	return r.meter.stop(r.bytes.Load())
}
