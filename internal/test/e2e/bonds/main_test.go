package bonds

import (
	"net"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// byPorts is a switch's static aggregation.
var byPorts = &lab.Aggregation{Mode: lab.XOR, Hash: lab.Layer34}

// modes has a bond of each mode, on the switch ports that the mode needs.
var modes = []lab.BondSpec{
	lab.LACP(),
	{Host: lab.Aggregation{Mode: lab.XOR, Hash: lab.Layer34}, Switch: byPorts},
	{Host: lab.Aggregation{Mode: lab.RoundRobin}, Switch: byPorts},
	{Host: lab.Aggregation{Mode: lab.Broadcast}, Switch: byPorts},
	{Host: lab.Aggregation{Mode: lab.ActiveBackup}},
	{Host: lab.Aggregation{Mode: lab.TLB}},
	{Host: lab.Aggregation{Mode: lab.ALB}},
}

func inMode(mode netlink.BondMode) lab.BondSpec {
	return modes[slices.IndexFunc(modes, func(spec lab.BondSpec) bool { return spec.Host.Mode == mode })]
}

// matrix checks one port on the data network, and so spares the guest the management network.
func matrix(ctl lab.Ctl, flags ...string) lab.Report { return matrixOn(ctl, lab.DataNetwork, flags...) }

func matrixOn(ctl lab.Ctl, networks string, flags ...string) lab.Report {
	return ctl.Report("matrix", append([]string{"--port", "6443", "--network", networks}, flags...)...)
}

// udpMatrix is much quicker where many probes are lost, since none waits for an answer.
func udpMatrix(ctl lab.Ctl) lab.Report {
	return ctl.Report("matrix", "--port", "8472/udp", "--network", lab.DataNetwork)
}

func slaveLoss(node, slave string, direction pb.Direction) lab.Finding {
	return lab.Finding{Code: "bond-slave-loss", Node: node, Interface: slave, Direction: direction}
}

func unverified(node, device, text string) lab.Finding {
	return lab.Finding{Code: "bond-slave-unverified", Node: node, Interface: device, Text: text}
}

// fault is rules on switch ports.
type fault []*lab.Rule

// lose makes a slave's switch port drop each kind of packet. The direction is the host's.
func lose(host *lab.Host, slave string, direction pb.Direction, kinds ...lab.Match) (f fault) {
	for _, kind := range kinds {
		if direction != lab.Ingress {
			f = append(f, host.Port(slave).FromHost().Drop(kind))
		}
		if direction != lab.Egress {
			f = append(f, host.Port(slave).ToHost().Drop(kind))
		}
	}
	return f
}

func (f fault) mend() {
	for _, rule := range f {
		rule.Remove()
	}
}

// forgetNeighbors makes every node ask for its peers' MACs again.
func forgetNeighbors(t *testing.T, l *lab.Lab) {
	t.Helper()
	for _, node := range l.Nodes() {
		entries, err := node.Netlink.NeighList(0, netlink.FAMILY_ALL)
		must(t, err)
		for _, entry := range entries {
			_ = node.Netlink.NeighDel(&entry) // It may have expired.
		}
	}
}

// transmit puts a frame on a device.
func transmit(t *testing.T, host *lab.Host, link *lab.Link, to, from string, etherType uint16, payload []byte) {
	t.Helper()
	frame := slices.Concat(parseMAC(t, to), parseMAC(t, from), []byte{byte(etherType >> 8), byte(etherType)}, payload)
	device := link.State().Attrs().Index
	host.Do(func() {
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
		must(t, err)
		defer unix.Close(fd)
		must(t, unix.Sendto(fd, frame, 0, &unix.SockaddrLinklayer{Ifindex: device}))
	})
}

func parseMAC(t *testing.T, text string) []byte {
	t.Helper()
	mac, err := net.ParseMAC(text)
	must(t, err)
	return mac
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
