package field

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// A security group shuts the only port that is asked for, so no probe shows that the fabric works.
func TestSecurityGroupInACloud(t *testing.T) {
	t.Parallel()
	for name, length := range map[string]string{"one MAC for all": "/24", "lone addresses": "/32"} {
		t.Run(name, func(t *testing.T) {
			l := emptyLab(t)
			provider := l.Router()
			provider.Link("lo").AddAddress(lab.Data(254) + "/32")
			for k := 1; k <= 3; k++ {
				cable := l.NewSwitch(fmt.Sprint("cable", k))
				provider.Plug(cable.Name, cable).SetMAC("12:34:56:78:9a:bc")
				provider.Sysctl("net.ipv4.conf."+cable.Name+".proxy_arp", "1")
				provider.Sysctl("net.ipv4.neigh."+cable.Name+".proxy_delay", "0")
				provider.SetRoute(lab.Route{To: lab.Data(k) + "/32", Device: cable.Name})
				l.Managed(k).Plug("eth0", cable, lab.Data(k)+length)
				runIP(l.Node(k), "route add default via "+lab.Data(254)+" dev eth0 onlink")
			}
			checkNetwork(l, lab.DataNetwork).WantPass()

			provider.Firewall(lab.Forward).Drop(lab.TCP(6443))
			checkNetwork(l, lab.DataNetwork).WantErrors(lab.Finding{Code: "network-block", Port: "6443/tcp", Text: "security groups"})
		})
	}
}

func TestSecurityGroupWithPortSecurity(t *testing.T) {
	l := threeHosts(t)
	for k, n := range l.Nodes() {
		l.Fabric.Nft(fmt.Sprintf("table netdev guard%d { chain in { type filter hook ingress device %q priority 0; arp saddr ip != %s drop; }; }",
			k, n.Port("eth0").Name, lab.Data(k+1)))
	}
	l.Node(3).Port("eth0").ToHost().Drop(lab.TCP(6443))
	l.Node(3).Port("eth0").FromHost().Drop(lab.TCP(6443))
	checkNetwork(l, lab.DataNetwork).WantErrors(lab.Finding{Code: "network-block", Node: "n3", Text: "security groups"})
}

func TestSecondCardForPods(t *testing.T) {
	l := threeHosts(t)
	for k, n := range l.Nodes() {
		n.Plug("eth1", l.Data)
		n.Port("eth0").FromHost().Drop(lab.From(lab.Data(11 + k)))
		runIP(n, fmt.Sprintf("address add %s/24 dev eth1 %s", lab.Data(11+k), []string{"noprefixroute", "metric 200", "noprefixroute"}[k]),
			"route add default via "+lab.Data(254)+" dev eth1 onlink table 2", "rule add from "+lab.Data(101+k)+" lookup 2")
	}
	wantNote(t, checkNetwork(l, lab.DataNetwork).WantPass().WantPaths(lab.Paths{Passed: 6}), lab.Data(12))

	// With a rule for its own address, the card is the host's too.
	runIP(l.Node(1), "route add "+lab.DataNetwork+" dev eth1 table 2", "rule add from "+lab.Data(11)+" lookup 2")
	checkNetwork(l, lab.DataNetwork).WantPass().WantPaths(lab.Paths{Passed: 10})
}

func TestPortThatSendsLACPAndForwards(t *testing.T) {
	l := threeHosts(t)
	ctl, port := l.StartMesh(), l.Node(3).Port("eth0")
	system := net.HardwareAddr{0, 0, 0x5e, 0, 0x53, 1}
	frame := slices.Concat([]byte{1, 0x80, 0xc2, 0, 0, 2}, system, []byte{0x88, 9, 1, 1, 1, 20, 0x80, 0}, system, []byte{0, 1, 0x80, 0, 0, 1, 0x45}, make([]byte, 93))
	to := &unix.SockaddrLinklayer{Ifindex: port.State().Attrs().Index}
	l.Await("n3 to hear LACP", func() bool {
		l.Fabric.Do(func() {
			if fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0); err == nil {
				_ = unix.Sendto(fd, frame, 0, to) // Unless it is heard, the wait fails.
				unix.Close(fd)
			}
		})
		for _, link := range ctl.Report("nodes").Node("n3").GetHost().GetLinks() {
			if link.GetLacpHeardFrom() != "" {
				return true
			}
		}
		return false
	})
	checkNetwork(l, lab.DataNetwork).WantPass().WantWarnings(lab.Finding{Code: "lacp-no-partner", Node: "n3", Text: "fallback"})
}
