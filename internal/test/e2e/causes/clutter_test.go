package causes

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// addClutter adds what real hosts have, and a check must not take for a fault.
func (w *network) addClutter() {
	if w.has("multi-homed", 4) {
		storage := w.NewSwitch("storage")
		for _, n := range w.nodes {
			n.Plug("eth1", storage, fmt.Sprintf("203.0.113.%d/24", n.number))
		}
	}
	// Strict filtering would make a second NIC in one subnet a real fault.
	if n := pick(w.dice, w.nodes...); w.fabric == switched && w.rpFilter != 1 && w.has(n.Name+" has two NICs in its subnet", 5) {
		w.plug(n.Host, "eth2", n.rack, 16*n.number+2)
		n.aliased, n.role = true, bystander // Its other NIC would mask a fault of eth0.
	}
	if n := pick(w.dice, w.nodes...); w.fabric == switched && w.has(n.Name+" has a floating address", 4) {
		n.link().AddAddress(v4.address(n.rack.number, 200) + "/32")
		n.aliased = true
	}
	w.addCloudClutter()
	for _, everywhere := range []struct {
		trait string
		odds  int
		add   func(*node)
	}{
		{"default-deny", 3, func(n *node) { n.denying = true; denyByDefault(n.Host, w.ports) }},
		{"idle lists and legacy tables", 4, addIdleRules},
		{"pods", 3, addPods},
		{"a VPN's rules", 4, addIdleVPN},
		{"docker0", 3, func(n *node) { n.AddBridge("docker0", "172.17.0.1/16") }},
		{"kube-ipvs0", 4, func(n *node) { n.AddBridge("kube-ipvs0", "10.96.0.1/32", "10.96.0.10/32").Down() }},
		{"fd69::2 on all", 5, func(n *node) { n.link().AddAddress("fd69::2/125", "169.254.0.2/29") }},
		{"10.0.2.15 on all", 5, func(n *node) { n.Plug("nat0", w.NewSwitch("nat-"+n.Name), "10.0.2.15/24") }},
	} {
		if w.has(everywhere.trait, everywhere.odds) {
			for _, n := range w.nodes {
				everywhere.add(n)
			}
		}
	}
	w.addIdleDroppers()
	for _, n := range w.nodes {
		n.joined = w.has(n.Name+" joined", 4)
		if w.has(n.Name+" serves", 3) {
			for _, p := range w.ports {
				n.serve(p)
			}
		}
	}
}

func addPods(n *node) {
	bridge := n.AddBridge("cni0", fmt.Sprintf("10.244.%d.1/24", n.number))
	n.AddVeth("veth7c1e04b2", "pod0").Join(bridge)
	n.Sysctl("net.ipv4.ip_forward", "1")
}

// serve starts a real service on the port, unless there is one.
func (n *node) serve(p port) {
	switch {
	case p.protocol == icmp || n.Listening(string(p.protocol), p.number):
	case p.protocol == tcp:
		n.ServeTCP(p.number)
	default:
		n.ServeUDP(p.number)
	}
}

// forgetNeighbors empties the caches that the test's own clients filled.
func (w *network) forgetNeighbors() {
	for _, n := range w.nodes {
		entries, _ := n.Netlink.NeighList(0, netlink.FAMILY_ALL) // A cache left warm is as fair a case.
		for _, entry := range entries {
			if entry.State&(netlink.NUD_PERMANENT|netlink.NUD_NOARP) == 0 {
				_ = n.Netlink.NeighDel(&entry)
			}
		}
	}
}
