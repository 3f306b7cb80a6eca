package vips

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestTwoNodesHoldIt(t *testing.T) {
	t.Parallel()
	for family, c := range map[string]struct{ address, length, url string }{
		"IPv4": {vip, "/32", vip},
		"IPv6": {vip6, "/128", "[" + vip6 + "]"},
	} {
		t.Run(family, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.DualStack(1, 2, 3)
			first, second := l.Node(1).Link("eth0"), l.Node(2).Link("eth0")
			l.Node(1).ServeTCP(6443)
			l.Node(2).ServeTCP(6443)
			first.AddAddress(c.address + c.length)
			ctl, endpoint := l.StartMesh(), "endpoints: ['tcp://"+c.url+":6443']"
			wantNote(t, check(l, ctl, "vips: ['"+c.address+"']", endpoint).WantPass(),
				"is held by n1 eth0 ("+first.MAC()+")", "n2 and n3 see it at "+first.MAC()+" (n1)")

			// It need not be declared.
			second.AddAddress(c.address + c.length)
			report := check(l, ctl, endpoint).WantErrors(lab.Finding{Code: "vip-conflict", Node: "n1", Peer: "n2"}).WantPaths(lab.Paths{Failed: 3})
			wantSaid(t, report, c.address, first.MAC(), second.MAC())
			if entry := l.Node(3).Must("ip", "neighbor", "show", c.address); !strings.Contains(entry, first.MAC()) {
				t.Errorf("the run turned n3 away from its holder: %s", entry)
			}
		})
	}
}

func TestAStrangerAnswersBesideTheHolder(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).Link("eth0").AddAddress(vip + "/32")
	stranger := outsider(l, "stranger", vip+"/24")
	check(l, l.StartMesh(), declared).WantErrors(lab.Finding{Code: "vip-conflict", Node: "n1", Text: stranger.Link("eth0").MAC()})
}

func TestWhoMayHoldItBesideTheNodes(t *testing.T) {
	l := lab.NewPlain(t, 2)
	other := outsider(l, "other", vip+"/24")
	ctl := l.StartMesh()
	check(l, ctl, declared).WantErrors(lab.Finding{Code: "vip-conflict", Text: other.Link("eth0").MAC()})
	wantNote(t, check(l, ctl, "balancers: ["+vip+"]").WantPass(), other.Link("eth0").MAC()+" (no node)")

	// An inventory's endpoint may be a balancer's, which is there before the install.
	inventory := l.WriteFile("cluster.yaml", "apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {name: c}\n"+
		"spec: {controlPlaneEndpoint: {host: "+vip+", port: 6443}}\n")
	ctl.Report("check", "-i", inventory, "--port", "7000").WantPass()

	other.ServeTCP(6443)
	stranger := lab.Finding{Code: "vip-conflict", Text: "no node"}
	check(l, ctl, declared, overTCP).WantErrors(stranger)
	check(l, ctl, declared, overTCP, "nodes: [{name: n1, roles: [control-plane]}, {name: n2, roles: [worker]}]").WantErrors(stranger)
	check(l, ctl, "balancers: ["+vip+"]", overTCP).WantPass()
	// It may be the control plane, if the run has only workers.
	check(l, ctl, declared, overTCP, onlyWorkers).WantPass()
	ctl.Report("check", "-i", inventory, "--port", "7000").WantPass()
}

const onlyWorkers = "nodes: [{name: n1, roles: [worker]}, {name: n2, roles: [worker]}]"

func TestABalancerExcusesNoStrangerAtAnotherAddress(t *testing.T) {
	l := lab.NewPlain(t, 2)
	outsider(l, "lb", lab.Data(200)+"/24").ServeTCP(6443)
	stranger := outsider(l, "stranger", vip+"/24")
	check(l, l.StartMesh(), declared, "balancers: ["+lab.Data(200)+"]", "endpoints: ['tcp://"+lab.Data(200)+":6443']").
		WantErrors(lab.Finding{Code: "vip-conflict", Text: stranger.Link("eth0").MAC()})
}

func TestAStrangerHasTheAddressOfAService(t *testing.T) {
	l := lab.NewPlain(t, 2)
	for _, n := range l.Nodes() {
		internalDevice(n).AddAddress(vip + "/32")
	}
	ctl := l.StartMesh()
	check(l, ctl, declared).WantPass()

	stranger := outsider(l, "stranger", vip+"/24")
	check(l, ctl, declared).WantErrors(lab.Finding{Code: "vip-conflict", Text: stranger.Link("eth0").MAC()})
	check(l, ctl, "balancers: ["+vip+"]").WantPass()
	check(l, ctl, declared, onlyWorkers).WantPass()
}

func TestTwoBalancersHoldIt(t *testing.T) {
	l := lab.NewPlain(t, 2)
	first, second := outsider(l, "lb1", vip+"/24"), outsider(l, "lb2", vip+"/24")
	report := check(l, l.StartMesh(), "balancers: ["+vip+"]").WantErrors(lab.Finding{Code: "vip-conflict"})
	wantSaid(t, report, first.Link("eth0").MAC(), second.Link("eth0").MAC())
}

// gateway adds the nodes' router, with another network behind it.
func gateway(l *lab.Lab) (router *lab.Host, beyond *lab.Switch) {
	router, beyond = l.NewRouter("router"), l.NewSwitch("beyond")
	router.Plug("eth0", l.Data, lab.Data(254)+"/24")
	router.Plug("eth1", beyond, "203.0.113.254/24")
	for _, n := range l.Nodes() {
		n.SetRoute(lab.Route{To: "203.0.113.0/24", Via: lab.Data(254)})
	}
	return router, beyond
}

func TestProxyARP(t *testing.T) {
	l := lab.NewPlain(t, 2)
	router, beyond := gateway(l)
	router.Sysctl("net.ipv4.conf.eth0.proxy_arp", "1")
	router.Sysctl("net.ipv4.neigh.eth0.proxy_delay", "20")
	router.SetRoute(lab.Route{To: vip + "/32", Via: "203.0.113.1"})
	ctl := l.StartMesh()
	check(l, ctl, declared).WantErrors(lab.Finding{Code: "vip-conflict", Text: "the router " + lab.Data(254) + " answers"})

	l.Node(1).Link("eth0").AddAddress(vip + "/32")
	check(l, ctl, declared).WantErrors(lab.Finding{Code: "vip-conflict", Node: "n1", Text: "proxy ARP"})

	// The router is right to answer for a balancer that is behind it.
	l.Node(1).Link("eth0").RemoveAddress(vip + "/32")
	lb := l.NewHost("lb")
	lb.Plug("eth0", beyond, "203.0.113.1/24", vip+"/32")
	lb.SetRoute(lab.Route{To: lab.DataNetwork, Via: "203.0.113.254"})
	lb.ServeTCP(6443)
	router.Must("ip", "neighbor", "flush", "dev", "eth1", "nud", "all")
	forget(l)
	check(l, ctl, declared, overTCP, "profiles: [keepalived]").WantPass()
}

func TestANetworkThatAnswersForEverything(t *testing.T) {
	l := lab.NewPlain(t, 3)
	router, _ := gateway(l)
	for name, value := range map[string]string{"conf.eth0.proxy_arp_pvlan": "1", "neigh.eth0.proxy_delay": "0", "conf.eth0.send_redirects": "0", "conf.all.send_redirects": "0"} {
		router.Sysctl("net.ipv4."+name, value)
	}
	ctl := l.StartMesh()
	wantNote(t, check(l, ctl, declared).WantPass(), "the network, which answers for the nodes too")

	l.Node(1).Link("eth0").AddAddress(vip + "/32")
	l.Node(1).ServeTCP(6443)
	check(l, ctl, declared, overTCP).WantPass()
}

func TestStaleEntryAfterAFailover(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(2).Link("eth0").AddAddress(vip + "/32")
	l.Node(2).ServeTCP(6443)
	ctl, former := l.StartMesh(), l.Node(1).Link("eth0").MAC()
	l.Node(3).Sysctl("net.ipv4.neigh.eth0.base_reachable_time_ms", "600000")
	remember := func(state string) {
		l.Node(3).Must("ip", "neighbor", "replace", vip, "dev", "eth0", "lladdr", former, "nud", state)
	}

	remember("reachable")
	check(l, ctl, declared, overTCP).WantErrors(lab.Finding{Code: "neighbor-stale", Node: "n3", Interface: "eth0", Text: former + " (n1)"})
	remember("reachable")
	check(l, ctl, declared).WantPass().WantWarnings(lab.Finding{Code: "neighbor-stale", Node: "n3"})

	remember("permanent")
	report := check(l, ctl, declared).WantErrors(lab.Finding{Code: "neighbor-stale", Node: "n3", Text: "static"})
	for _, command := range report.GetFindings()[0].GetCommands() {
		l.Node(3).Must("sh", "-c", command.GetCommand())
	}
	check(l, ctl, declared, overTCP).WantPass()
}

func TestTheFabricWillNotCarryIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		plant func(*lab.Port)
		want  lab.Finding
	}{
		"from it":                     {func(p *lab.Port) { p.FromHost().Drop(lab.From(vip)) }, lab.Finding{Code: "source-filtered", Node: "n1", Direction: lab.Egress, Text: vip}},
		"to it":                       {func(p *lab.Port) { p.ToHost().Drop(lab.To(vip)) }, lab.Finding{Code: "source-filtered", Node: "n1", Direction: lab.Ingress, Text: vip}},
		"nor the port of any address": {func(p *lab.Port) { p.FromHost().Drop(lab.TCPReply(6443)) }, lab.Finding{Code: "network-block", Port: "6443/tcp"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.Node(1).Link("eth0").AddAddress(vip + "/32")
			l.Node(1).ServeTCP(6443)
			c.plant(l.Node(1).Port("eth0"))
			check(l, l.StartMesh(), declared, overTCP).WantErrors(c.want)
		})
	}
}

func TestTheCardWillNotCarryAVirtualMAC(t *testing.T) {
	l := lab.NewPlain(t, 2)
	n1 := l.Node(1)
	n1.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	n1.AddLink(&netlink.Macvlan{LinkAttrs: netlink.LinkAttrs{Name: "vrrp.51", ParentIndex: n1.Link("eth0").State().Attrs().Index}}, vip+"/32")
	l.Fabric.Nft(`table netdev spoof { chain in { type filter hook ingress device "` + n1.Port("eth0").Name + `" priority 0; ether saddr != ` + n1.Link("eth0").MAC() + ` drop; }; }`)
	check(l, l.StartMesh(), declared).WantErrors(lab.Finding{Code: "source-filtered", Node: "n1", Interface: "vrrp.51", Text: "virtual MAC"})
}

func TestNobodyHoldsIt(t *testing.T) {
	l := lab.NewPlain(t, 2)
	ctl := l.StartMesh()
	wantNote(t, check(l, ctl, declared, "profiles: [keepalived]").WantPass(), "is held by no node", "need not be held")
	check(l, ctl, declared, "nodes: [{name: n1, state: joined}, n2]").WantPass().WantWarnings(lab.Finding{Code: "service-absent", Text: vip})
}

// internalDevice stands for kube-ipvs0. Not every kernel has dummy devices.
func internalDevice(n *lab.Host) *lab.Link { return n.AddBridge("kube-ipvs0") }

func TestSoundWaysToShareIt(t *testing.T) {
	t.Parallel()
	for name, build := range map[string]func(*lab.Lab){
		"kube-vip beside IPVS": func(l *lab.Lab) {
			l.Node(1).Link("eth0").AddAddress(vip + "/32")
			for _, n := range l.Nodes() {
				internalDevice(n).AddAddress(vip + "/32")
			}
		},
		"on lo of several nodes": func(l *lab.Lab) {
			l.Node(1).Link("lo").AddAddress(vip + "/32")
			l.Node(2).Link("lo").AddAddress(vip + "/32")
		},
		"a speaker that does not hold it": func(l *lab.Lab) {
			l.Node(1).Must("ip", "route", "add", "local", vip, "dev", "lo")
		},
		"a holder that answers with two MACs": func(l *lab.Lab) {
			l.Node(1).Link("eth0").AddAddress(vip + "/32")
			l.Node(1).Plug("eth1", l.Data)
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			build(l)
			for _, n := range l.Nodes() {
				n.ServeTCP(6443)
			}
			ctl := l.StartMesh()
			check(l, ctl, declared, overTCP).WantPass()
			forget(l)
			check(l, ctl, declared, "rules: [{from: n2, to: n3, ports: [7000]}]").WantPass()
		})
	}
}

func TestRoutedAddresses(t *testing.T) {
	l := lab.NewPlain(t, 3)
	router, _ := gateway(l)
	const floating = "203.0.113.100"
	// A cloud's floating IP is configured on every node that may get it.
	for _, k := range []int{1, 2} {
		l.Node(k).Link("eth0").AddAddress(floating + "/32")
		l.Node(k).ServeTCP(6443)
	}
	router.SetRoute(lab.Route{To: floating + "/32", Via: lab.Data(1)})
	wantNote(t, check(l, l.StartMesh(), "vips: ["+floating+"]", "endpoints: ['tcp://"+floating+":6443']").WantPass(), "on no link of n3")
}

func TestABackendOfDirectReturnAnswersARP(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(1).Link("eth0").AddAddress(vip + "/32")
	l.Node(2).Link("lo").AddAddress(vip + "/32")
	ctl := l.StartMesh()
	check(l, ctl, declared).WantPass().WantWarnings(lab.Finding{Code: "vip-conflict", Node: "n2", Text: "arp_ignore"})
	l.Node(2).Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	check(l, ctl, declared).WantPass()
}

func TestAgentsKeepToTheirGuardsAndCapabilities(t *testing.T) {
	l := lab.NewPlain(t, 2)
	asked := outsider(l, "other", vip+"/24").Port("eth0").FromHost().Count(lab.ARP)
	l.Node(2).Withhold(lab.NetRaw)
	l.Node(1).StartAgent("--allow-cidr", lab.MgmtNetwork)
	report := check(l, l.StartMesh(), declared, "networks: ["+lab.MgmtNetwork+"]")
	wantNote(t, report, "n2 could not listen", "n1 and n2 did not ask")
	if asked.Packets() > 0 || len(report.GetFindings()) > 0 {
		t.Errorf("want no question and no finding, got %d answers:\n%s", asked.Packets(), report)
	}
}

func TestNothingIsWatchedWithoutAVirtualIP(t *testing.T) {
	l := lab.NewPlain(t, 2)
	registry := outsider(l, "registry", vip+"/24").ServeTCP(5000)
	check(l, l.StartMesh(), "endpoints: ['tcp://"+vip+":5000']").WantPass()
	if log := l.Node(1).Agent().Log(); strings.Contains(log, "watch") || len(registry.Clients()) > 2 {
		t.Errorf("want one connection from each node and no watch, got %v:\n%s", registry.Clients(), log)
	}
}
