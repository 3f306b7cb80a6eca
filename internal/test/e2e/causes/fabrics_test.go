package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// fabric is what lies between the nodes. In all but the first, each is cabled to one router.
type fabric string

const (
	switched      fabric = "switches"
	oneMAC        fabric = "a cloud that answers all ARP"
	loneAddresses fabric = "a cloud of lone addresses"
	routingHosts  fabric = "addresses on lo"
)

func (w *network) chooseFabric() fabric {
	chosen := pick(w.dice, switched, switched, switched, switched, switched, switched, oneMAC, loneAddresses, routingHosts)
	w.traits = append(w.traits, string(chosen))
	return chosen
}

// suits leaves to switched networks the faults that need neighbours, or a subnet with a gateway in it.
func (f fabric) suits(k kind) bool {
	anywhere := []string{"firewall: input", "firewall: output", "block: a", "flows:", "random:", "route: discards", "policy: discards", "policy: a VPN"}
	return f == switched || slices.ContainsFunc(anywhere, func(prefix string) bool { return strings.HasPrefix(k.name, prefix) })
}

func (w *network) addProvider(size int) {
	w.families = []family{v4}
	provider, gateway := w.Router(), v4.gateway(1)
	provider.Link("lo").AddAddress(gateway + "/32")
	for number := 1; number <= size; number++ {
		r := &rack{Switch: w.NewSwitch(fmt.Sprint("cable", number)), number: 1, router: provider}
		n := &node{Host: w.Managed(number), number: number, rack: r, device: "eth0"}
		w.racks, w.nodes, r.nodes = append(w.racks, r), append(w.nodes, n), []*node{n}
		far, near := provider.Plug(r.Name, r.Switch), n.Plug("eth0", r.Switch)
		for _, nic := range []*lab.Link{far, near} {
			nic.SetMTU(w.mtu)
			nic.NoOffload()
		}
		n.Sysctl("net.ipv4.conf.all.rp_filter", fmt.Sprint(w.rpFilter))
		own := n.address(v4)
		back := lab.Route{To: own + "/32", Device: r.Name}
		switch w.fabric {
		case oneMAC:
			far.SetMAC("12:34:56:78:9a:bc")
			provider.Sysctl("net.ipv4.conf."+r.Name+".proxy_arp", "1")
			provider.Sysctl("net.ipv4.neigh."+r.Name+".proxy_delay", "0")
			near.AddAddress(own + "/24")
		case routingHosts:
			gateway, back.Via = fmt.Sprintf("169.254.7.%d", 2*number), fmt.Sprintf("169.254.7.%d", 2*number+1)
			far.AddAddress(gateway + "/31")
			near.AddAddress(back.Via + "/31")
			n.Link("lo").AddAddress(own + "/32")
		default:
			near.AddAddress(own + "/32")
		}
		provider.SetRoute(back)
		n.ip("route add default via %s dev eth0 onlink src %s", gateway, own)
	}
}

// addCloudClutter adds what a cloud does to a flat network.
func (w *network) addCloudClutter() {
	if w.routed() {
		return
	}
	if w.has("ports drop ARP from 0.0.0.0", 5) {
		for _, n := range w.nodes {
			w.Fabric.Nft(fmt.Sprintf("table netdev guard {\nchain %s {\ntype filter hook ingress device %[1]s priority -5\narp saddr ip 0.0.0.0 drop\n}\n}", n.cable().Name))
		}
		w.guarded = true
	}
	if n := pick(w.dice, w.nodes...); !n.aliased && w.has(n.Name+" has a card for pods", 5) {
		n.Plug("eth3", n.rack.Switch).SetMTU(w.mtu)
		n.Sysctl("net.ipv4.conf.eth3.arp_ignore", "1")
		n.ip("address add %s/24 dev eth3 noprefixroute", v4.address(1, 16*n.number+3))
		n.ip("route add default via %s dev eth3 onlink table 2", v4.gateway(1))
		n.ip("rule add pref 1536 from %s lookup 2", v4.address(1, 16*n.number+4))
		n.aliased, n.role = true, bystander
	}
}

func (n *node) ip(format string, args ...any) {
	n.Must("ip", strings.Fields(fmt.Sprintf(format, args...))...)
}
