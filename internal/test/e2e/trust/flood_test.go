package trust

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/build"
	"github.com/probemesh/probemesh/internal/transport/connlimit"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// noisy is a host that sends bad input to node 1, and keeps its connections open until the test ends.
type noisy struct {
	t    *testing.T
	host *lab.Host
}

func (n noisy) send(network string, port int, data ...[]byte) net.Conn {
	n.t.Helper()
	conn, err := n.host.Dial(n.t.Context(), network, onSeed(port))
	if err != nil {
		n.t.Fatal(err)
	}
	return n.write(conn, data...)
}

func (n noisy) write(conn net.Conn, data ...[]byte) net.Conn {
	n.t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	for _, part := range data {
		_, _ = conn.Write(part) // The program may hang up at any point.
	}
	return conn
}

func garbage(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

// gossipHeader announces an encrypted message.
func gossipHeader(size uint32) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{10}, size), 1)
}

var peakMemory = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

func TestFloodsLeaveTheProgramsServing(t *testing.T) {
	l := lab.NewPlain(t, 2)
	daemons := []*lab.Process{l.Node(1).StartAgent(), l.Node(1).StartServer()}
	flooded := processes(l)
	n := noisy{t, l.Managed(9)}
	ours := operator(l)

	// Unguarded, each of these would be held until its message was whole.
	unfinished, mostMiB := 512, 128
	if build.OwnFlavor() != build.Static { // The race detector multiplies both time and memory.
		unfinished, mostMiB = 32, 512
	}
	body := garbage(400 << 10)
	for range unfinished {
		n.send("tcp", rpc.GossipPort, gossipHeader(20<<20), body)
	}
	datagrams := n.send("udp", rpc.GossipPort)
	for size := range 500 {
		_, _ = datagrams.Write(append([]byte{byte(size % 3)}, garbage(size*size%60000)...))
	}
	for _, port := range []int{rpc.AgentPort, rpc.ServerPort} {
		for range connlimit.MostConnections + 10 { // The agent token passes the handshake.
			config := ours.Agent().Identity().DialAgent()
			config.VerifyConnection, config.NextProtos = nil, []string{"h2"}
			conn := tls.Client(n.send("tcp", port), config)
			if _, err := io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\x00\x00\x00\x04\x00\x00\x00\x00\x00"); err != nil {
				t.Fatal(err)
			}
		}
		huge := wrapperspb.Bytes(make([]byte, 33<<20))
		err := dial(t, l, port, trusting(ours.Identity().DialAgent())).Invoke(t.Context(), "/grpc.health.v1.Health/Check", huge, new(pb.Host))
		if status.Code(err) != codes.ResourceExhausted {
			t.Errorf("an oversized request to port %d: got %v", port, err)
		}
	}
	openings := [][]byte{
		nil, nil, garbage(1), garbage(4096), []byte("GET / HTTP/1.1\r\n"), gossipHeader(1<<32 - 1), gossipHeader(1000), gossipHeader(1),
		[]byte("\x16\x03\x01\x40\x00\x01\x00\xff\xff"), // a TLS record that never ends
		[]byte("\x16\x03\x01\xff\xff"),                 // one that is too long
	}
	flood := func(count int) {
		n.host.Do(func() { // Entering the host costs more than a connection.
			for i := range count {
				for _, port := range []int{rpc.GossipPort, rpc.AgentPort, rpc.ServerPort} {
					if conn, err := net.Dial("tcp", onSeed(port)); err == nil {
						n.write(conn, openings[i%len(openings)])
					} else {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	flood(700)
	for _, folder := range flooded {
		const own = 40 // what a program has open by itself, at most
		if open := len(must(os.ReadDir(folder + "/fd"))); open > 2*connlimit.MostConnections+own {
			t.Errorf("%s has %d descriptors", must(os.Readlink(folder+"/exe")), open)
		}
	}

	// An agent joins, and a run goes through the server, while more connections arrive.
	l.Node(2).StartAgent()
	run := l.Operator.Ctl("--server", l.Seed).Start("matrix", "--port", "6443", "--expect-nodes", "2", "-o", "json")
	for round := 0; round < 15 && run.Running(); round++ {
		flood(20)
	}
	run.Wait().Report().WantPass().WantPaths(lab.Paths{Passed: 4})

	for _, folder := range flooded {
		program := must(os.Readlink(folder + "/exe"))
		peak := must(strconv.Atoi(peakMemory.FindStringSubmatch(string(must(os.ReadFile(folder + "/status"))))[1])) >> 10
		if t.Logf("%s had at most %d MiB", program, peak); peak > mostMiB {
			t.Errorf("%s has used too much memory", program)
		}
	}
	for _, daemon := range daemons {
		if lines := strings.Count(daemon.Log(), "\n"); lines > 30 {
			t.Errorf("%s has logged %d lines", daemon, lines)
		}
	}
}

// An agent answers a message that it cannot decrypt with an encrypted error. So anyone has a
// genuine message, and the byte that gives its version is not authenticated.
func TestAGenuineMessageOfTheWrongVersionIsDropped(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).StartAgent()
	n := noisy{t, l.Operator}
	answer := must(io.ReadAll(n.send("tcp", rpc.GossipPort, gossipHeader(100), garbage(99))))
	if !bytes.HasPrefix(answer, gossipHeader(uint32(len(answer)-5))) {
		t.Fatalf("the answer is %x, not an encrypted message", answer)
	}

	answer[5] = 0
	_, _ = io.Copy(io.Discard, n.send("tcp", rpc.GossipPort, answer)) // It ends when the agent hangs up.
	l.StartMesh()
}
