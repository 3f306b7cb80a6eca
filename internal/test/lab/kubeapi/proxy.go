package kubeapi

import (
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// APIName is what cluster DNS must know.
const APIName = "kubernetes.default.svc.cluster.local"

// podPort is that of a run's Services, and of its probe pods.
const podPort = 9047

// Rule is one port of a Service, as a node's proxy knows it.
type Rule struct {
	Protocol, ClusterIP    string
	Port, Target, NodePort int32
	Backends               []string
}

// TakeOverServices leaves the nodes' rules and DNS to the test.
func (a *API) TakeOverServices() { a.manual = true }

// runServices makes every Service work on the nodes so far, for the tests that are about something
// else. The DNS server is on the operator's workstation.
func (a *API) runServices() {
	if a.manual || a.proxied == len(a.nodes) {
		return
	}
	if a.proxied == 0 {
		a.lab.Operator.ServeDNS(lab.Mgmt(254), lab.Zone{APIName: {APIClusterIP}}, false)
		a.AddDNS(Backend{Address: lab.Mgmt(254)})
	}
	a.proxied = len(a.nodes)
	for _, n := range a.nodes {
		n.Prepare()
		n.LoadIptables(a.Rules(n))
	}
}

// Prepare does for Services what a kubelet and a plug-in do.
func (n *Node) Prepare() {
	if n.Pod == nil {
		return
	}
	n.Pod.SetEtc("resolv.conf", "search default.svc.cluster.local svc.cluster.local cluster.local", "nameserver "+DNSClusterIP, "options ndots:5")
	if cable, err := n.Host.Netlink.LinkByName(lab.PodCable); err == nil && cable.Attrs().MasterIndex != 0 {
		n.Host.Must("bridge", "link", "set", "dev", lab.PodCable, "hairpin", "on")
		n.Host.Sysctl("net.bridge.bridge-nf-call-iptables", "1")
	}
}

// Rules returns what a node's proxy knows once a run has made its Services, in IPv4.
func (a *API) Rules(n *Node) []Rule {
	withPods := each.Where(a.nodes, func(n *Node) bool { return len(n.PodAddresses) > 0 })
	pods := each.Map(withPods, func(n *Node) string { return n.PodAddresses[0] })
	return append([]Rule{
		{"tcp", ClusterIP, podPort, podPort, NodePort, pods},
		{"udp", ClusterIP, podPort, podPort, NodePort, pods},
		{"tcp", LocalClusterIP, podPort, podPort, 0, each.AtMost(1, n.PodAddresses)},
	}, a.rules...)
}

// noteRules keeps a Service that no run has made, in place of an earlier one at its address.
func (a *API) noteRules(clusterIP string, ports []ServicePort, backends []Backend) {
	a.rules = each.Where(a.rules, func(r Rule) bool { return r.ClusterIP != clusterIP })
	ready := each.Map(each.Where(backends, func(b Backend) bool { return !b.NotReady }), func(b Backend) string { return b.Address })
	for _, p := range ports {
		rule := Rule{Protocol: "tcp", ClusterIP: clusterIP, Port: p.Port, Target: p.Target, Backends: ready}
		if p.UDP {
			rule.Protocol = "udp"
		}
		a.rules = append(a.rules, rule)
	}
}

// nodePorts is a node's rules for the NodePort. They wait for its Service, since a run takes no port that is forwarded already.
type nodePorts struct {
	mu          sync.Mutex
	wanted      bool
	add, remove func()
}

// switchNodePorts needs the lock.
func (a *API) switchNodePorts(service *corev1.Service, wanted bool) {
	for _, n := range each.Where(a.nodes, func(*Node) bool { return service.Spec.Ports[0].NodePort != 0 }) {
		p := n.nodePorts
		p.mu.Lock()
		if p.wanted = wanted; p.add != nil && wanted {
			p.add()
		} else if p.add != nil {
			p.remove()
		}
		p.mu.Unlock()
	}
}

// set adds them at once on a host that is no Node.
func (p *nodePorts) set(add, remove func()) {
	if p == nil {
		add()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.add, p.remove = add, remove; p.wanted {
		add()
	}
}

// LoadIptables gives the node rules in the manner of kube-proxy, in place of any earlier ones.
func (n *Node) LoadIptables(rules []Rule) {
	var chains, nat, ports, filter strings.Builder
	for i, r := range rules {
		to, service := fmt.Sprintf("-p %s -d %s --dport %d", r.Protocol, r.ClusterIP, r.Port), fmt.Sprint("KUBE-SVC-", i)
		if len(r.Backends) == 0 {
			fmt.Fprintf(&filter, "-A KUBE-SERVICES %s -m comment --comment \"lab/s%d has no endpoints\" -j REJECT\n", to, i)
			continue
		}
		fmt.Fprintf(&chains, ":%s -\n:KUBE-EXT-%d -\n", service, i)
		fmt.Fprintf(&nat, "-A KUBE-SERVICES %s -j %s\n-A %[2]s ! -s %[3]s %[1]s -j KUBE-MARK-MASQ\n", to, service, lab.PodNetwork)
		if r.NodePort != 0 {
			fmt.Fprintf(&ports, "-A KUBE-NODEPORTS -p %s --dport %d -j KUBE-EXT-%d\n", r.Protocol, r.NodePort, i)
			fmt.Fprintf(&nat, "-A KUBE-EXT-%d -j KUBE-MARK-MASQ\n-A KUBE-EXT-%[1]d -j %s\n", i, service)
		}
		for j, backend := range r.Backends {
			endpoint, chance := fmt.Sprintf("KUBE-SEP-%d-%d", i, j), ""
			if left := len(r.Backends) - j; left > 1 {
				chance = fmt.Sprintf("-m statistic --mode random --probability %f", 1/float64(left))
			}
			fmt.Fprintf(&chains, ":%s -\n", endpoint)
			fmt.Fprintf(&nat, "-A %s %s -j %s\n-A %[3]s -s %s -j KUBE-MARK-MASQ\n-A %[3]s -p %[5]s -j DNAT --to-destination %[4]s:%[6]d\n",
				service, chance, endpoint, backend, r.Protocol, r.Target)
		}
	}
	n.load(fmt.Sprintf(`*nat
:KUBE-SERVICES -
:KUBE-NODEPORTS -
:KUBE-MARK-MASQ -
:KUBE-POSTROUTING -
%s-A PREROUTING -j KUBE-SERVICES
-A OUTPUT -j KUBE-SERVICES
-A POSTROUTING -j KUBE-POSTROUTING
-A POSTROUTING -s %s -d %s -j MASQUERADE
-A KUBE-MARK-MASQ -j MARK --or-mark 0x4000
-A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN
-A KUBE-POSTROUTING -j MARK --xor-mark 0x4000
-A KUBE-POSTROUTING -j MASQUERADE --random-fully
%s-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS
COMMIT
`, &chains, lab.PodNetwork, lab.Mgmt(254), &nat))
	n.nodePorts.set(func() { n.load("*nat\n" + ports.String() + "COMMIT\n") }, func() { n.load("*nat\n:KUBE-NODEPORTS -\nCOMMIT\n") })
	if filter.Len() > 0 {
		n.load(fmt.Sprintf("*filter\n:KUBE-SERVICES -\n-A FORWARD -m conntrack --ctstate NEW -j KUBE-SERVICES\n%sCOMMIT\n", &filter))
	}
}

func (n *Node) load(rules string) {
	n.Host.Must("sh", "-c", `printf %s "$0" | iptables-nft-restore --noflush`, rules)
}

// LoadNftables is LoadIptables for kube-proxy's mode of that name. It adds a table that the node must not have yet.
func (n *Node) LoadNftables(rules []Rule) {
	var text, ports strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&text, "add "+format+"\n", args...) }
	for i, r := range rules {
		key := fmt.Sprintf("%s . %s . %d", r.ClusterIP, r.Protocol, r.Port)
		if len(r.Backends) == 0 {
			add("element ip kube-proxy no-endpoint-services { %s : goto reject-chain }", key)
			continue
		}
		var choices []string
		for j, backend := range r.Backends {
			choices = append(choices, fmt.Sprintf("%d : %s . %d", j, backend, r.Target))
			add("element ip kube-proxy hairpin-connections { %s . %[1]s }", backend)
		}
		add("chain ip kube-proxy service-%d", i)
		add("rule ip kube-proxy service-%d meta l4proto %s dnat ip addr . port to numgen random mod %d map { %s }", i, r.Protocol, len(choices), strings.Join(choices, ", "))
		add("element ip kube-proxy service-ips { %s : goto service-%d }", key, i)
		if r.NodePort != 0 {
			add("chain ip kube-proxy external-%d", i)
			add("rule ip kube-proxy external-%d mark set mark or 0x4000 goto service-%[1]d", i)
			fmt.Fprintf(&ports, "add element ip kube-proxy service-nodeports { %s . %d : goto external-%d }\n", r.Protocol, r.NodePort, i)
		}
	}
	n.Host.Nft(fmt.Sprintf(`table ip kube-proxy {
	set hairpin-connections { type ipv4_addr . ipv4_addr; }
	map service-ips { type ipv4_addr . inet_proto . inet_service : verdict; }
	map no-endpoint-services { type ipv4_addr . inet_proto . inet_service : verdict; }
	map service-nodeports { type inet_proto . inet_service : verdict; }
	chain reject-chain { reject; }
	chain nat-prerouting {
		type nat hook prerouting priority -100
		ip daddr . meta l4proto . th dport vmap @service-ips
		ip daddr %s meta l4proto . th dport vmap @service-nodeports
	}
	chain filter-forward {
		type filter hook forward priority 0
		ct state new ip daddr . meta l4proto . th dport vmap @no-endpoint-services
		ct state new ip daddr %s drop
	}
	chain nat-postrouting {
		type nat hook postrouting priority 100
		mark and 0x4000 != 0 mark set mark xor 0x4000 masquerade fully-random
		ct status dnat ip saddr . ip daddr @hairpin-connections masquerade fully-random
		ip saddr %s ip daddr %s masquerade
	}
}
%s`, n.Addresses[0], ServiceNetwork, lab.PodNetwork, lab.Mgmt(254), &text))
	n.nodePorts.set(func() { n.Host.Nft(ports.String()) }, func() { n.Host.Nft("flush map ip kube-proxy service-nodeports") })
}
