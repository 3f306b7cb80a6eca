package service

import (
	"log/slog"
	"net"
	"net/netip"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/agent/internal/guard"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestCallsKeepToTheAgentsLimits(t *testing.T) {
	target, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer target.Close()
	agent := &Agent{
		Log: slog.New(slog.DiscardHandler), State: pb.NodeState_NODE_STATE_JOINED,
		Policy: guard.Policy{Prefixes: []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}},
	}
	number := target.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	call := func(edit func(*pb.CallOrder)) (*pb.CallServicesResponse, error) {
		order := &pb.CallOrder{
			Address: "127.0.0.1", Port: port.UDP(number).Proto(), Patience: durationpb.New(time.Second), Flows: 1, Question: &pb.CallOrder_Echo{Echo: new(pb.EchoQuestion)},
		}
		edit(order)
		return agent.CallServices(t.Context(), &pb.CallServicesRequest{Orders: []*pb.CallOrder{order}})
	}

	if response, err := call(func(*pb.CallOrder) {}); err != nil || !response.GetResults()[0].GetForbidden() || response.GetResults()[0].GetExchange() != nil {
		t.Errorf("outside --allow-cidr: got %v, %v", response, err)
	}
	for name, edit := range map[string]func(*pb.CallOrder){
		"no address":     func(o *pb.CallOrder) { o.Address = "" },
		"no port":        func(o *pb.CallOrder) { o.Port = nil },
		"no patience":    func(o *pb.CallOrder) { o.Patience = nil },
		"no question":    func(o *pb.CallOrder) { o.Question = nil },
		"no flow":        func(o *pb.CallOrder) { o.Flows = 0 },
		"too many flows": func(o *pb.CallOrder) { o.Flows = mostFlows + 1 },
		"no name":        func(o *pb.CallOrder) { o.Question = &pb.CallOrder_Dns{Dns: &pb.DnsQuestion{Name: "a b"}} },
		"TLS over UDP":   func(o *pb.CallOrder) { o.Question = &pb.CallOrder_Tls{Tls: new(pb.TlsQuestion)} },
	} {
		if _, err := call(edit); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := agent.AnswerCalls(&pb.AnswerCallsRequest{Port: uint32(number)}, nil); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("on a joined node: got %v", err)
	}
}
