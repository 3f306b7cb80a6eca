// Package echo lets one probe pod ask which other has got its call to a Service.
//
// A question is the run's ID and four zeros. An answer is the inverse of the ID, and the number that
// the pod was given. A NodePort may be open to anyone, so strangers get nothing, and no answer is
// longer than its question.
package echo

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/net/netutil"
)

const (
	size = 12
	// mostConnections and longestConnection bound what strangers can take.
	mostConnections   = 128
	longestConnection = 5 * time.Second
)

// ErrForeign means that something else has answered.
var ErrForeign = errors.New("the answer is not a probe pod's")

func message(mark uint64, number uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, mark), number)
}

func bears(data []byte, mark uint64) bool {
	return len(data) == size && binary.BigEndian.Uint64(data) == mark
}

// Ask returns the number of the pod at the far end of a connection.
func Ask(conn io.ReadWriter, run uint64) (uint32, error) {
	if _, err := conn.Write(message(run, 0)); err != nil {
		return 0, err
	}
	answer := make([]byte, size)
	if _, err := io.ReadFull(conn, answer); err != nil {
		return 0, err
	}
	if !bears(answer, ^run) {
		return 0, ErrForeign
	}
	return binary.BigEndian.Uint32(answer[8:]), nil
}

// Serve answers a run's questions on a TCP and UDP port. It returns at once, and stops when ctx ends.
func Serve(ctx context.Context, port uint16, run uint64, number uint32) error {
	address := fmt.Sprintf(":%d", port)
	stream, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	datagrams, err := net.ListenPacket("udp", address)
	if err != nil {
		return errors.Join(err, stream.Close())
	}
	context.AfterFunc(ctx, func() {
		stream.Close()
		datagrams.Close()
	})
	answer := message(^run, number)
	go answerConnections(netutil.LimitListener(stream, mostConnections), run, answer)
	go answerDatagrams(datagrams, run, answer)
	return nil
}

func answerConnections(listener net.Listener, run uint64, answer []byte) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			question := make([]byte, size)
			// A caller that gets no answer reports that.
			_ = conn.SetDeadline(time.Now().Add(longestConnection))
			if _, err := io.ReadFull(conn, question); err == nil && bears(question, run) {
				_, _ = conn.Write(answer)
			}
		}()
	}
}

func answerDatagrams(conn net.PacketConn, run uint64, answer []byte) {
	question := make([]byte, size+1)
	for {
		n, caller, err := conn.ReadFrom(question)
		if err != nil {
			return
		}
		if bears(question[:n], run) {
			_, _ = conn.WriteTo(answer, caller) // As above.
		}
	}
}
