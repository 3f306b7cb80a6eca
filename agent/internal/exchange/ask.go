package exchange

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Talk puts a question and reads the answer. An error that is not the connection's means that the
// answer is in another protocol.
type Talk func(net.Conn) error

// AskTCP makes one connection for a question in a protocol that is the caller's own.
func AskTCP(ctx context.Context, address netip.AddrPort, patience time.Duration, talk Talk) *pb.Exchange {
	return Request{Address: address, Patience: patience}.attempt(ctx, 0, func(c *call) error {
		c.account.Step = pb.ExchangeStep_EXCHANGE_STEP_REQUEST
		if talk(c) != nil {
			return cmp.Or(c.broken, errForeign)
		}
		return nil
	})
}

// AskUDP is AskTCP with a flow of datagrams, which stays at the step of connecting until it is
// answered. stray is another address from which a datagram has come back, if one has.
func AskUDP(ctx context.Context, address netip.AddrPort, patience time.Duration, talk Talk) (account *pb.Exchange, stray netip.Addr) {
	account = &pb.Exchange{Step: pb.ExchangeStep_EXCHANGE_STEP_CONNECT, PatienceMicros: micros(patience)}
	begun := time.Now()
	f, err := openFlow(ctx, address)
	if err != nil {
		account.Error = clip(innermost(err).Error())
		return account, stray
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { f.Close() })()
	if err = f.SetDeadline(begun.Add(patience)); err == nil && talk(f) != nil {
		err = cmp.Or(f.broken, errForeign)
	}
	if err == nil {
		account.Step, account.End = pb.ExchangeStep_EXCHANGE_STEP_REQUEST, pb.ExchangeEnd_EXCHANGE_END_ANSWERED
		account.ReplyMicros = max(micros(time.Since(begun)), 1)
	} else if account.Error = clip(innermost(err).Error()); ctx.Err() == nil {
		account.End = endOf(err)
	}
	return account, f.stray
}

// flow is like a connected UDP socket, but notes what the kernel would discard for coming from elsewhere.
type flow struct {
	*net.UDPConn
	peer   netip.AddrPort
	stray  netip.Addr
	broken error // the socket's first error
}

func openFlow(ctx context.Context, peer netip.AddrPort) (*flow, error) {
	// Only with this option is a socket that is not connected told of ICMP errors.
	network, level, option := "udp4", unix.IPPROTO_IP, unix.IP_RECVERR
	if peer.Addr().Is6() {
		network, level, option = "udp6", unix.IPPROTO_IPV6, unix.IPV6_RECVERR
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var optionErr error
		err := raw.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), level, option, 1) })
		return cmp.Or(err, optionErr)
	}}
	conn, err := config.ListenPacket(ctx, network, ":0")
	if err != nil {
		return nil, err
	}
	return &flow{UDPConn: conn.(*net.UDPConn), peer: peer}, nil
}

func (f *flow) Write(data []byte) (int, error) {
	n, err := f.WriteToUDPAddrPort(data, f.peer)
	f.broken = cmp.Or(f.broken, err)
	return n, err
}

func (f *flow) Read(buffer []byte) (int, error) {
	for {
		n, from, err := f.ReadFromUDPAddrPort(buffer)
		if f.broken = cmp.Or(f.broken, err); err != nil || from == f.peer {
			return n, err
		}
		f.stray = from.Addr()
	}
}
