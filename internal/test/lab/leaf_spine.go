package lab

import (
	"fmt"
	"net"
	"strings"

	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// LeafSpineSpec describes a routed fabric in which every leaf is cabled to every spine.
type LeafSpineSpec struct {
	Leaves, Spines, NodesPerLeaf int
	IPv6                         bool
	// Unnumbered leaves the links between routers without addresses. Each router has one on lo.
	Unnumbered bool
}

// LeafSpine is such a fabric. Its routers hash on the 5-tuple, and keep the kernel's limits on ICMP.
// A router's link is named after the router that it leads to, and a leaf's link to its nodes is "rack".
type LeafSpine struct {
	LeafSpineSpec
	Leaves, Spines []*Host

	addresses map[*Host][]string
}

// AddLeafSpine adds a fabric, with the nodes from 1 on under its leaves in turn.
func (l *Lab) AddLeafSpine(spec LeafSpineSpec) *LeafSpine {
	l.t.Helper()
	f := &LeafSpine{LeafSpineSpec: spec, addresses: map[*Host][]string{}}
	for s := range spec.Spines {
		f.Spines = append(f.Spines, f.addRouter(l, fmt.Sprint("spine", s+1), 101+s))
	}
	for i := range spec.Leaves {
		number := i + 1
		leaf, rack := f.addRouter(l, fmt.Sprint("leaf", number), number), l.NewSwitch(fmt.Sprint("rack", number))
		f.Leaves = append(f.Leaves, leaf)
		f.give(leaf.Plug("rack", rack), f.address(number, 254), 8)
		everywhere := Route{To: f.choose("0.0.0.0/0", "::/0"), Via: f.address(number, 254)}
		for k := i*spec.NodesPerLeaf + 1; k <= number*spec.NodesPerLeaf; k++ {
			l.Managed(k).Plug("eth0", rack, f.prefix(f.Address(k), 8))
			l.Node(k).SetRoute(everywhere)
		}
		upward := leaf.kernelRoute(Route{To: everywhere.To})
		for s := range f.Spines {
			upward.MultiPath = append(upward.MultiPath, f.cable(l, number, s+1))
		}
		leaf.check(leaf.Netlink.RouteAdd(upward), "routing by the spines")
	}
	return f
}

func (f *LeafSpine) addRouter(l *Lab, name string, number int) *Host {
	router := l.NewRouter(name)
	router.Sysctl("net.ipv4.icmp_errors_use_inbound_ifaddr", "1")
	// Policy 1 would reuse the hash of the sending socket, which survives a veth.
	router.Sysctl(f.choose("net.ipv4", "net.ipv6")+".fib_multipath_hash_policy", "3")
	router.Sysctl(f.choose("net.ipv4", "net.ipv6")+".fib_multipath_hash_fields", "0x37")
	if f.Unnumbered {
		f.give(router.Link("lo"), f.address(200, number), 0)
	}
	return router
}

// cable joins a leaf and a spine, and returns the leaf's way up.
func (f *LeafSpine) cable(l *Lab, leafNumber, spineNumber int) *netlink.NexthopInfo {
	leaf, spine := f.Leaves[leafNumber-1], f.Spines[spineNumber-1]
	wire := l.NewSwitch(leaf.Name + spine.Name)
	up, down := leaf.Plug(spine.Name, wire), spine.Plug(leaf.Name, wire)
	atSpine, atLeaf := f.address(100+spineNumber, 10*leafNumber), f.address(100+spineNumber, 10*leafNumber+1)
	switch {
	case !f.Unnumbered:
		f.give(down, atSpine, 1)
		f.give(up, atLeaf, 1)
	case f.IPv6:
		atSpine, atLeaf = "fe80::1", "fe80::2"
		down.AddAddress(atSpine + "/64")
		up.AddAddress(atLeaf + "/64")
	default:
		atSpine, atLeaf = f.addresses[spine][0], f.addresses[leaf][0]
	}
	downward := spine.kernelRoute(Route{To: f.prefix(f.address(leafNumber, 0), 8), Via: atLeaf, Device: down.Name})
	upward := &netlink.NexthopInfo{LinkIndex: up.State().Attrs().Index, Gw: net.ParseIP(atSpine)}
	if f.Unnumbered && !f.IPv6 {
		downward.Flags, upward.Flags = int(netlink.FLAG_ONLINK), int(netlink.FLAG_ONLINK)
	}
	spine.check(spine.Netlink.RouteAdd(downward), "routing to %s", leaf.Name)
	// A link that is to lose everything must not be given up for want of a MAC.
	up.SetNeighbor(atSpine, down.MAC())
	down.SetNeighbor(atLeaf, up.MAC())
	return upward
}

func (f *LeafSpine) give(link *Link, address string, hostBits int) {
	link.AddAddress(f.prefix(address, hostBits))
	f.addresses[link.host] = append(f.addresses[link.host], address)
}

func (f *LeafSpine) choose(ipv4, ipv6 string) string {
	if f.IPv6 {
		return ipv6
	}
	return ipv4
}

func (f *LeafSpine) address(subnet, host int) string {
	return net.ParseIP(fmt.Sprintf(f.choose("198.19.%d.%d", "2001:db8:19:%d::%d"), subnet, host)).String()
}

func (f *LeafSpine) prefix(address string, hostBits int) string {
	if strings.Contains(address, ":") {
		return fmt.Sprintf("%s/%d", address, map[int]int{0: 128, 1: 127, 8: 64}[hostBits])
	}
	return fmt.Sprintf("%s/%d", address, 32-hostBits)
}

// Address returns that of node k.
func (f *LeafSpine) Address(k int) string { return f.address((k-1)/f.NodesPerLeaf+1, k) }

// Network returns the prefix that holds all the nodes.
func (f *LeafSpine) Network() string { return f.choose("198.19.0.0/16", "2001:db8:19::/48") }

// AddressesOf returns those from which a router may answer.
func (f *LeafSpine) AddressesOf(router *Host) []string { return f.addresses[router] }

// Wire returns what one router sends to another. Neither can see what is dropped there.
func (f *LeafSpine) Wire(from, to *Host) *Chain { return from.Port(to.Name).FromHost() }

// Silence keeps a router from sending "time exceeded".
func (f *LeafSpine) Silence(router *Host) {
	router.lab.t.Helper()
	router.Firewall(Output).Drop(f.TimeExceeded())
}

// TimeExceeded matches that ICMP error in the fabric's family.
func (f *LeafSpine) TimeExceeded() Match {
	if f.IPv6 {
		return all(ICMP6, portAt(0, 3<<8))
	}
	return all(ICMP, portAt(0, 11<<8))
}

// Randomly matches a share of the packets.
func Randomly(percent int) Match {
	return fixed([]expr.Any{
		&expr.Numgen{Register: 1, Modulus: 100, Type: unix.NFT_NG_RANDOM},
		&expr.Byteorder{SourceRegister: 1, DestRegister: 1, Op: expr.ByteorderHton, Len: 4, Size: 4},
		&expr.Cmp{Op: expr.CmpOpLt, Register: 1, Data: []byte{0, 0, 0, byte(percent)}},
	})
}
