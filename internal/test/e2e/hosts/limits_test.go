package hosts

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// plugFar gives node k an eth0 whose cable delays every frame, each way. It does so in user space,
// since not every kernel has netem.
func plugFar(t *testing.T, l *lab.Lab, k int) (delay *atomic.Int64) {
	t.Helper()
	line := l.NewHost("line")
	line.Plug("far", l.Data)
	near := l.NewSwitch("near")
	line.Plug("near", near)
	l.Node(k).Plug("eth0", near, lab.Data(k)+"/24")
	delay = new(atomic.Int64)
	a, b := frames(t, line, "near"), frames(t, line, "far")
	go carry(a, b, delay)
	go carry(b, a, delay)
	return delay
}

// frames opens a device for whole frames, each with the header that keeps its checksum pending.
func frames(t *testing.T, h *lab.Host, device string) *os.File {
	t.Helper()
	var fd int
	var err error
	h.Do(func() { fd, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0) })
	if err != nil {
		t.Fatal(err)
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: h.Link(device).State().Attrs().Index}),
	); err != nil {
		t.Fatal(err)
	}
	file := os.NewFile(uintptr(fd), device)
	t.Cleanup(func() { file.Close() })
	return file
}

func carry(from, to *os.File, delay *atomic.Int64) {
	type frame struct {
		data []byte
		due  time.Time
	}
	line := make(chan frame, 4096)
	defer close(line)
	go func() {
		for f := range line {
			time.Sleep(time.Until(f.due))
			_, _ = to.Write(f.data) // It fails once the test is over.
		}
	}()
	for buffer := make([]byte, 1<<16); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		line <- frame{slices.Clone(buffer[:n]), time.Now().Add(time.Duration(delay.Load()))}
	}
}

func TestLatency(t *testing.T) {
	l := plainLab(t, 1, 2)
	l.Managed(3)
	delay := plugFar(t, l, 3)
	ctl := l.StartMesh()

	// The first handshake waits for ARP too, so the sweep takes it for twice as slow as it is.
	delay.Store(int64(60 * time.Millisecond))
	ctl.Report("check", check(l, "{latency: 220ms}")...).WantPass()

	slow := lab.Finding{Code: "latency", Node: "n3", Interface: "eth0"}
	report := ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork).WantPass().WantWarnings(slow)
	t.Log(l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("report.json", report.Run.Stdout), "--show", "latency,mtu,loss").
		WantOutput("Round trip in ms", "! above the limit of 100ms", "1500", "0/").Stdout)
	ctl.Report("check", check(l, "{latency: 50ms}")...).WantErrors(slow).WantPaths(lab.Paths{Passed: 2, Failed: 4})
}

func TestLimitsThatCannotBeMeasured(t *testing.T) {
	l := plainLab(t, 1, 2)
	ctl := l.StartMesh()
	spec := l.WriteFile("udp.yaml", "version: 1\nrules: [{from: all, to: all, ports: [5000/udp]}]\nlimits: {latency: 1s}")
	ctl.Run("check", "-f", spec, "--show", "latency").WantStatus(inconclusive).WantOutput("nothing was measured", "The latency of n1 and n2 was not checked")
	ctl.Run("matrix", "--show", "jitter").WantComplaint(2, "latency, mtu or loss")
}

func TestLossLimit(t *testing.T) {
	l := plainLab(t, 1, 2, 3)
	ctl := l.StartMesh()
	l.Fabric.Nft(`table netdev lossy { chain in { type filter hook ingress device "` + l.Node(3).Port("eth0").Name +
		`" priority 0; tcp dport 6443 tcp flags syn numgen inc mod 5 == 4 drop; }; }`)
	loss := lab.Finding{Code: "packet-loss", Node: "n3"}
	ctl.Report("check", check(l, "{loss: 2%}")...).WantErrors(loss)
	if report := ctl.Report("check", check(l, "{loss: 60%}")...).WantWarnings(loss); strings.Contains(report.Run.Stdout, "SEVERITY_ERROR") {
		t.Errorf("loss within the limit is an error:\n%s", report)
	}
}
