package kube

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

var clusterZone = lab.Zone{kubeapi.APIName: {kubeapi.APIClusterIP}}

// served is a cluster of three nodes, with a DNS pod on the first two that does not listen yet.
type served struct {
	*lab.Lab
	api     *kubeapi.API
	nodes   map[int]*kubeapi.Node
	dnsPods map[int]*lab.Host
}

func dnsAddress(k int) string { return strings.TrimSuffix(lab.Pod(k), "2") + "53" }

func dnsBackend(k int) kubeapi.Backend {
	return kubeapi.Backend{Address: dnsAddress(k), Node: fmt.Sprint("n", k), Pod: fmt.Sprint("coredns-", k)}
}

func newServed(t *testing.T, network func(*lab.Lab, ...int) lab.Pods) served {
	t.Helper()
	l := lab.NewPlain(t, 3)
	c := served{Lab: l, api: kubeapi.Start(l), dnsPods: map[int]*lab.Host{}}
	c.api.TakeOverServices()
	c.nodes = c.api.AddPlainNodes(network(l, 1, 2, 3))
	for k := 1; k <= 2; k++ {
		node := l.Node(k)
		pod := node.AddPod(fmt.Sprint("dns", k), "vethdns", 1450)
		if _, err := node.Netlink.LinkByName(lab.PodBridge); err == nil {
			node.Link("vethdns").Join(node.Link(lab.PodBridge))
			pod.Link("eth0").AddAddress(dnsAddress(k) + "/24")
			pod.SetRoute(lab.Route{To: "0.0.0.0/0", Via: strings.TrimSuffix(lab.Pod(k), "2") + "1"})
		} else {
			node.RoutePod(pod, "vethdns", dnsAddress(k))
		}
		c.dnsPods[k] = pod
	}
	c.api.AddDNS(dnsBackend(1), dnsBackend(2))
	for _, n := range c.nodes {
		n.Prepare()
	}
	return c
}

func bridged(t *testing.T) served { return newServed(t, (*lab.Lab).BridgedPods) }
func routed(t *testing.T) served  { return newServed(t, (*lab.Lab).RoutedPods) }

func (c served) serveDNS(ks ...int) []*lab.NameServer {
	return each.Map(ks, func(k int) *lab.NameServer { return c.dnsPods[k].ServeDNS(dnsAddress(k), clusterZone, false) })
}

func (c served) proxy(ks ...int) {
	for _, k := range ks {
		c.nodes[k].LoadIptables(c.api.Rules(c.nodes[k]))
	}
}

func (c served) sound() served {
	c.serveDNS(1, 2)
	c.proxy(1, 2, 3)
	return c
}

// olderRules is what a proxy has that stopped before the run.
func (c served) olderRules(k int) []kubeapi.Rule {
	return each.Where(c.api.Rules(c.nodes[k]), func(r kubeapi.Rule) bool {
		return r.ClusterIP == kubeapi.APIClusterIP || r.ClusterIP == kubeapi.DNSClusterIP
	})
}

func (c served) check(args ...string) lab.Report { return c.api.Ctl().Report("check", args...) }

// mend runs the commands of a report's findings.
func (c served) mend(report lab.Report) {
	for _, f := range report.GetFindings() {
		for _, command := range f.GetCommands() {
			for _, n := range c.nodes {
				if n.Host.Name == command.GetNode() {
					n.Host.Must("sh", "-c", command.GetCommand())
				}
			}
		}
	}
}

// wantFailed checks which calls have failed, each written like "n1 NodePort, TCP".
func wantFailed(t *testing.T, report lab.Report, want ...string) {
	t.Helper()
	var got []string
	for _, result := range report.GetEndpointResults() {
		for _, node := range result.GetNodes() {
			if result.GetVerdict() == pb.Verdict_VERDICT_FAILED {
				got = append(got, node+" "+result.GetUrl())
			}
		}
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(slices.Compact(got), want) {
		t.Errorf("failed: got %q, want %q\n%s", got, want, report)
	}
}

func TestSoundServicesPassWithinTheirBudget(t *testing.T) {
	c := bridged(t)
	servers := c.serveDNS(1, 2)
	c.proxy(1, 2)
	c.nodes[3].LoadNftables(c.api.Rules(c.nodes[3]))
	// A NodePort's packets do not cross the input chain.
	c.Node(2).Firewall(lab.Input).Drop(lab.TCP(kubeapi.NodePort))
	// A bridge that skips the firewall does no harm where every connection to a Service is masqueraded.
	c.Node(1).Sysctl("net.bridge.bridge-nf-call-iptables", "0")
	c.Node(1).Must("iptables-nft", "-t", "nat", "-I", "KUBE-SERVICES", "-d", kubeapi.ServiceNetwork, "-j", "KUBE-MARK-MASQ")
	const cache = "198.19.65.10"
	c.Node(2).Link("lo").AddAddress(cache + "/32")
	c.Node(2).ServeDNS(cache, clusterZone, false)
	c.nodes[2].Pod.SetEtc("resolv.conf", "search default.svc.cluster.local", "nameserver "+cache)

	report := c.check("--thorough").WantPass()
	const calls, mostFlows = 3 * 2 * 3, 3 // from each node, by two protocols, to the Service and its two pods
	if asked := servers[0].Questions() + servers[1].Questions(); asked < calls || asked > calls*mostFlows {
		t.Errorf("cluster DNS got %d questions", asked)
	}
	saved := c.WriteFile("report.json", report.Run.Stdout)
	for format, texts := range map[string][]string{
		"text":     {"Services, from each node's probe pod", "NodePort", "hairpin", "pods' name server", "knows the API's name"},
		"csv":      {"service,n1,"},
		"markdown": {"DNS pods, UDP"},
		"junit":    {`classname="probemesh.services" name="API Service, TCP"`},
		"html":     {"ClusterIP, UDP"},
	} {
		c.Operator.Run(c.CtlPath(), "explain", saved, "-o", format).WantStatus(0).WantOutput(texts...)
	}
}

func TestAProxyThatIsBehindIsWaitedFor(t *testing.T) {
	c := routed(t)
	c.serveDNS(1, 2)
	c.proxy(1, 3)
	c.nodes[2].LoadIptables(c.olderRules(2))
	lost := c.nodes[2].Pod.Firewall(lab.Output).Count(lab.To(kubeapi.ClusterIP))
	run := c.api.Ctl().Start("check", "-o", "json")
	c.Await("more than a round of calls that are not translated", func() bool { return lost.Packets() > 64 })
	c.proxy(2)
	run.Wait().Report().WantPass()
}

func TestNodesWithStaleRulesOrNone(t *testing.T) {
	c := bridged(t)
	c.serveDNS(1, 2)
	c.proxy(1)
	c.nodes[2].LoadNftables(c.olderRules(2))
	c.nodes[3].LoadIptables(nil)
	c.check().WantErrors(
		lab.Finding{Code: "service-rules", Node: "n2", Text: "They do have the API's Service and the DNS Service"},
		lab.Finding{Code: "service-rules", Node: "n3", Text: "n3 has no Service rules"})
}

func TestRulesThatKeepAnEndpointWhichIsGone(t *testing.T) {
	c := routed(t)
	c.serveDNS(1)
	c.proxy(3)
	c.api.AddDNS(dnsBackend(1))
	c.proxy(1, 2)
	report := c.check().WantErrors(lab.Finding{Code: "service-rules", Node: "n3", Text: "They send the DNS Service to " + dnsAddress(2)})
	wantFailed(t, report, "n3 DNS Service, TCP", "n3 DNS Service, UDP")
}

// translateInPod is like a BPF program on a pod's sockets: the node's rules play no part.
func (c served) translateInPod(k int, rules []kubeapi.Rule) {
	inPod := kubeapi.Node{Host: c.nodes[k].Pod}
	inPod.LoadIptables(rules)
	for _, r := range each.Where(rules, func(r kubeapi.Rule) bool { return r.NodePort != 0 }) {
		inPod.Host.Must("iptables-nft", "-t", "nat", "-A", "KUBE-SERVICES", "-p", r.Protocol, "--dport", fmt.Sprint(r.NodePort), "-j", "KUBE-NODEPORTS")
	}
}

func TestServicesThatNoRuleShows(t *testing.T) {
	c := routed(t)
	c.serveDNS(1, 2)
	c.translateInPod(1, c.api.Rules(c.nodes[1]))
	c.translateInPod(2, c.api.Rules(c.nodes[2]))
	c.translateInPod(3, c.olderRules(3))
	// What a kube-proxy left behind long ago is not in force.
	c.nodes[1].LoadIptables([]kubeapi.Rule{{Protocol: "udp", ClusterIP: kubeapi.DNSClusterIP, Port: 53, Target: 53, Backends: []string{dnsAddress(3)}}})
	c.nodes[2].LoadIptables(nil)
	c.nodes[3].LoadIptables(nil)
	c.check().WantErrors(lab.Finding{Code: "service-rules", Node: "n3", Text: "If a BPF program or Open vSwitch handles them, that cannot be read"})
}

func TestBridgesThatBreakServices(t *testing.T) {
	c := bridged(t).sound()
	c.Node(1).Sysctl("net.bridge.bridge-nf-call-iptables", "0")
	c.Node(2).Must("bridge", "link", "set", "dev", lab.PodCable, "hairpin", "off")
	// The bridge's own option does as well as the sysctl.
	c.Node(3).Sysctl("net.bridge.bridge-nf-call-iptables", "0")
	c.Node(3).Must("ip", "link", "set", lab.PodBridge, "type", "bridge", "nf_call_iptables", "1")
	report := c.check().WantErrors(
		lab.Finding{Code: "service-rules", Node: "n1", Interface: lab.PodBridge, Text: "bridge-nf-call-iptables is 0"},
		lab.Finding{Code: "service-rules", Node: "n2", Interface: lab.PodBridge, Text: "hairpin mode off"})
	wantFailed(t, report, "n1 DNS Service, TCP", "n1 DNS Service, UDP", "n2 hairpin, TCP")
	c.mend(report)
	c.check().WantPass()
}

func TestBlockedNodePorts(t *testing.T) {
	c := bridged(t).sound()
	c.Node(1).Must("iptables-nft", "-t", "raw", "-A", "PREROUTING", "-p", "tcp", "--dport", "30000:32767", "-j", "DROP")
	c.Node(2).Must("iptables-nft", "-A", "FORWARD", "-p", "udp", "-m", "conntrack", "--ctorigdstport", fmt.Sprint(kubeapi.NodePort), "--ctstate", "DNAT", "-j", "REJECT")
	c.Node(3).Port("eth0").ToHost().Drop(lab.TCP(kubeapi.NodePort))
	report := c.check().WantErrors(
		lab.Finding{Code: "firewall-block", Node: "n1", Text: "table ip raw, chain PREROUTING"},
		lab.Finding{Code: "firewall-block", Node: "n2", Text: "table ip filter, chain FORWARD"},
		lab.Finding{Code: "network-block", Node: "n3", Text: "NodePort"})
	// The first rule stops what n1's own pod sends, too.
	wantFailed(t, report, "n1 NodePort, TCP", "n1 NodePort, UDP", "n2 NodePort, TCP", "n3 NodePort, TCP")
}

func TestADNSServiceWithoutEndpoints(t *testing.T) {
	c := routed(t)
	idle := dnsBackend(1)
	idle.NotReady = true
	c.api.AddDNS(idle)
	c.proxy(1, 2, 3)
	c.check().WantErrors(lab.Finding{Code: "service-absent", Text: "Not ready: coredns-1"})
}

func TestOneBadDNSPodAmongSeveral(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*lab.Host)
		want  lab.Finding
	}{
		"dead":     {func(*lab.Host) {}, lab.Finding{Code: "service-absent", Text: "the DNS pod coredns-2 on n2 refuses TCP and UDP"}},
		"hung":     {func(h *lab.Host) { h.Listen("", 53); h.ServeUDP(53) }, lab.Finding{Code: "service-stalled", Text: "coredns-2 on n2 does not answer by TCP and UDP"}},
		"ignorant": {func(h *lab.Host) { h.ServeDNS(dnsAddress(2), nil, false) }, lab.Finding{Code: "dns-failure", Text: "coredns-2 on n2 answers, and does not know"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := routed(t)
			c.serveDNS(1)
			c.proxy(1, 2, 3)
			test.spoil(c.dnsPods[2])
			test.want.Node = "n2"
			report := c.check().WantErrors(test.want)
			if paths := report.Paths(); paths.Failed != 12 || paths.Unchecked != 0 { // from each node by two protocols, to the Service and the pod
				t.Errorf("want the same paths to fail in every run:\n%s", report)
			}
		})
	}
}

func TestWhatOneNodesPodsCannotUse(t *testing.T) {
	c := routed(t).sound()
	c.Node(3).Firewall(lab.Forward).Drop(lab.UDP(53))
	c.nodes[2].Pod.SetEtc("resolv.conf", "nameserver 198.19.64.99")
	c.Node(1).Must("iptables-nft", "-t", "nat", "-D", "POSTROUTING", "2") // It masquerades what leaves the pod network.
	c.check().WantErrors(
		lab.Finding{Code: "network-block", Node: "n1", Text: "pods on n1 do not reach the API server"},
		lab.Finding{Code: "firewall-block", Node: "n3", Port: "53/udp"},
		lab.Finding{Code: "dns-failure", Node: "n2", Text: "given the name server 198.19.64.99"})
}

func TestAPolicyAgainstDNSIsNoFaultAndNoPass(t *testing.T) {
	c := routed(t).sound()
	c.api.Serve("/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies", map[string]any{"items": []map[string]any{{
		"metadata": map[string]string{"namespace": "kube-system", "name": "deny"}, "spec": map[string]any{"policyTypes": []string{"Ingress"}},
	}}})
	for _, path := range []string{"default", "kube-system", "kube-system/pods/coredns-1"} {
		c.api.Serve("/api/v1/namespaces/"+path, struct{}{})
	}
	c.check().WantPass() // No plug-in enforces it yet.

	for k := range c.dnsPods {
		c.Node(k).Firewall(lab.Forward).Reject(lab.To(dnsAddress(k)))
	}
	report := c.check()
	report.Run.WantStatus(3).WantOutput("the NetworkPolicy kube-system/deny does not allow it")
	if len(report.GetFindings()) > 0 {
		t.Errorf("want no finding:\n%s", report)
	}
}

func TestAFaultOfThePodNetworkHidesServices(t *testing.T) {
	c := bridged(t).sound()
	c.Node(2).Link(lab.PodTunnel).Down()
	report := c.check()
	wantFailed(t, report)
	report.Run.WantOutput("hidden by the link-down finding")
	if len(report.GetFindings()) != 1 {
		t.Errorf("want one finding:\n%s", report)
	}
}
