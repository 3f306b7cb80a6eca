package bonds

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	pace = 100 * time.Millisecond
	// patience is reached only by a packet that was lost: a ping is never sent again.
	patience = 30 * time.Second
)

// conversation is a host's own traffic: numbered exchanges, each of which has to be answered.
type conversation struct {
	cancel context.CancelFunc
	ended  chan error
}

// converse returns after the first exchange, and stop after one more, so that they span what lies between.
func converse(t *testing.T, conn net.Conn, exchange func(n uint16) error) *conversation {
	t.Helper()
	t.Cleanup(func() { conn.Close() })
	once := func(n uint16) error {
		_ = conn.SetDeadline(time.Now().Add(patience)) // The exchange reports a closed connection.
		if err := exchange(n); err != nil {
			return fmt.Errorf("exchange %d with %s: %w", n, conn.RemoteAddr(), err)
		}
		return nil
	}
	must(t, once(0))
	ctx, cancel := context.WithCancel(t.Context())
	c := &conversation{cancel, make(chan error, 1)}
	go func() {
		var err error
		ticks := time.Tick(pace)
		for n := uint16(1); err == nil && ctx.Err() == nil; n++ {
			<-ticks
			err = once(n)
		}
		c.ended <- err
	}()
	return c
}

func (c *conversation) stop() error {
	c.cancel()
	return <-c.ended
}

func startStream(t *testing.T, client, server *lab.Host, address string) *conversation {
	t.Helper()
	listener := server.Listen(address, 7)
	conn, err := client.Dial(t.Context(), "tcp", listener.Addr().String())
	must(t, err)
	echo, err := listener.Accept()
	must(t, err)
	go func() {
		defer echo.Close()
		_, _ = io.Copy(echo, echo) // The client notices.
	}()
	return converse(t, conn, func(n uint16) error {
		sent, got := binary.BigEndian.AppendUint16(nil, n), make([]byte, 2)
		if _, err := conn.Write(sent); err != nil {
			return err
		}
		if _, err := io.ReadFull(conn, got); err != nil || bytes.Equal(got, sent) {
			return err
		}
		return fmt.Errorf("sent %x, got %x", sent, got)
	})
}

func startPing(t *testing.T, from *lab.Host, address string) *conversation {
	t.Helper()
	conn, err := from.Dial(t.Context(), "ip4:icmp", address)
	must(t, err)
	return converse(t, conn, func(n uint16) error {
		request, echo := gopacket.NewSerializeBuffer(), layers.ICMPv4{Seq: n}
		echo.TypeCode = layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0)
		if err := echo.SerializeTo(request, gopacket.SerializeOptions{ComputeChecksums: true}); err != nil {
			return err
		}
		if _, err := conn.Write(request.Bytes()); err != nil {
			return err
		}
		for reply := make([]byte, 128); ; { // A bond in broadcast mode answers twice.
			size, _, err := conn.(*net.IPConn).ReadFrom(reply)
			if err != nil {
				return err
			}
			if echo.DecodeFromBytes(reply[:size], gopacket.NilDecodeFeedback) == nil && echo.TypeCode.Type() == layers.ICMPv4TypeEchoReply && echo.Seq == n {
				return nil
			}
		}
	})
}
