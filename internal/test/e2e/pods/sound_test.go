package pods

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func (n *network) dualStack() {
	n.routed()
	n.DualStackPods(n.pods, 1, 2, 3)
	n.ranges = append(n.ranges, lab.Pod6Network)
	n.prepare = func(_ *kubeapi.API, nodes map[int]*kubeapi.Node) {
		for k, node := range nodes {
			node.Addresses, node.PodRanges = append(node.Addresses, lab.Data6(k)), append(node.PodRanges, lab.PodRange6(k))
			node.PodAddresses = append(node.PodAddresses, lab.Pod6(k))
		}
	}
}

// masquerade hides what leaves the pod range behind a random port of its node.
func (n *network) masquerade() {
	for k := range n.pods {
		n.nft(k, fmt.Sprintf("chain out { type nat hook postrouting priority 100; ip saddr %[1]s ip daddr != %[1]s masquerade fully-random; }", lab.PodNetwork))
	}
}

// native addresses the pods from the nodes' subnet, behind a second card with a table of its own.
func (n *network) native() {
	n.pods, n.profile, n.ranges = lab.Pods{}, "flannel-host-gw", []string{lab.DataNetwork}
	gateway := n.withGateway()
	gateway.Sysctl("net.ipv4.conf.all.send_redirects", "0")
	gateway.Sysctl("net.ipv4.conf.eth0.send_redirects", "0")
	for k := 1; k <= 3; k++ {
		node, address := n.Node(k), lab.Data(100+k)
		n.pods[k] = node.AddPod(fmt.Sprint("pod", k), "eni1a2b3c4d", 1500)
		node.RoutePod(n.pods[k], "eni1a2b3c4d", address)
		node.Plug("eth1", n.Data)
		node.Sysctl("net.ipv4.conf.all.arp_ignore", "1")
		n.ip(k, "route add "+lab.Data(254)+" dev eth1 table 2", "route add default via "+lab.Data(254)+" dev eth1 table 2",
			"rule add to "+address+" lookup main pref 512", "rule add from "+address+" lookup 2 pref 1536")
		node.Link("eth1").SetNeighbor(lab.Data(254), gateway.Link("eth0").MAC())
		for _, other := range append(n.Nodes(), gateway) { // A cloud answers ARP itself.
			if other != node {
				other.Link("eth0").SetNeighbor(address, node.Link("eth1").MAC())
			}
		}
	}
	n.prepare = func(_ *kubeapi.API, nodes map[int]*kubeapi.Node) {
		for k, node := range nodes {
			node.PodRanges, node.PodAddresses = nil, []string{lab.Data(100 + k)}
		}
	}
}

var soundNetworks = []struct {
	name           string
	usual, further []depth
	build          func(*network)
	// passed is how many paths of the pod network pass from the hosts' side, and note what is said of the rest.
	passed int
	note   string
}{
	{"an overlay behind strict firewalls, in a cloud that checks sources", both, nil, func(n *network) {
		n.bridged()
		n.masquerade()
		for k := range n.pods {
			n.filterSources(k)
			n.Node(k).Sysctl("net.ipv4.conf.all.rp_filter", "1")
			n.nft(k, fmt.Sprintf(forward+"policy drop; ct state invalid drop; ip saddr %[1]s accept; ip daddr %[1]s accept; }\n"+
				`chain input { type filter hook input priority 0; policy drop; ct state established,related accept; `+
				`iifname { "lo", "mgmt0" } accept; udp dport 8472 accept; tcp dport 10250 accept; }`, lab.PodNetwork))
		}
	}, 6, "Only --kube"},
	{"routed in both families", hosts, kube, (*network).dualStack, 12, ""},
	{"pods on the nodes' own subnet", hosts, kube, (*network).native, 6, ""},
	{"a cloud's router between the pods", nil, both, func(n *network) { n.byRouter() }, 6, ""},
	{"agents that cannot look into the pods' namespaces", nil, hosts, func(n *network) {
		n.routed()
		n.profile = "flannel-host-gw"
		for _, node := range n.Nodes() {
			node.Withhold(lab.NetAdmin)
		}
	}, 6, ""},
	{"programs on the pods' devices", nil, both, func(n *network) {
		lab.NeedBPF(n.t)
		n.routed()
		for k := range n.pods {
			n.Node(k).Link(lab.PodCable).DropByProgram(lab.TCIngress, lab.NoFrames)
		}
	}, 6, "eBPF"},
	{"nodes without pods that do not forward", hosts, nil, func(n *network) {
		n.pods, n.profile = n.BridgedPods(1), "flannel"
		n.PodTunnels(1, 2)
		n.Node(2).Firewall(lab.Input).Drop(lab.On(lab.PodTunnel), lab.SYN)
	}, 2, "No pod was found on n2 and n3"},
	{"a policy in chains", hosts, nil, func(n *network) {
		n.routed()
		n.nft(2, "chain cali-tw-pod { drop; }\n"+forward+`oifname "`+lab.PodCable+`" jump cali-tw-pod; }`)
	}, 4, "network policy on n2"},
	{"a policy in a program", hosts, nil, func(n *network) {
		lab.NeedBPF(n.t)
		n.routed()
		n.Node(2).Link(lab.PodCable).DropByProgram(lab.TCEgress, lab.IPv4Frames)
	}, 4, "on n2 in eBPF"},
	{"a forward chain that admits only pods", hosts, nil, func(n *network) {
		n.routed()
		n.nft(2, forward+"policy drop; ct state established accept; ip saddr "+lab.PodNetwork+" accept; }")
	}, 4, "only what comes from pods"},
	{"a pod with a firewall of its own", nil, hosts, func(n *network) {
		n.bridged()
		n.pods[2].Firewall(lab.Input).Drop(lab.SYN)
	}, 4, "does not answer"},
	{"a network that drops SYNs with data", hosts, nil, func(n *network) {
		n.routed()
		n.Node(2).Port("eth0").ToHost().Drop(lab.To(lab.PodNetwork), lab.SYN, lab.LongerThan(100))
	}, 4, "like packet"},
}

func TestSoundNetworksAreQuiet(t *testing.T) {
	t.Parallel()
	for _, sound := range soundNetworks {
		atDepths(t, sound.name, sound.usual, sound.further, func(n *network) {
			sound.build(n)
			service := n.pods[1].ServeTCP(9046)
			report := n.check().WantPass()
			want := sound.passed
			if n.depth == withPods { // Each pair has TCP and UDP between pods, and each node and pod call all three of the other kind.
				want = sound.passed / 6 * (2*6 + 9 + 9)
			} else {
				n.wantNote(report, sound.note)
			}
			if got := podPaths(report, pb.Verdict_VERDICT_PASSED); got != want {
				n.t.Errorf("%d paths of the pod network passed, want %d:\n%s", got, want, report)
			}
			if clients := service.Clients(); len(clients) > 0 {
				n.t.Errorf("a service in a pod was handed connections from %q", clients)
			}
		})
	}
}

func TestLargeMTUThatIsReportedIsAWarning(t *testing.T) {
	t.Parallel()
	atDepths(t, "pods at 1500 in VXLAN", hosts, kube, func(n *network) {
		n.bridged()
		for k, pod := range n.pods {
			pod.Link("eth0").SetMTU(1500)
			n.Node(k).Link(lab.PodCable).SetMTU(1500)
		}
		n.check().WantWarnings(lab.Finding{Code: "mtu-mismatch", Text: "carries 1450"}).WantPass()
	})
}

func TestPolicyOnProbePodsIsNoFaultAndNoPass(t *testing.T) {
	n := newNetwork(t, withPods)
	n.routed()
	n.nft(2, "chain cali-tw-pod { drop; }\n"+forward+`ct state established accept; oifname "`+lab.PodCable+`" jump cali-tw-pod; }`)
	report := n.check()
	if len(report.GetFindings()) > 0 || report.GetSummary().GetResult() != pb.Result_RESULT_INCONCLUSIVE || podPaths(report, pb.Verdict_VERDICT_UNCHECKED) != 6 {
		t.Errorf("want the 6 paths from other nodes to the pod on n2 unchecked, and no finding:\n%s", report)
	}
}

func TestFormatsShowThePodNetwork(t *testing.T) {
	n := newNetwork(t, fromHosts)
	n.routed()
	n.ip(1, "route del "+lab.PodRange(2))
	broken := n.WriteFile("broken.json", n.run("-o", "json").Stdout)
	for format, want := range map[string]string{
		"text":     "pod network   node to pod\n\nfrom \\ to   n1  n2  n3\nn1          ·   ✗*  ✓\n",
		"markdown": "### Pod network",
		"csv":      fmt.Sprintf("pod,n1,eth0,%s,n2,%s,%s,9046/tcp,open,failed,route-conflict,", lab.Data(1), lab.PodCable, lab.Pod(2)),
		"junit":    "Paths: 1 failed, 5 passed",
	} {
		if got := n.Operator.Run(n.CtlPath(), "explain", broken, "-o", format).Stdout; !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", format, want, got)
		}
	}

	wantDiff := func(want string) {
		t.Helper()
		later := n.WriteFile("later.json", n.run("-o", "json").Stdout)
		if got := n.Operator.Run(n.CtlPath(), "diff", broken, later, "-o", "json").Stdout; !strings.Contains(got, want) {
			t.Errorf("the diff lacks %s:\n%s", want, got)
		}
	}
	n.ranges = []string{"198.18.0.0/24"}
	wantDiff("FATE_UNVERIFIED")
	n.ranges = []string{lab.PodNetwork}
	n.Node(1).SetRoute(lab.Route{To: lab.PodRange(2), Via: lab.Data(2)})
	wantDiff("FATE_CLEARED")
}
