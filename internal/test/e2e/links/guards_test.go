package links

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// end is one agent's part in a transfer that the test itself orders.
type end struct {
	t      *testing.T
	stream pb.AgentService_MeasureRateClient
}

func openEnd(t *testing.T, l *lab.Lab, k int) end {
	t.Helper()
	stream, err := pb.NewAgentServiceClient(l.DialAgent(lab.Mgmt(k))).MeasureRate(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return end{t, stream}
}

func (e end) try(order *pb.MeasureRateRequest) (*pb.MeasureRateResponse, error) {
	_ = e.stream.Send(order) // Recv has the reason.
	return e.stream.Recv()
}

func (e end) must(order *pb.MeasureRateRequest) *pb.MeasureRateResponse {
	e.t.Helper()
	response, err := e.try(order)
	if err != nil {
		e.t.Fatalf("%v: %v", order, err)
	}
	return response
}

func (e end) wantRefusal(order *pb.MeasureRateRequest, text string) {
	e.t.Helper()
	if _, err := e.try(order); err == nil || !strings.Contains(err.Error(), text) {
		e.t.Errorf("%v: want a refusal with %q, and got %v", order, text, err)
	}
}

func callTo(number uint16) *pb.RateCall {
	return &pb.RateCall{Source: lab.Data(1), Destination: lab.Data(2), Port: port.TCP(number).Proto(), Greeting: 7}
}

func bind(call *pb.RateCall, streams uint32) *pb.MeasureRateRequest {
	return &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Bind{Bind: &pb.RateBindOrder{Call: call, Streams: streams}}}
}

func listen(order *pb.RateListenOrder) *pb.MeasureRateRequest {
	return &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Listen{Listen: order}}
}

func send(order *pb.RateLoadOrder) *pb.MeasureRateRequest {
	return &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Send{Send: order}}
}

var connect = &pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Connect{Connect: new(pb.RateStepOrder)}}

func connected(t *testing.T, streams uint32) (caller, listener end, sourcePorts []uint32) {
	t.Helper()
	lab.NeedBPF(t)
	l := lab.NewPlain(t, 2)
	l.StartMesh()
	caller, listener = openEnd(t, l, 1), openEnd(t, l, 2)
	sourcePorts = each.Map(caller.must(bind(callTo(6443), streams)).GetStreams(), (*pb.RateStream).GetSourcePort)
	listener.must(listen(&pb.RateListenOrder{Call: callTo(6443), SourcePorts: sourcePorts}))
	caller.must(connect)
	listener.must(&pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Accept{Accept: new(pb.RateStepOrder)}})
	return caller, listener, sourcePorts
}

// The receiver is never told to read, as if its agent got no processor. Only the agent's own bound ends the transfer.
func TestStalledReceiverIsSeenAndBounded(t *testing.T) {
	caller, _, sourcePorts := connected(t, 1000)
	if len(sourcePorts) != 32 {
		t.Errorf("the agent opened %d connections, and its bound is 32", len(sourcePorts))
	}
	order := send(&pb.RateLoadOrder{SourcePorts: sourcePorts, Longest: durationpb.New(time.Hour), MostBytes: 1 << 50})
	if load := caller.must(order).GetLoad(); load.GetReceiverBehindPercent()+load.GetSenderBehindPercent() < 50 {
		t.Errorf("want the hosts to be shown as the limit, and got %v", load)
	}
	if _, err := caller.try(order); err == nil {
		t.Error("the agent sent twice in one transfer")
	}
}

func TestTransferKeepsToItsBytes(t *testing.T) {
	caller, listener, sourcePorts := connected(t, 4)
	const most = 1 << 20
	order := &pb.RateLoadOrder{SourcePorts: sourcePorts, MostBytes: most}
	listener.must(&pb.MeasureRateRequest{Order: &pb.MeasureRateRequest_Receive{Receive: order}})
	if response := caller.must(send(order)); response.GetLoad().GetBytes() > most || response.GetEnd().GetInterface() != "eth0" {
		t.Errorf("want at most %d bytes by eth0, and got %v", most, response)
	}
}

func TestAgentsGuardTransfers(t *testing.T) {
	lab.NeedBPF(t)
	l := lab.NewPlain(t, 2)
	service := l.Node(2).ServeTCP(6443)
	l.StartMesh("--allow-port", "6443,6444", "--state", "joined")
	served := callTo(6443)
	served.Served = true

	openEnd(t, l, 1).wantRefusal(bind(callTo(7000), 1), "--allow-port")
	openEnd(t, l, 1).wantRefusal(bind(served, 1), "must be pulled")
	openEnd(t, l, 1).wantRefusal(send(new(pb.RateLoadOrder)), "out of turn")
	openEnd(t, l, 2).wantRefusal(listen(&pb.RateListenOrder{Call: callTo(7000), SourcePorts: []uint32{40000}}), "--allow-port")
	openEnd(t, l, 2).wantRefusal(listen(&pb.RateListenOrder{Call: callTo(6443), SourcePorts: []uint32{40000}}), "has begun to listen")
	openEnd(t, l, 2).wantRefusal(listen(&pb.RateListenOrder{Call: callTo(6444), SourcePorts: []uint32{40000}, Bind: true}), "joined")

	// No listener is ordered, as if its agent had died. The SYN goes to the service.
	served.Pulled = true
	caller := openEnd(t, l, 1)
	caller.must(bind(served, 4))
	openEnd(t, l, 1).wantRefusal(bind(served, 1), "another run")
	caller.wantRefusal(connect, "reached the test listener")
	if clients := service.Clients(); len(clients) > 0 {
		t.Errorf("the service got connections from %v", clients)
	}
}
