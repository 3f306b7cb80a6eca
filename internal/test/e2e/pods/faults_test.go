package pods

import (
	"fmt"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

const forward = "chain forward { type filter hook forward priority 0; "

// withGateway gives the nodes a default route to a router that knows nothing of pods.
func (n *network) withGateway() *lab.Host {
	router := n.NewRouter("gateway")
	router.Plug("eth0", n.Data, lab.Data(254)+"/24")
	for _, node := range n.Nodes() {
		node.SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Data(254)})
	}
	return router
}

// byRouter leaves the pod ranges to the gateway, as a cloud's route table does.
func (n *network) byRouter() *lab.Host {
	n.routed()
	router := n.withGateway()
	router.Sysctl("net.ipv4.conf.all.send_redirects", "0")
	router.Sysctl("net.ipv4.conf.eth0.send_redirects", "0")
	for k := range n.pods {
		router.SetRoute(lab.Route{To: lab.PodRange(k), Via: lab.Data(k)})
		for peer := range n.pods {
			if peer != k {
				n.Node(k).RemoveRoute(lab.Route{To: lab.PodRange(peer), Via: lab.Data(peer)})
			}
		}
	}
	return router
}

func (n *network) filterSources(k int) {
	port := n.Node(k).Port("eth0").FromHost()
	port.Accept(lab.From(lab.Data(k)))
	port.Drop(lab.IPv4)
}

func (n *network) narrowPort(k int, mtu uint16) {
	for _, node := range n.Nodes() {
		node.Link("eth0").NoOffload()
	}
	n.Node(k).Port("eth0").ToHost().Drop(lab.LongerThan(mtu))
}

var faults = []struct {
	name           string
	usual, further []depth
	build          func(*network)
	want           lab.Finding
}{
	{"forwarding off", kube, hosts, func(n *network) {
		n.bridged()
		n.Node(2).Sysctl("net.ipv4.ip_forward", "0")
	}, lab.Finding{Code: "forwarding-off", Node: "n2", Text: "net.ipv4.ip_forward"}},
	{"forwarding off on the tunnel", nil, both, func(n *network) {
		n.bridged()
		n.Node(2).Sysctl("net/ipv4/conf/flannel.1/forwarding", "0")
	}, lab.Finding{Code: "forwarding-off", Node: "n2", Text: "net.ipv4.conf.flannel/1.forwarding"}},
	{"forwarding off for IPv6", hosts, nil, func(n *network) {
		n.dualStack()
		n.Node(2).Sysctl("net.ipv6.conf.all.forwarding", "0")
	}, lab.Finding{Code: "forwarding-off", Node: "n2", Text: "net.ipv6.conf.all.forwarding"}},

	{"a forward chain that answers with resets", hosts, kube, func(n *network) {
		n.routed()
		n.nft(2, forward+"ct state established,related accept; meta l4proto tcp reject with tcp reset; }")
	}, lab.Finding{Code: "firewall-block", Node: "n2", Text: "reject with tcp reset"}},
	{"a forward chain that stops only what pods begin", nil, both, func(n *network) {
		n.bridged()
		n.nft(2, forward+`policy drop; ct state established,related accept; oifname "cni0" accept; }`)
	}, lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Egress, Text: "policy drop"}},
	{"a forward chain that stops one peer's pods", hosts, kube, func(n *network) {
		n.routed()
		n.nft(2, forward+"ip saddr "+lab.PodRange(3)+" drop; }")
	}, lab.Finding{Code: "firewall-block", Node: "n2", Peer: "n3", Text: "ip saddr " + lab.PodRange(3)}},
	{"a routing rule that discards only what pods send each other", nil, both, func(n *network) {
		n.routed()
		n.ip(2, "rule add from "+lab.PodRange(2)+" to "+lab.PodRange(3)+" blackhole pref 100")
	}, lab.Finding{Code: "route-conflict", Node: "n2", Text: "Routing rule 100"}},
	{"a forward chain that drops UDP", nil, kube, func(n *network) {
		n.bridged()
		n.nft(2, forward+"meta l4proto udp drop; }")
	}, lab.Finding{Code: "firewall-block", Node: "n2", Text: "/udp"}},
	{"a firewall that keeps pods from the kubelet", nil, kube, func(n *network) {
		n.routed()
		n.Node(2).Firewall(lab.Input).Drop(lab.From(lab.PodNetwork), lab.TCP(10250))
	}, lab.Finding{Code: "firewall-block", Node: "n2", Text: "between the node and pods"}},
	{"a tc filter on the tunnel", nil, both, func(n *network) {
		lab.NeedBPF(n.t)
		n.bridged()
		n.Node(2).Link(lab.PodTunnel).DropByProgram(lab.TCIngress, lab.IPv4Frames)
	}, lab.Finding{Code: "firewall-block", Node: "n2", Interface: lab.PodTunnel}},
	{"a plug-in's program that drops with no policy", nil, kube, func(n *network) {
		lab.NeedBPF(n.t)
		n.routed()
		n.Node(2).Link(lab.PodCable).DropByProgram(lab.TCIngress, lab.IPv4Frames)
	}, lab.Finding{Code: "firewall-block", Node: "n2", Text: "no capture shows the stages"}},

	{"a missing route beside a default one", hosts, kube, func(n *network) {
		n.bridged()
		n.withGateway()
		n.Node(1).Sysctl("net.ipv4.conf.all.rp_filter", "1")
		n.masquerade()
		n.ip(1, "route del "+lab.PodRange(2))
	}, lab.Finding{Code: "route-conflict", Node: "n1", Peer: "n2", Text: "no route to the pods of n2"}},
	{"a node that announces no routes", nil, both, func(n *network) {
		n.routed()
		n.ip(1, "route del "+lab.PodRange(2))
		n.ip(3, "route del "+lab.PodRange(2))
	}, lab.Finding{Code: "route-conflict", Node: "n2", Text: "n1 and n3 have no route"}},
	{"no routes at all", nil, both, func(n *network) {
		router := n.byRouter()
		router.Sysctl("net.ipv4.ip_forward", "0")
	}, lab.Finding{Code: "route-conflict", Text: "no node has a route"}},
	{"a route to another node", nil, both, func(n *network) {
		n.routed()
		n.Node(1).SetRoute(lab.Route{To: lab.PodRange(2), Via: lab.Data(44)})
	}, lab.Finding{Code: "route-conflict", Node: "n1", Text: lab.Data(44)}},
	{"a container bridge in the pod range", nil, both, func(n *network) {
		n.routed()
		n.Node(1).AddBridge("docker0", "198.19.130.1/25")
	}, lab.Finding{Code: "route-conflict", Node: "n1", Interface: "docker0"}},
	{"a pod without its route", nil, both, func(n *network) {
		n.routed()
		n.ip(2, "route del "+lab.Pod(2))
	}, lab.Finding{Code: "route-conflict", Node: "n2", Text: "its own pod"}},
	{"a routing rule that takes the node's packets", hosts, kube, func(n *network) {
		n.routed()
		n.withGateway()
		n.ip(2, "route add "+lab.DataNetwork+" dev eth0 table 30400", "route add default via "+lab.Data(254)+" table 30400",
			"rule add from "+lab.Data(2)+" table 30400 pref 30400")
	}, lab.Finding{Code: "route-conflict", Node: "n2", Text: "lookup 30400"}},
	{"a routing rule that takes the pods' packets", nil, both, func(n *network) {
		n.bridged()
		n.withGateway()
		n.ip(2, "route add default via "+lab.Data(254)+" table 7", "rule add iif cni0 table 7 pref 100")
	}, lab.Finding{Code: "route-conflict", Node: "n2", Text: "iif cni0 lookup 7"}},

	{"a wrong endpoint", hosts, kube, func(n *network) {
		n.bridged()
		n.Node(1).Link(lab.PodTunnel).SetTunnelEndpoint(lab.PodTunnelMAC(2), lab.Data(3))
	}, lab.Finding{Code: "overlay-mismatch", Node: "n1", Interface: lab.PodTunnel, Text: "endpoint " + lab.Data(3)}},
	{"no endpoint", nil, both, func(n *network) {
		n.bridged()
		lab.Need(n.t, "bridge")
		n.Node(1).Must("bridge", "fdb", "del", lab.PodTunnelMAC(2), "dev", lab.PodTunnel)
	}, lab.Finding{Code: "overlay-mismatch", Node: "n1", Text: "no endpoint for n2"}},
	{"a wrong MAC in one entry", nil, both, func(n *network) {
		n.bridged()
		n.Node(1).Link(lab.PodTunnel).SetNeighbor("198.19.130.0", "02:00:00:00:09:09")
	}, lab.Finding{Code: "overlay-mismatch", Node: "n1", Text: "02:00:00:00:09:09"}},
	{"a tunnel whose MAC has changed", hosts, kube, func(n *network) {
		n.bridged()
		n.Node(2).Link(lab.PodTunnel).SetMAC("02:00:00:00:09:09")
		n.PodTunnels(2)
		n.LinkPodTunnel(2, 1)
		n.LinkPodTunnel(2, 3)
	}, lab.Finding{Code: "overlay-mismatch", Node: "n2", Text: "02:00:00:00:09:09"}},
	{"another VNI", hosts, kube, func(n *network) {
		n.AddPodTunnel(2, 42)
		n.bridged()
	}, lab.Finding{Code: "overlay-mismatch", Node: "n2", Text: "VNI 42"}},
	{"another port", nil, both, func(n *network) {
		n.ip(2, fmt.Sprintf("link add flannel.1 address %s up type vxlan id 1 local %s dev eth0 dstport 4789 nolearning", lab.PodTunnelMAC(2), lab.Data(2)),
			"address add 198.19.130.0/32 dev flannel.1")
		n.bridged()
	}, lab.Finding{Code: "overlay-mismatch", Node: "n2", Text: "4789"}},
	{"a plug-in on the address that all nodes have", nil, both, func(n *network) {
		n.bridged()
		for k := range n.pods {
			n.Node(k).Plug("nat0", n.NewSwitch(fmt.Sprint("nat", k)), "198.18.2.15/24")
			for peer := range n.pods {
				n.Node(k).Link(lab.PodTunnel).SetTunnelEndpoint(lab.PodTunnelMAC(peer), "198.18.2.15")
			}
		}
	}, lab.Finding{Code: "overlay-mismatch", Text: "--iface"}},
	{"a tunnel that is down", hosts, kube, func(n *network) {
		n.bridged()
		n.withGateway()
		n.Node(2).Link(lab.PodTunnel).Down()
	}, lab.Finding{Code: "link-down", Node: "n2", Interface: lab.PodTunnel}},
	{"a tunnel that is gone", nil, both, func(n *network) {
		n.bridged()
		n.ip(2, "link del flannel.1")
	}, lab.Finding{Code: "link-down", Node: "n2", Text: "has no flannel.1"}},
	{"a bridge that is down", nil, both, func(n *network) {
		n.bridged()
		n.Node(2).Link(lab.PodBridge).Down()
	}, lab.Finding{Code: "link-down", Node: "n2", Interface: lab.PodBridge}},

	{"a port that filters sources", hosts, kube, func(n *network) {
		n.routed()
		n.filterSources(2)
	}, lab.Finding{Code: "source-filtered", Node: "n2", Text: lab.Pod(2)}},
	{"a cloud that checks every source and destination", hosts, kube, func(n *network) {
		n.routed()
		for k := range n.pods {
			n.filterSources(k)
			n.Node(k).Port("eth0").ToHost().Drop(lab.To(lab.PodNetwork))
		}
	}, lab.Finding{Code: "source-filtered", Text: "n1, n2 and n3"}},
	{"a cloud's router that lacks one node's range", nil, both, func(n *network) {
		n.byRouter().RemoveRoute(lab.Route{To: lab.PodRange(2), Via: lab.Data(2)})
	}, lab.Finding{Code: "network-block", Node: "n2", Text: "route for each node's pods"}},
	{"a pod whose MTU is above its cable's", nil, kube, func(n *network) {
		n.routed()
		n.Node(2).Link(lab.PodCable).SetMTU(1400)
	}, lab.Finding{Code: "mtu-mismatch", Node: "n2", Text: "1400 or less"}},
	{"a way that loses only the pods' large packets", kube, hosts, func(n *network) {
		n.routed()
		n.Node(2).Port("eth0").ToHost().Drop(lab.To(lab.PodNetwork), lab.LongerThan(1400))
	}, lab.Finding{Code: "mtu-blackhole", Node: "n2", Text: "1500 bytes"}},
	{"wrong checksums in the tunnel", hosts, kube, func(n *network) {
		n.bridged()
		n.Node(2).Link("eth0").NoChecksumOffload()
		n.Node(2).Link(lab.PodTunnel).NoChecksumOffload()
		n.pods[2].Link("eth0").NoChecksumOffload()
		n.nft(2, forward+`iifname "cni0" @th,128,16 set 0x1234; }`)
	}, lab.Finding{Code: "checksum-error", Node: "n2"}},

	// A fault between the hosts is reported once, as that.
	{"a blocked tunnel port", hosts, kube, func(n *network) {
		n.bridged()
		n.Node(2).Firewall(lab.Input).Drop(lab.UDP(lab.PodTunnelPort))
	}, lab.Finding{Code: "firewall-block", Node: "n2", Port: "8472/vxlan"}},
	{"a tunnel port that the network drops", nil, both, func(n *network) {
		n.bridged()
		n.Node(2).Port("eth0").ToHost().Drop(lab.UDP(lab.PodTunnelPort))
	}, lab.Finding{Code: "network-block", Node: "n2", Port: "8472/vxlan"}},
	{"a tunnel port that no profile names", nil, hosts, func(n *network) {
		n.bridged()
		n.profile = "flannel-host-gw"
		n.Node(2).Firewall(lab.Input).Drop(lab.UDP(lab.PodTunnelPort))
	}, lab.Finding{Code: "firewall-block", Node: "n2", Port: "8472/vxlan"}},
	{"a dead switch port", nil, both, func(n *network) {
		n.routed()
		n.Node(2).Port("eth0").Leave()
	}, lab.Finding{Code: "link-loss", Node: "n2"}},
	{"a dead switch port of a worker", nil, kube, func(n *network) {
		n.routed()
		n.Node(2).Port("eth0").Leave()
		n.prepare = func(_ *kubeapi.API, nodes map[int]*kubeapi.Node) {
			nodes[1].Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		}
	}, lab.Finding{Code: "network-block", Port: "10250/tcp"}},
	{"a card that is down", nil, both, func(n *network) {
		n.bridged()
		n.Node(2).Link("eth0").Down()
	}, lab.Finding{Code: "link-down", Node: "n2", Interface: "eth0"}},
	{"a black hole under the tunnel", hosts, kube, func(n *network) {
		n.bridged()
		n.narrowPort(2, 1400)
	}, lab.Finding{Code: "mtu-blackhole"}},
}

func TestEachFaultIsOneFinding(t *testing.T) {
	t.Parallel()
	for _, fault := range faults {
		atDepths(t, fault.name, fault.usual, fault.further, func(n *network) {
			fault.build(n)
			report := n.check().WantErrors(fault.want)
			if podPaths(report, pb.Verdict_VERDICT_FAILED)+podPaths(report, pb.Verdict_VERDICT_PARTIAL) == 0 {
				n.t.Errorf("no path of the pod network fails:\n%s", report)
			}
		})
	}
}

// A fault on another port must not take the pods' losses for its own.
func TestUnrelatedBlockHidesNothing(t *testing.T) {
	n := newNetwork(t, fromHosts)
	n.routed()
	n.filterSources(2)
	n.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	n.check("--port", "6443").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Port: "6443/tcp"}, lab.Finding{Code: "source-filtered", Node: "n2"})
}

func TestCommandsMendThePodNetwork(t *testing.T) {
	n := newNetwork(t, fromHosts)
	lab.Need(t, "iptables-nft", "sysctl", "unshare")
	n.bridged()
	n.Node(1).Sysctl("net.ipv4.ip_forward", "0")
	n.nft(2, forward+"policy drop; }")
	for _, rule := range [][]string{{"-N", "POLICIES"}, {"-A", "FORWARD", "-j", "POLICIES"}, {"-A", "FORWARD", "-j", "REJECT"}} {
		n.Node(3).Must("iptables-nft", rule...)
	}
	report := n.check().WantErrors(
		lab.Finding{Code: "forwarding-off", Node: "n1"}, lab.Finding{Code: "firewall-block", Node: "n2"}, lab.Finding{Code: "firewall-block", Node: "n3"})
	for range 2 {
		for _, f := range report.GetFindings() {
			for _, command := range f.GetCommands() {
				// What a command saves stays in a mount namespace of its own.
				const ownEtc = "mkdir -p /run/upper /run/work; mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work lab /etc; "
				n.Node(int(command.GetNode()[1]-'0')).Must("unshare", "--mount", "sh", "-ec", ownEtc+command.GetCommand())
			}
		}
	}
	n.check().WantPass()
	const want = "-P FORWARD ACCEPT\n-A FORWARD -j POLICIES\n-A FORWARD -s %[1]s -m comment --comment probemesh -j ACCEPT\n" +
		"-A FORWARD -d %[1]s -m comment --comment probemesh -j ACCEPT\n-A FORWARD -j REJECT --reject-with icmp-port-unreachable\n"
	if got := n.Node(3).Must("iptables-nft", "-S", "FORWARD"); got != fmt.Sprintf(want, lab.PodNetwork) {
		t.Errorf("the new rules must come once, between the policies and the reject:\n%s", got)
	}
}

func TestForeignSources(t *testing.T) {
	n := newNetwork(t, fromHosts)
	n.profile, n.state = "flannel-host-gw", "candidate"
	foreign := n.Node(1).Port("eth0").FromHost().Count(lab.From(lab.PodNetwork))
	if n.check().WantPass(); foreign.Packets() > 0 {
		t.Errorf("%d packets had a foreign source, without the flag", foreign.Packets())
	}
	if report := n.check("--probe-foreign").WantPass(); podPaths(report, pb.Verdict_VERDICT_PASSED) != 6 {
		t.Errorf("want 6 paths from foreign sources:\n%s", report)
	}
	n.filterSources(2)
	n.check("--probe-foreign").WantErrors(lab.Finding{Code: "source-filtered", Node: "n2"})
	n.profile = "flannel"
	n.check("--probe-foreign").WantWarnings(lab.Finding{Code: "source-filtered", Node: "n2", Text: "tunnel"}).WantPass()
}
