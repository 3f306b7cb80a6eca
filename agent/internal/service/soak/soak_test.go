package soak

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probemesh/probemesh/agent/internal/linkpartner"
	"github.com/probemesh/probemesh/agent/internal/service"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestMain(m *testing.M) { lab.Main(m) }

const instance, source, destination = "soak", "127.0.0.1", "127.0.0.1"

func TestThousandRunsLeaveNothing(t *testing.T) {
	l := lab.New(t) // It proves that this is a sandbox, and has tokens.
	operator, err := trust.LoadOperator(filepath.Join(l.Dir, trust.OperatorFile))
	check(t, err)
	token, err := trust.LoadAgent(filepath.Join(l.Dir, trust.AgentFile))
	check(t, err)
	listener, err := rpc.Listen(t.Context(), source+":0", "the loopback device")
	check(t, err)
	log := slog.New(slog.DiscardHandler)
	server := rpc.NewServer(token.Identity(), log)
	pb.RegisterAgentServiceServer(server, &service.Agent{Instance: instance, Switches: new(linkpartner.Listener), Log: log})
	go func() { _ = server.Serve(listener) }() // The runs fail if it does.
	defer server.Stop()

	runs := func(count int) {
		var group errgroup.Group
		group.SetLimit(15) // A run mostly waits for the kernel to close its packet sockets.
		for i := range count {
			group.Go(func() error {
				for { // An abandoned run keeps its place for a moment.
					err := run(t.Context(), listener.Addr().String(), operator.Identity(), i)
					if !strings.HasSuffix(status.Convert(err).Message(), "try again when one has ended") {
						return err
					}
					if err := rpc.Pause(t.Context()); err != nil {
						return err
					}
				}
			})
		}
		check(t, group.Wait())
	}
	idle := measure(t)
	settled := func() (now usage) {
		for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); {
			if now = measure(t); now.descriptors <= idle.descriptors && now.goroutines <= idle.goroutines {
				return now
			}
		}
		t.Fatalf("the idle agent had %+v, and now has %+v", idle, now)
		return now
	}

	runs(50) // These fill the caches and pools.
	before := settled()
	runs(1000)
	after := settled()
	t.Logf("before %+v, after %+v", before, after)
	const noise = 256 << 10
	if after.heap > before.heap+noise {
		t.Errorf("the heap grew from %d to %d bytes", before.heap, after.heap)
	}
}

type usage struct{ descriptors, goroutines, heap int }

func measure(t *testing.T) usage {
	t.Helper()
	descriptors, err := os.ReadDir("/proc/self/fd") // before a finalizer can close one that was leaked
	check(t, err)
	runtime.GC()
	runtime.GC() // The second empties the pools.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return usage{len(descriptors), runtime.NumGoroutine(), int(memory.HeapAlloc)}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run gives a run's orders over a connection of its own. Every fourth is abandoned, after one order or another.
func run(ctx context.Context, address string, identity trust.Identity, number int) error {
	conn, err := rpc.Dial(address, identity.DialAgent())
	if err != nil {
		return err
	}
	defer conn.Close()
	agent := pb.NewAgentServiceClient(conn)
	if _, err := agent.DescribeHost(ctx, new(pb.DescribeHostRequest)); err != nil {
		return err
	}
	session, err := agent.Session(ctx)
	if err != nil {
		return err
	}
	all := orders()
	var response *pb.SessionResponse
	for i, order := range all {
		_ = session.Send(order) // Recv has the reason.
		if number%4 == 0 && i == number/4%len(all) {
			return nil
		}
		if response, err = session.Recv(); err != nil {
			return err
		}
	}
	if len(response.GetCollect().GetReceived()) == 0 {
		return errors.New("the witness saw no probe")
	}
	_ = session.CloseSend() // It never fails.
	if _, err := session.Recv(); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func orders() []*pb.SessionRequest {
	ports := port.Protos([]port.Port{port.TCP(6443), {Protocol: pb.Protocol_PROTOCOL_UDP, Number: 8472}, port.ICMP})
	patience := durationpb.New(100 * time.Millisecond)
	row := &pb.SweepRow{Source: source, Destinations: [][]byte{netip.MustParseAddr(destination).AsSlice()}, Ports: ports}
	trace := &pb.TraceOrder{Patience: patience}
	for _, p := range ports {
		for _, method := range []pb.Method{pb.Method_METHOD_SOCKET, pb.Method_METHOD_PACKET} {
			trace.Probes = append(trace.Probes, &pb.ProbeOrder{Source: source, Destination: destination, Port: p, Method: method})
		}
	}
	prepare := &pb.PrepareOrder{Run: rand.Uint64(), Instance: instance, Ports: ports, StandIns: ports[:2], Capture: true, Rate: 10_000}
	return []*pb.SessionRequest{
		{Order: &pb.SessionRequest_Prepare{Prepare: prepare}},
		{Order: &pb.SessionRequest_Sweep{Sweep: &pb.SweepOrder{Rows: []*pb.SweepRow{row}, Patience: patience}}},
		{Order: &pb.SessionRequest_Tally{Tally: new(pb.TallyOrder)}},
		{Order: &pb.SessionRequest_Trace{Trace: trace}},
		{Order: &pb.SessionRequest_Collect{Collect: new(pb.CollectOrder)}},
	}
}
