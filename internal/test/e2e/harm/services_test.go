package harm

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// wantNoClient connects from the workstation. Once that has been accepted, so has whatever came before.
func wantNoClient(t *testing.T, l *lab.Lab, service *lab.Service, address string, port uint16) {
	t.Helper()
	l.Operator.Send("tcp", address, port, "last")
	l.Await("the service to read", func() bool { return strings.Contains(service.Received(), "last") })
	if clients := service.Clients(); len(clients) != 1 || service.Received() != "last" {
		t.Errorf("the service was handed connections from %v, and %q", clients, service.Received())
	}
}

func TestServiceIsHandedNoConnection(t *testing.T) {
	for name, prepare := range map[string]func(*lab.Lab){
		"with every capability": func(*lab.Lab) {},
		"without CAP_NET_RAW": func(l *lab.Lab) {
			for _, node := range l.Nodes() {
				node.Withhold(lab.NetRaw)
			}
		},
		"with SYN cookies":             func(l *lab.Lab) { l.Node(1).Sysctl("net.ipv4.tcp_syncookies", "2") },
		"with Fast Open and no cookie": func(l *lab.Lab) { l.Node(1).Sysctl("net.ipv4.tcp_fastopen", fmt.Sprint(0x603)) },
		"behind a stateful firewall": func(l *lab.Lab) {
			for _, node := range l.Nodes() {
				node.Nft(`table inet strict { chain in { type filter hook input priority 0; ct state invalid drop; }
					chain out { type filter hook output priority 0; ct state invalid drop; }; }`)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.DualStack(1, 2, 3)
			prepare(l)
			l.Node(2).ServeTCP(3306)
			l.Node(3).ServeTCP(3306)
			service, ctl := l.Node(1).ServeTCP(3306), l.StartMesh()
			for range 3 {
				ctl.Report("matrix", "--port", "3306").WantPass()
			}
			wantNoClient(t, l, service, lab.Mgmt(1), 3306)
		})
	}
}

// Newer kernels let only CAP_NET_ADMIN put a filter on a TCP socket.
func TestAgentWithNoCapabilitySparesAFragileService(t *testing.T) {
	l := lab.NewPlain(t, 2)
	for _, node := range l.Nodes() {
		node.Withhold(lab.NetRaw, lab.NetAdmin)
		node.ServeTCP(6443)
	}
	l.Node(2).ServeTCP(179)
	router := l.Node(1).ServeTCP(179)

	paths := l.StartMesh().Report("matrix", "--port", "179,6443", dataNetwork).Paths()

	if paths != (lab.Paths{Passed: 4}) && paths != (lab.Paths{Passed: 2, Unchecked: 2}) {
		t.Errorf("got the paths %+v; want BGP's passed or unchecked, and the others passed", paths)
	}
	wantNoClient(t, l, router, lab.Mgmt(1), 179)
}

func TestForwardedServiceIsHandedNoConnection(t *testing.T) {
	l := lab.NewPlain(t, 3)
	node, container, bridge := l.Node(1), l.NewHost("container"), l.NewSwitch("bridge")
	node.Plug("docker0", bridge, "203.0.113.1/24")
	container.Plug("eth0", bridge, "203.0.113.2/24")
	container.SetRoute(lab.Route{To: "0.0.0.0/0", Via: "203.0.113.1"})
	node.Sysctl("net.ipv4.ip_forward", "1")
	node.Nft(`table ip nat { chain in { type nat hook prerouting priority -100; tcp dport 3306 dnat to 203.0.113.2; }; }`)
	service := container.ServeTCP(3306)

	l.StartMesh().Report("matrix", "--port", "3306", dataNetwork).WantPass()

	wantNoClient(t, l, service, lab.Mgmt(1), 3306)
}

func TestFrozenAgentHandsOverNoConnection(t *testing.T) {
	l := lab.NewPlain(t, 2)
	n1, n2 := l.Node(1), l.Node(2)
	service, ctl := n1.ServeTCP(3306), l.StartMesh()
	// The answer comes only once the agent is frozen, when the kernel sends the SYN or the SYN-ACK again.
	held := n2.Port("eth0").ToHost().Drop(lab.TCPReply(3306))
	run := ctl.Start("probe", "n2", "n1", "--port", "3306", dataNetwork, "--probe-timeout", "30s")
	l.Await("n1 to answer", func() bool { return held.Packets() > 0 })
	n2.Agent().Signal(syscall.SIGSTOP)
	answers := n2.Firewall(lab.Input).Count(lab.TCPReply(3306), lab.SYNACK)
	held.Remove()
	l.Await("the answer to be repeated", func() bool { return answers.Packets() > 1 })

	wantNoClient(t, l, service, lab.Mgmt(1), 3306)
	n2.Agent().Signal(syscall.SIGCONT)
	run.Kill()
}

func TestWhatFollowsAHandshakeIsCheckedWithoutAConnection(t *testing.T) {
	for name, test := range map[string]struct {
		rule   string
		passes bool
	}{
		"only SYNs get in": {`tcp dport 3306 tcp flags & syn == 0 drop`, false},
		// As by a firewall that holds sequence numbers to the window more strictly than conntrack does.
		"only the crafted acknowledgement is dropped": {`tcp dport 3306 tcp flags == ack tcp window 60000-61000 drop`, true},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			service, ctl := l.Node(1).ServeTCP(3306), l.StartMesh()
			needSteering(t, ctl)
			l.Node(1).Nft(`table inet guard { chain in { type filter hook input priority 0; iifname "eth0" ` + test.rule + `; }; }`)

			if report := ctl.Report("matrix", "--port", "3306", dataNetwork); test.passes {
				report.WantPass()
			} else {
				report.WantErrors(lab.Finding{Code: "firewall-block", Node: "n1", Port: "3306/tcp"})
			}
			wantNoClient(t, l, service, lab.Mgmt(1), 3306)
		})
	}
}

// A filter drops each SYN-ACK before TCP has looked at it.
func TestAnswerThatTCPWouldRefuseIsNoPass(t *testing.T) {
	for name, spoil := range map[string]func(*lab.Lab){
		"a wrong acknowledgement": func(l *lab.Lab) {
			l.Node(2).Nft(`table inet spoil { chain out { type filter hook postrouting priority 0;
				tcp sport 7777 tcp flags syn,ack / syn,ack tcp ackseq set 12345; }; }`)
		},
		"in clear, against an IPsec policy": func(l *lab.Lab) {
			l.Node(1).Must("ip", "xfrm", "policy", "add", "src", lab.Data(2), "dst", lab.Data(1), "proto", "tcp", "sport", "7777",
				"dir", "in", "tmpl", "proto", "esp", "mode", "transport")
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 2)
			l.Node(2).ServeTCP(7777)
			spoil(l)
			if l.Node(1).Connects(lab.Data(2), 7777) {
				t.Fatal("the fault is not there")
			}
			l.StartMesh().Report("matrix", "--port", "7777", dataNetwork).WantPaths(lab.Paths{Passed: 1, Failed: 1})
		})
	}
}

func TestServicesAreHandedNoDataOnAPathThatFails(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.DualStack(1, 2, 3)
	tcp, udp := l.Node(1).ServeTCP(8301), l.Node(1).ServeUDP(8301)
	// A failed path is traced, which sends every kind of probe that there is.
	l.Node(2).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.TCPReply(8301))

	l.StartMesh().Report("matrix", "--port", "8301/tcp,8301/udp").WantErrors(lab.Finding{Code: "network-block", Port: "8301/tcp"})

	wantNoClient(t, l, tcp, lab.Mgmt(1), 8301)
	l.Operator.Send("udp", lab.Mgmt(1), 8301, "last")
	l.Await("the UDP service to read", func() bool { return strings.Contains(udp.Received(), "last") })
	if got := udp.Received(); got != "last" || !slices.Contains(udp.Clients(), lab.Data(3)) {
		t.Errorf("the UDP service was handed %q by %v; want empty datagrams, from n3 too", got, udp.Clients())
	}
}

func TestShortBacklogIsNotOverflowed(t *testing.T) {
	l := lab.NewPlain(t, 8)
	l.DualStack(1, 2, 3, 4, 5, 6, 7, 8)
	server := l.Node(1)
	server.ServeTCP(6443)
	server.Listen("", 6444) // It accepts nothing.

	l.StartMesh().Report("matrix", "--port", "6443,6444").WantPass()

	if overflows := server.Counter("TcpExtListenOverflows"); overflows > 0 {
		t.Errorf("the services' queues overflowed %d times", overflows)
	}
}

func TestBGPSessionsSurvive(t *testing.T) {
	lab.Need(t, "bird", "birdc")
	l := lab.NewPlain(t, 3)
	var daemons []*lab.Process
	for k := 1; k <= 3; k++ {
		config := fmt.Sprintf(`log stderr all; router id %s; protocol device { }
			template bgp mesh { debug { states, events }; local as 64512; multihop; graceful restart; connect delay time 1; connect retry time 1; }`, lab.Data(k))
		for peer := 1; peer <= 3; peer++ {
			if peer != k {
				config += fmt.Sprintf("\nprotocol bgp n%d from mesh { neighbor %s as 64512; passive %s; }", peer, lab.Data(peer), map[bool]string{true: "on", false: "off"}[peer > k])
			}
		}
		file := l.WriteFile(fmt.Sprintf("bird%d.conf", k), config)
		daemons = append(daemons, l.Node(k).Start("bird", "-f", "-c", file, "-s", "/run/bird.ctl"))
	}
	established := func() bool {
		return !slices.ContainsFunc(l.Nodes(), func(node *lab.Host) bool {
			return strings.Count(node.Run("birdc", "-s", "/run/bird.ctl", "show", "protocols").Stdout, "Established") != 2
		})
	}
	l.Await("the sessions", established)
	before := []int{len(daemons[0].Log()), len(daemons[1].Log()), len(daemons[2].Log())}

	ctl := l.StartMesh()
	for range 5 {
		ctl.Report("check", "--profile", "calico-bgp", dataNetwork).WantPass()
	}

	if !established() {
		t.Error("a session is down")
	}
	for i, daemon := range daemons {
		if said := daemon.Log()[before[i]:]; strings.Contains(said, "ncoming connection") || strings.Contains(said, "session closed") {
			t.Errorf("BIRD on n%d noticed the runs:\n%s", i+1, said)
		}
	}
	// This shows that the daemons are as fragile as real ones.
	l.Node(2).Connects(lab.Data(1), 179)
	daemons[0].AwaitLog("graceful restart detected")
}
