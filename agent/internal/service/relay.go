package service

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	// mostRelays is how many connections an agent relays at once. A coordinator that is refused goes
	// on through those that it has reached.
	mostRelays = 1024
	// relayConnectTimeout is short because a coordinator asks several relays in turn.
	relayConnectTimeout = 3 * time.Second
)

// Relay implements pb.AgentServiceServer.
func (a *Agent) Relay(stream pb.AgentService_RelayServer) error {
	defer a.relays.Add(-1)
	if a.relays.Add(1) > mostRelays {
		return status.Errorf(codes.ResourceExhausted, "it relays %d connections already", mostRelays)
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	target, name, err := a.relayTarget(request.GetAddress())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(stream.Context(), relayConnectTimeout)
	defer cancel()
	conn, err := rpc.Connect(ctx, target.String())
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	if err != nil {
		return status.Error(codes.NotFound, err.Error()) // Unavailable would be taken for the loss of this agent.
	}
	defer conn.Close()
	defer context.AfterFunc(stream.Context(), func() { conn.Close() })() // A member that does not read must not hold it open.
	if err := stream.Send(new(pb.RelayResponse)); err != nil {
		return err
	}

	log := a.Log.With("member", name, "address", target)
	if caller, ok := peer.FromContext(stream.Context()); ok {
		log = log.With("for", caller.Addr)
	}
	log.Info("relaying")
	defer log.Debug("relay closed")
	rpc.Splice(conn, func(data []byte) error { return stream.Send(&pb.RelayResponse{Data: data}) }, func() ([]byte, error) {
		request, err := stream.Recv()
		if len(request.GetData()) > rpc.RelayChunk {
			log.Warn("closing a relay that was sent too large a message", "bytes", len(request.GetData()))
			return nil, errors.New("too large")
		}
		return request.GetData(), err
	})
	return nil
}

// relayTarget finds the member that has a control address. Whoever holds the agent token can gossip
// any address, so the policy is asked as well.
func (a *Agent) relayTarget(address string) (target netip.AddrPort, name string, err error) {
	target, _ = netip.ParseAddrPort(address)
	members := a.Members()
	i := slices.IndexFunc(members, func(m *pb.Member) bool { return slices.Contains(m.GetControlAddresses(), target.String()) })
	switch {
	case !target.IsValid() || i < 0:
		return target, "", status.Error(codes.PermissionDenied, "it knows no member with that control address")
	case !a.Policy.AllowsAddr(target.Addr()):
		return target, "", status.Error(codes.PermissionDenied, "the address is outside its --allow-cidr, or is never dialled")
	}
	return target, members[i].GetName(), nil
}
