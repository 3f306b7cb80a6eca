package rpc

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestHostPort(t *testing.T) {
	for address, want := range map[string]string{
		"cp1": "cp1:9047", "192.0.2.1": "192.0.2.1:9047", "192.0.2.1:80": "192.0.2.1:80",
		"2001:db8::1": "[2001:db8::1]:9047", "[2001:db8::1]": "[2001:db8::1]:9047", "[2001:db8::1]:80": "[2001:db8::1]:80",
		"": "", "cp1:": "", "cp1:0": "", "cp1:70000": "", ":80": "", "https://cp1": "", "192.0.2.0/24": "",
	} {
		if got, err := HostPort(address, AgentPort); got != want || (err != nil) != (want == "") {
			t.Errorf("HostPort(%q) = %q, %v; want %q", address, got, err, want)
		}
	}
}

type testAgent struct {
	pb.UnimplementedAgentServiceServer
}

func (testAgent) ListMembers(context.Context, *pb.ListMembersRequest) (*pb.ListMembersResponse, error) {
	return new(pb.ListMembersResponse), nil
}

func (testAgent) DescribeHost(context.Context, *pb.DescribeHostRequest) (*pb.DescribeHostResponse, error) {
	panic("a secret")
}

// serve returns the address of a server on loopback, and the function that stops it.
func serve(t *testing.T, identity trust.Identity) (string, func()) {
	t.Helper()
	listener, err := Listen(t.Context(), "127.0.0.1:0", "--listen")
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(identity, slog.New(slog.DiscardHandler))
	pb.RegisterAgentServiceServer(server, testAgent{})
	ctx, cancel := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = Serve(ctx, server, listener)
	}()
	stop := func() {
		cancel()
		<-stopped
	}
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func dial(t *testing.T, address string, as trust.Identity) (*Conn, pb.AgentServiceClient) {
	t.Helper()
	conn, err := Dial(address, as.DialAgent())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn, pb.NewAgentServiceClient(conn)
}

func TestOnlyTheOperatorMayCall(t *testing.T) {
	operator := trust.NewOperator()
	address, _ := serve(t, operator.Agent().Identity())
	call := func(as trust.Identity) (*Conn, error) {
		conn, client := dial(t, address, as)
		_, err := client.ListMembers(t.Context(), new(pb.ListMembersRequest))
		return conn, err
	}
	if _, err := call(operator.Identity()); err != nil {
		t.Errorf("the operator: %v", err)
	}
	if _, err := call(operator.Agent().Identity()); status.Code(err) != codes.PermissionDenied {
		t.Errorf("an agent: got %v, want PermissionDenied", err)
	}
	if conn, err := call(trust.NewOperator().Identity()); err == nil || !errors.Is(conn.Cause(err), trust.ErrOtherMesh) {
		t.Errorf("another mesh's operator: got %v, want %v", err, trust.ErrOtherMesh)
	}
}

func TestPanicStaysOnTheHost(t *testing.T) {
	operator := trust.NewOperator()
	address, _ := serve(t, operator.Agent().Identity())
	_, client := dial(t, address, operator.Identity())
	if _, err := client.DescribeHost(t.Context(), new(pb.DescribeHostRequest)); status.Code(err) != codes.Internal || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want Internal without the panic's value", err)
	}
}

func TestCauseOfAClosedPort(t *testing.T) {
	operator := trust.NewOperator()
	address, stop := serve(t, operator.Agent().Identity())
	stop()
	conn, client := dial(t, address, operator.Identity())
	if _, err := client.ListMembers(t.Context(), new(pb.ListMembersRequest)); !errors.Is(conn.Cause(err), syscall.ECONNREFUSED) {
		t.Errorf("got %v, want connection refused", conn.Cause(err))
	}
}
