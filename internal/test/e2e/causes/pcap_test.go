package causes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// The real client shares the probes' addresses and port, and differs only in its source ports.
func TestPcapHoldsOnlyProbes(t *testing.T) {
	l := flat(t, 2)
	const secret = "a-real-client's-secret"
	service := l.Node(2).ServeTCP(2379)
	ctl := l.StartMesh()

	ctx, stop := context.WithCancel(t.Context())
	var client sync.WaitGroup
	client.Go(func() { keepConnecting(ctx, l.Node(1), lab.Data(2)+":2379", secret) })
	defer client.Wait()
	defer stop()
	l.Await("the client to be heard", func() bool { return service.Received() != "" })
	before := len(service.Received())
	ctl.Run("probe", "n1", "n2", "--port", "2379", "--network", lab.DataNetwork, "--pcap", "probes.pcapng").WantStatus(pass)
	if len(service.Received()) == before {
		t.Fatal("the client was silent during the run")
	}

	seen := map[string]bool{}
	for _, packet := range readPcap(t, filepath.Join(l.Dir, "probes.pcapng")) {
		segment, isTCP := packet.TransportLayer().(*layers.TCP)
		if !isTCP || segment.SrcPort != 2379 && segment.DstPort != 2379 ||
			isClientPort(segment.SrcPort) || isClientPort(segment.DstPort) || bytes.Contains(packet.Data(), []byte(secret)) {
			t.Fatalf("this is no probe:\n%v", packet)
		}
		if segment.SYN {
			seen[fmt.Sprintf("from %v, answer: %t", packet.NetworkLayer().NetworkFlow().Src(), segment.ACK)] = true
		}
	}
	if len(seen) != 4 {
		t.Errorf("want a handshake and an answer from each node, and got %v", seen)
	}
}

func TestPcapOpensInTcpdump(t *testing.T) {
	l := flat(t, 2)
	lab.Need(t, "tcpdump")
	l.StartMesh().Run("probe", "n1", "n2", "--port", "2379", "--pcap", "probes.pcapng").WantStatus(pass)
	// Left to itself, root's tcpdump changes to a user that a sandbox may lack.
	l.Operator.Run("tcpdump", "-Z", "root", "-nr", "probes.pcapng").WantStatus(0).WantOutput(lab.Data(1)+".", lab.Data(2)+".2379")
}

func readPcap(t *testing.T, name string) (packets []gopacket.Packet) {
	t.Helper()
	file, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := pcapgo.NewNgReader(bytes.NewReader(file), pcapgo.NgReaderOptions{ErrorOnMismatchingLinkType: true})
	for err == nil {
		var data []byte
		if data, _, err = reader.ReadPacketData(); err == nil {
			packets = append(packets, gopacket.NewPacket(data, reader.LinkType(), gopacket.Default))
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatalf("reading %s: %v", name, err)
	}
	return packets
}

// The client's ports are privileged ones, which no probe takes.
const firstClientPort, lastClientPort = 512, 1011

func isClientPort(p layers.TCPPort) bool { return firstClientPort <= p && p <= lastClientPort }

func keepConnecting(ctx context.Context, h *lab.Host, target, data string) {
	const mostConnections = 20000
	pace := time.NewTicker(2 * time.Millisecond)
	defer pace.Stop()
	for i := range mostConnections {
		select {
		case <-ctx.Done():
			return
		case <-pace.C:
		}
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: firstClientPort + i%(lastClientPort-firstClientPort+1)}}
		h.Do(func() {
			if conn, err := dialer.DialContext(ctx, "tcp", target); err == nil {
				_, _ = conn.Write([]byte(data))
				_ = conn.(*net.TCPConn).SetLinger(0) // Frees the port for the next turn.
				conn.Close()
			}
		})
	}
}
