package echo

import (
	"errors"
	"io"
	"net"
	"testing"
)

const run = 0x1122334455667788

func dial(t *testing.T, network string, address net.Addr) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address.String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestOnlyTheRunsConnectionsAreAnswered(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go answerConnections(listener, run, message(^uint64(run), 7))
	if _, err := Ask(dial(t, "tcp", listener.Addr()), run+1); !errors.Is(err, io.EOF) {
		t.Errorf("a stranger got %v", err)
	}
	if number, err := Ask(dial(t, "tcp", listener.Addr()), run); number != 7 || err != nil {
		t.Errorf("got %d, %v", number, err)
	}
}

// written counts the answers to some questions.
type written struct {
	net.PacketConn
	questions [][]byte
	answers   int
}

func (w *written) ReadFrom(buffer []byte) (int, net.Addr, error) {
	if len(w.questions) == 0 {
		return 0, nil, io.EOF
	}
	n := copy(buffer, w.questions[0])
	w.questions = w.questions[1:]
	return n, nil, nil
}

func (w *written) WriteTo(data []byte, _ net.Addr) (int, error) {
	w.answers++
	return len(data), nil
}

func TestOnlyTheRunsDatagramsAreAnswered(t *testing.T) {
	question, answer := message(run, 0), message(^uint64(run), 7)
	conn := &written{questions: [][]byte{nil, question[:8], append(message(run, 0), 0), message(run+1, 0), answer, question}}
	if answerDatagrams(conn, run, answer); conn.answers != 1 {
		t.Errorf("%d answers", conn.answers)
	}
}
