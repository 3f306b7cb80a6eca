package vips

import (
	"cmp"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const protocolVRRP = 112

// instance is one of keepalived's.
type instance struct {
	id, priority     int
	address, options string
	device           string // eth0 if empty
}

func startKeepalived(l *lab.Lab, h *lab.Host, state string, instances ...instance) *lab.Process {
	config := ""
	for i, in := range instances {
		config += fmt.Sprintf("vrrp_instance v%d {\ninterface %s\nvirtual_router_id %d\npriority %d\n%s\nvirtual_ipaddress {\n%s\n}\n}\n",
			i, cmp.Or(in.device, "eth0"), in.id, in.priority, in.options, in.address)
	}
	daemon := h.Start("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", l.WriteFile(h.Name+".conf", config))
	l.Await(h.Name+" to be "+state, func() bool { return strings.Count(daemon.Log(), "Entering "+state) >= len(instances) })
	return daemon
}

func newVRRPLab(t *testing.T) *lab.Lab {
	t.Helper()
	lab.Need(t, "keepalived")
	l := lab.NewPlain(t, 3)
	l.Node(1).ServeTCP(6443)
	l.Node(2).ServeTCP(6443)
	return l
}

const routers = "profiles: [keepalived]\nnodes: [{name: n1, roles: [keepalived]}, {name: n2, roles: [keepalived]}, n3]"

func peer(k int) string { return "unicast_peer {\n" + lab.Data(k) + "\n}" }

func TestARunLeavesAnElectionAlone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ address, first, second, heard string }{
		"multicast":   {address: vip, heard: "multicast"},
		"unicast":     {address: vip, first: peer(2), second: peer(1), heard: "unicast"},
		"virtual MAC": {address: vip, first: "use_vmac", second: "use_vmac", heard: "multicast"},
		"IPv6":        {address: vip6, heard: "multicast"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newVRRPLab(t)
			l.DualStack(1, 2, 3)
			master := startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 200, address: c.address, options: c.first})
			backup := startKeepalived(l, l.Node(2), "BACKUP", instance{id: 51, priority: 100, address: c.address, options: c.second})
			ctl, before := l.StartMesh(), master.Log()+backup.Log()
			var sent []*lab.Rule
			for _, k := range []int{2, 3} {
				sent = append(sent, l.Node(k).Port("eth0").FromHost().Count(lab.Protocol(protocolVRRP), lab.To("224.0.0.18")),
					l.Node(k).Port("eth0").FromHost().Count(lab.Protocol(protocolVRRP), lab.To("ff02::12")))
			}

			report := check(l, ctl, "vips: ['"+c.address+"']", routers, "endpoints: ['tcp://"+net.JoinHostPort(c.address, "6443")+"']").WantPass()
			wantNote(t, report, "is held by n1", "(n1) advertises "+c.address+" by "+c.heard+" VRRP, with router ID 51 and priority 200")
			if after := master.Log() + backup.Log(); strings.Count(after, "Entering") != strings.Count(before, "Entering") {
				t.Errorf("a router changed its state:\n%s", after)
			}
			for _, rule := range sent {
				if rule.Packets() > 0 {
					t.Errorf("a node that is no master sent %d packets to the group", rule.Packets())
				}
			}
		})
	}
}

func TestTwoMasters(t *testing.T) {
	t.Parallel()
	group := lab.To("224.0.0.18")
	for name, c := range map[string]struct {
		plant   func(n2 *lab.Host)
		options string
		said    string
	}{
		"the switch drops multicast":   {plant: func(n2 *lab.Host) { n2.Port("eth0").ToHost().Drop(group) }, said: "leave it, and never reach n2"},
		"the firewall drops multicast": {plant: func(n2 *lab.Host) { n2.Firewall(lab.Input).Drop(group) }, said: "n2's firewall stops VRRP in table inet site"},
		"the firewall drops all VRRP":  {plant: func(n2 *lab.Host) { n2.Firewall(lab.Input).Drop(lab.Protocol(protocolVRRP)) }, said: "VRRP probes from n1 to n2 are lost too"},
		// Either may be heard alone: an advertisement that keepalived refuses puts off its own.
		"the passwords differ": {plant: func(*lab.Host) {}, options: "authentication {\nauth_type PASS\nauth_pass other\n}", said: "advertises " + vip},
	} {
		t.Run(name, func(t *testing.T) {
			l := newVRRPLab(t)
			c.plant(l.Node(2))
			startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip})
			startKeepalived(l, l.Node(2), "MASTER", instance{id: 51, priority: 100, address: vip, options: c.options})
			report := check(l, l.StartMesh(), declared, routers, overTCP).WantErrors(lab.Finding{Code: "vip-conflict", Text: "n1 and n2 hold the virtual IP " + vip})
			wantSaid(t, report, c.said, "router ID 51")
		})
	}
}

func TestMulticastDoesNotReachAFutureRouter(t *testing.T) {
	l := newVRRPLab(t)
	startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip})
	ctl := l.StartMesh()
	l.Node(3).Port("eth0").ToHost().Drop(lab.To("224.0.0.18"))
	check(l, ctl, declared, routers).WantPass()

	l.Node(2).Port("eth0").ToHost().Drop(lab.To("224.0.0.18"))
	check(l, ctl, declared, routers).WantErrors(lab.Finding{Code: "network-block", Node: "n2", Text: "multicast of n1 does not reach n2"})
}

// often is quicker than the other group, and of another version, so that each discards what the other sends.
const often = "version 3\nadvert_int 0.3"

// foreignRouter adds another cluster's master, with router ID 51.
func foreignRouter(l *lab.Lab, options string) {
	other := outsider(l, "other", lab.Data(77)+"/24")
	other.Firewall(lab.Input).Drop(lab.Protocol(protocolVRRP))
	startKeepalived(l, other, "MASTER", instance{id: 51, priority: 255, address: lab.Data(200), options: options})
}

func TestAForeignRouterWithTheSameID(t *testing.T) {
	l := newVRRPLab(t)
	foreignRouter(l, "")
	ctl := l.StartMesh()
	wantSaid(t, check(l, ctl, declared, overTCP).WantErrors(lab.Finding{Code: "service-absent"}), lab.Data(77), "router ID 51")

	startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip, options: often})
	forget(l)
	wantSaid(t, check(l, ctl, declared, routers).WantErrors(lab.Finding{Code: "vip-conflict", Node: "n1"}), lab.Data(77), "router ID 51")
}

func TestAForeignRouterSilencesTheMaster(t *testing.T) {
	l := newVRRPLab(t)
	foreignRouter(l, often)
	startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip, options: "advert_int 3"})
	check(l, l.StartMesh(), declared, routers).WantPass().WantWarnings(lab.Finding{Code: "vip-conflict", Node: "n1", Text: lab.Data(77)})
}

func TestOtherGroupsAreNoConflict(t *testing.T) {
	l := newVRRPLab(t)
	l.DualStack(1, 2, 3)
	other := outsider(l, "other", lab.Data(77)+"/24", lab.Data6(77)+"/64")
	other.Plug("mgmt0", l.Mgmt, lab.Mgmt(77)+"/24")
	startKeepalived(l, other, "MASTER",
		instance{id: 52, priority: 255, address: lab.Data(200)},
		instance{id: 51, priority: 255, address: lab.Data6(200)},
		instance{id: 51, priority: 255, address: lab.Mgmt(200), device: "mgmt0"})
	startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip})
	// A vacant address has the nodes listen for several intervals.
	check(l, l.StartMesh(), "vips: ["+vip+", "+lab.Data(101)+"]", routers, overTCP).WantPass()
}

func TestAFailoverInMidRun(t *testing.T) {
	l := newVRRPLab(t)
	master := startKeepalived(l, l.Node(1), "MASTER", instance{id: 51, priority: 255, address: vip})
	backup := startKeepalived(l, l.Node(2), "BACKUP", instance{id: 51, priority: 100, address: vip})
	ctl := l.StartMesh()
	// The calls to the first holder hang, so the failover comes while they are under way.
	hanging := l.Node(1).Firewall(lab.Input).Drop(lab.To(vip), lab.TCP(6443))
	run := ctl.Start("check", append(specFlags(l, declared, routers, overTCP), "-o", "json")...)
	l.Await("a call to the virtual IP", func() bool { return hanging.Packets() > 0 })
	master.Stop()
	backup.AwaitLog("Entering MASTER")
	wantNote(t, run.Wait().Report().WantPass(), "is held by n2", "It moved during the run.")
}
