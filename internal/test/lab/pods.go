package lab

import (
	"fmt"
	"net"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The ranges of the ready-made pod networks.
const (
	PodNetwork  = "198.19.128.0/18"
	Pod6Network = "2001:db8:100::/48"
)

// The devices of the ready-made pod networks. PodCable is the node's end of its pod's veth.
const (
	PodBridge = "cni0"
	PodTunnel = "flannel.1"
	PodCable  = "veth1a2b3c4d"
	// PodTunnelPort is the UDP port of PodTunnel.
	PodTunnelPort = 8472
)

func podAddress(k, last int) string { return fmt.Sprintf("198.19.%d.%d", 128+k, last) }

// PodRange returns node k's part of PodNetwork.
func PodRange(k int) string { return podAddress(k, 0) + "/24" }

// Pod returns the address of node k's pod.
func Pod(k int) string { return podAddress(k, 2) }

// PodRange6 returns node k's part of Pod6Network.
func PodRange6(k int) string { return fmt.Sprintf("2001:db8:100:%d::/64", k) }

// Pod6 returns the IPv6 address of node k's pod.
func Pod6(k int) string { return fmt.Sprintf("2001:db8:100:%d::2", k) }

// PodTunnelMAC returns the MAC of node k's PodTunnel.
func PodTunnelMAC(k int) string { return fmt.Sprintf("02:00:00:00:01:%02x", k) }

// Pods is the pod of each node, by the node's number.
type Pods map[int]*Host

// AddPod cables a new host's eth0 to a device of this one, which from then on forwards IPv4.
func (h *Host) AddPod(name, cable string, mtu int) *Host {
	l := h.lab
	l.t.Helper()
	pod := l.NewHost(name)
	h.Sysctl("net.ipv4.ip_forward", "1")
	veth := &netlink.Veth{LinkAttrs: named(cable), PeerName: "eth0", PeerNamespace: netlink.NsFd(pod.namespaces.network), PeerTxQLen: -1}
	veth.MTU, veth.HardwareAddr = mtu, l.nextMAC()
	h.AddLink(veth)
	pod.Link("eth0").Up()
	h.Link(cable).awaitCarrier()
	pod.Link("eth0").awaitCarrier()
	return pod
}

// BridgedPods gives plain nodes one pod each on a bridge, with VXLAN between them, as flannel does.
func (l *Lab) BridgedPods(ks ...int) Pods {
	l.t.Helper()
	const mtu = 1450
	pods := Pods{}
	for _, k := range ks {
		node := l.Node(k)
		pods[k] = node.AddPod(fmt.Sprintf("pod%d", k), PodCable, mtu)
		bridge := node.AddBridge(PodBridge, podAddress(k, 1)+"/24")
		node.Link(PodCable).Join(bridge)
		bridge.awaitCarrier()
		pods[k].Link("eth0").AddAddress(Pod(k) + "/24")
		pods[k].SetRoute(Route{To: "0.0.0.0/0", Via: podAddress(k, 1)})
	}
	l.PodTunnels(ks...)
	return pods
}

// PodTunnels joins plain nodes by VXLAN, and routes each one's PodRange through it. Those that have
// the device already keep it.
func (l *Lab) PodTunnels(ks ...int) {
	l.t.Helper()
	for _, k := range ks {
		if _, err := l.Node(k).Netlink.LinkByName(PodTunnel); err != nil {
			l.AddPodTunnel(k, 1)
		}
		for _, peer := range ks {
			if peer != k {
				l.LinkPodTunnel(k, peer)
			}
		}
	}
}

// AddPodTunnel creates node k's PodTunnel, which knows no peer yet.
func (l *Lab) AddPodTunnel(k, vni int) {
	l.t.Helper()
	node := l.Node(k)
	tunnel := &netlink.Vxlan{
		LinkAttrs: named(PodTunnel), VxlanId: vni, Port: PodTunnelPort, SrcAddr: net.ParseIP(Data(k)),
		VtepDevIndex: node.Link("eth0").State().Attrs().Index,
	}
	tunnel.HardwareAddr, _ = net.ParseMAC(PodTunnelMAC(k))
	node.AddLink(tunnel, podAddress(k, 0)+"/32")
}

// LinkPodTunnel gives node k the route, the neighbour entry and the tunnel endpoint for a peer's pods.
func (l *Lab) LinkPodTunnel(k, peer int) {
	l.t.Helper()
	node := l.Node(k)
	node.Link(PodTunnel).SetNeighbor(podAddress(peer, 0), PodTunnelMAC(peer))
	node.Link(PodTunnel).SetTunnelEndpoint(PodTunnelMAC(peer), Data(peer))
	route := node.kernelRoute(Route{To: PodRange(peer), Via: podAddress(peer, 0), Device: PodTunnel})
	route.Flags = int(netlink.FLAG_ONLINK)
	node.check(node.Netlink.RouteReplace(route), "routing %s", PodRange(peer))
}

// SetTunnelEndpoint has a VXLAN device send the frames for a MAC to an address.
func (k *Link) SetTunnelEndpoint(mac, address string) {
	k.host.lab.t.Helper()
	parsed, err := net.ParseMAC(mac)
	k.check(err, "reading a MAC")
	k.check(k.host.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: k.State().Attrs().Index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, State: netlink.NUD_PERMANENT,
		IP: k.host.optionalIP(address), HardwareAddr: parsed,
	}), "setting the endpoint of "+mac)
}

// RoutedPods gives plain nodes one pod each with a route of its own, and routes between the nodes
// without a tunnel, as Calico does.
func (l *Lab) RoutedPods(ks ...int) Pods {
	l.t.Helper()
	pods := Pods{}
	for _, k := range ks {
		pods[k] = l.Node(k).AddPod(fmt.Sprintf("pod%d", k), PodCable, 1500)
		l.Node(k).RoutePod(pods[k], PodCable, Pod(k))
		l.routeBlock(k, ks, PodRange, Data)
	}
	return pods
}

// DualStackPods adds IPv6 to RoutedPods, and to their nodes.
func (l *Lab) DualStackPods(pods Pods, ks ...int) {
	l.t.Helper()
	l.DualStack(ks...)
	for _, k := range ks {
		l.Node(k).Sysctl("net.ipv6.conf.all.forwarding", "1")
		l.Node(k).RoutePod(pods[k], PodCable, Pod6(k))
		l.routeBlock(k, ks, PodRange6, Data6)
	}
}

func (l *Lab) routeBlock(k int, peers []int, block, address func(int) string) {
	l.t.Helper()
	l.Node(k).SetRoute(Route{To: block(k), Type: unix.RTN_BLACKHOLE})
	for _, peer := range peers {
		if peer != k {
			l.Node(k).SetRoute(Route{To: block(peer), Via: address(peer)})
		}
	}
}

// RoutePod gives a pod an address, and it and its node their routes to each other.
func (h *Host) RoutePod(pod *Host, cable, address string) {
	h.lab.t.Helper()
	alone, everywhere, gateway := address+"/32", "0.0.0.0/0", "169.254.1.1"
	if net.ParseIP(address).To4() == nil {
		alone, everywhere, gateway = address+"/128", "::/0", "fe80::1"
	}
	h.SetRoute(Route{To: alone, Device: cable})
	pod.Link("eth0").AddAddress(alone)
	pod.Link("eth0").SetNeighbor(gateway, h.Link(cable).MAC())
	route := pod.kernelRoute(Route{To: everywhere, Via: gateway, Device: "eth0"})
	route.Flags = int(netlink.FLAG_ONLINK)
	pod.check(pod.Netlink.RouteReplace(route), "routing by %s", gateway)
}
