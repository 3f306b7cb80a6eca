package lab_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// awaitConnection allows for a busy machine, on which a single attempt may time out.
func awaitConnection(l *lab.Lab, from *lab.Host, address string) {
	l.Await(from.Name+" to connect to "+address, func() bool { return from.Connects(address, 80) })
}

func TestHostsReachEachOther(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2)
	l.DualStack(1, 2)
	l.Routed(3, 4)
	far := l.NewSwitch("far")
	far.Trunk(l.Data)
	l.Managed(5).Plug("eth0", far, lab.Data(5)+"/24")

	for _, path := range []struct {
		from, to            int
		source, destination string
	}{
		{1, 2, lab.Mgmt(1), lab.Mgmt(2)},
		{2, 1, lab.Data6(2), lab.Data6(1)},
		{3, 4, lab.Routed(3), lab.Routed(4)},
		{1, 5, lab.Data(1), lab.Data(5)},
	} {
		service := l.Node(path.to).ServeTCP(80)
		l.Node(path.from).Send("tcp", path.destination, 80, "hello")
		l.Await("the greeting", func() bool { return service.Received() == "hello" })
		if got := service.Clients(); !slices.Equal(got, []string{path.source}) {
			t.Errorf("%s had the clients %v, want %s", path.destination, got, path.source)
		}
	}
}

func TestLabsShareNothing(t *testing.T) {
	t.Parallel()
	one, other := lab.New(t), lab.New(t)
	one.Plain(1)
	other.Plain(1)
	one.Node(1).ServeTCP(80)

	awaitConnection(one, one.Operator, lab.Mgmt(1))
	if _, err := other.Operator.Dial(t.Context(), "tcp", lab.Mgmt(1)+":80"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("connecting in the other lab: %v, want a refusal", err)
	}
	if _, err := one.Operator.Dial(t.Context(), "tcp", lab.Data(1)+":80"); !errors.Is(err, syscall.ENETUNREACH) {
		t.Errorf("connecting beyond the operator's subnet: %v, want no route", err)
	}
}

func TestRulesMatchWhatTheySay(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2)
	l.DualStack(1, 2)
	n1, n2 := l.Node(1), l.Node(2)
	service := n2.ServeUDP(53)

	// The datagrams below are 29, 49 and 1,028 bytes long.
	cases := map[string]struct {
		match lab.Match
		want  int
	}{
		"IPv4": {lab.IPv4, 2}, "IPv6": {lab.IPv6, 1}, "TCP": {lab.TCP(53), 0}, "another port": {lab.UDP(54), 0},
		"source": {lab.From(lab.Data(1)), 2}, "another source": {lab.From(lab.Data(2)), 0},
		"IPv6 source": {lab.From(lab.Data6(1)), 1}, "prefix": {lab.To(lab.DataNetwork), 2},
		"IPv6 prefix": {lab.To(lab.Data6Network), 1}, "another prefix": {lab.To(lab.MgmtNetwork), 0},
		"just longer": {lab.LongerThan(1027), 1}, "not longer": {lab.LongerThan(1028), 0},
	}
	type counted struct {
		rule *lab.Rule
		want int
	}
	rules := map[string]counted{}
	for place, chain := range map[string]*lab.Chain{
		"output": n1.Firewall(lab.Output), "from host": n1.Port("eth0").FromHost(),
		"to host": n2.Port("eth0").ToHost(), "input": n2.Firewall(lab.Input),
	} {
		for name, c := range cases {
			rules[place+", "+name] = counted{chain.Count(lab.UDP(53), c.match), c.want}
		}
	}
	rules["input, device"] = counted{n2.Firewall(lab.Input).Count(lab.UDP(53), lab.On("eth0")), 3}
	rules["output, another device"] = counted{n1.Firewall(lab.Output).Count(lab.UDP(53), lab.On("mgmt0")), 0}

	n1.Send("udp", lab.Data(2), 53, "a")
	n1.Send("udp", lab.Data6(2), 53, "b")
	n1.Send("udp", lab.Data(2), 53, strings.Repeat("c", 1000))
	l.Await("three datagrams", func() bool { return len(service.Clients()) == 3 })
	for name, c := range rules {
		if got := c.rule.Packets(); got != c.want {
			t.Errorf("%s: matched %d packets, want %d", name, got, c.want)
		}
	}
}

func TestFaultsComeAndGo(t *testing.T) {
	t.Parallel()
	for name, plant := range map[string]func(client, server *lab.Host) *lab.Rule{
		"request on the wire": func(client, _ *lab.Host) *lab.Rule { return client.Port("eth0").FromHost().Drop(lab.TCP(80)) },
		"reply on the wire":   func(client, _ *lab.Host) *lab.Rule { return client.Port("eth0").ToHost().Drop(lab.SYNACK) },
		"ARP":                 func(_, server *lab.Host) *lab.Rule { return server.Port("eth0").ToHost().Drop(lab.ARP) },
		"drop":                func(_, server *lab.Host) *lab.Rule { return server.Firewall(lab.Output).Drop(lab.TCPReply(80)) },
		"reject":              func(_, server *lab.Host) *lab.Rule { return server.Firewall(lab.Input).Reject(lab.TCP(80)) },
		"reset":               func(_, server *lab.Host) *lab.Rule { return server.Firewall(lab.Input).Reset(lab.TCP(80)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			l.Plain(1, 2)
			l.Node(2).ServeTCP(80)
			fault := plant(l.Node(1), l.Node(2))
			if l.Node(1).Connects(lab.Data(2), 80) || fault.Packets() == 0 {
				t.Error("the fault stopped nothing")
			}
			fault.Remove()
			awaitConnection(l, l.Node(1), lab.Data(2))
		})
	}
}

func TestPortMTUIsABlackHoleWithoutOffload(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2)
	l.Node(1).Link("eth0").NoOffload()
	l.Node(2).Port("eth0").SetMTU(1400)
	service := l.Node(2).ServeTCP(80)

	conn, err := l.Node(1).Dial(context.Background(), "tcp", lab.Data(2)+":80")
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if _, err := conn.Write(make([]byte, 5000)); err != nil {
		t.Fatal(err)
	}
	l.Await("a retransmission", func() bool { return l.Node(1).Counter("TcpRetransSegs") > 0 })
	if got := service.Received(); got != "" {
		t.Errorf("%d bytes got through", len(got))
	}
}

func TestProgramsRunOnTheirHost(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1)
	n1 := l.Node(1)
	n1.Run("sh", "-c", "uname -n; cat /sys/class/net/eth0/address; exit 7").
		WantStatus(7).WantOutput("n1\n", n1.Link("eth0").MAC())
}

func TestNftAppliesText(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Plain(1)
	l.Node(1).Nft("table inet own { chain in { type filter hook input priority 0; tcp dport 80 reject with icmp host-unreachable; }; }")
	if _, err := l.Operator.Dial(t.Context(), "tcp", lab.Mgmt(1)+":80"); !errors.Is(err, syscall.EHOSTUNREACH) {
		t.Errorf("connecting: %v, want the rule's rejection", err)
	}
}

func TestBondsCarryTraffic(t *testing.T) {
	lab.With(t, lab.Bonding|lab.VLANs, func(l *lab.Lab) {
		l.Plain(1)
		l.Node(1).ServeTCP(80)
		static := &lab.Aggregation{Mode: lab.XOR, Hash: lab.Layer34}
		for i, spec := range []lab.BondSpec{
			lab.LACP("eth0", "eth1", "eth2"),
			{Host: lab.Aggregation{Mode: lab.ActiveBackup}},
			{Host: lab.Aggregation{Mode: lab.Dynamic}},
			{Host: lab.Aggregation{Mode: lab.TLB}},
			{Host: lab.Aggregation{Mode: lab.ALB}},
			{Host: lab.Aggregation{Mode: lab.XOR, Hash: lab.Layer23}, Switch: static},
			{Host: lab.Aggregation{Mode: lab.RoundRobin}, Switch: static},
			{Host: lab.Aggregation{Mode: lab.Broadcast}, Switch: static},
		} {
			bond := l.Bonded(i+2, spec)
			if spec.Host.Mode == lab.ActiveBackup {
				bond.Prefer("eth1")
				l.Node(i + 2).Port("eth0").FromHost().Drop()
			}
			awaitConnection(l, l.Node(i+2), lab.Data(1))
		}

		l.Node(1).Link("eth0").AddVLAN("tagged", 100, "203.0.113.1/24")
		l.Node(2).Link("bond0").AddVLAN("tagged", 100, "203.0.113.2/24")
		awaitConnection(l, l.Node(2), "203.0.113.1")
		l.Node(2).Port("eth1").FromHost().Drop(lab.Tagged(100), lab.IPv4)
		if !l.Node(2).SometimesConnects("203.0.113.1", 80) {
			t.Error("a slave that loses a VLAN does not fail some of its flows")
		}
	})
}

func TestEveryDriverIsAtHand(t *testing.T) {
	lab.Need(t, "ip", "tc")
	lab.With(t, lab.Team|lab.OpenVSwitch|lab.Netem|lab.VRFs, func(l *lab.Lab) {
		l.Plain(1)
		n1 := l.Node(1)
		n1.Must("ip", "link", "add", "team0", "type", "team")
		n1.Must("tc", "qdisc", "add", "dev", "eth0", "root", "netem", "delay", "1ms")
		n1.Run("ip", "link").WantOutput("team0", "qdisc netem")
	})
}
