package lab

import (
	"net"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Link is a network device of a host.
type Link struct {
	Name string
	host *Host
}

func named(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

// Link returns one of the host's devices.
func (h *Host) Link(name string) *Link { return &Link{Name: name, host: h} }

// AddLink creates a device of any kind, gives it addresses and brings it up.
func (h *Host) AddLink(device netlink.Link, addresses ...string) *Link {
	h.lab.t.Helper()
	link := h.Link(device.Attrs().Name)
	link.check(h.Netlink.LinkAdd(device), "creating it as a "+device.Type())
	link.AddAddress(addresses...)
	link.Up()
	return link
}

// AddBridge creates a bridge on the host. Link.Join gives it ports.
func (h *Host) AddBridge(name string, addresses ...string) *Link {
	h.lab.t.Helper()
	return h.AddLink(&netlink.Bridge{LinkAttrs: named(name)}, addresses...)
}

// AddVeth creates a pair of devices that are cabled to each other, as a pod's are, and returns the first.
func (h *Host) AddVeth(name, peer string) *Link {
	h.lab.t.Helper()
	link := h.AddLink(&netlink.Veth{LinkAttrs: named(name), PeerName: peer, PeerTxQLen: -1})
	h.Link(peer).Up()
	return link
}

// AddVLAN creates a VLAN device over the link. It needs the VLANs driver; switches pass every tag.
func (k *Link) AddVLAN(name string, id int, addresses ...string) *Link {
	k.host.lab.t.Helper()
	vlan := &netlink.Vlan{LinkAttrs: named(name), VlanId: id}
	vlan.ParentIndex = k.State().Attrs().Index
	return k.host.AddLink(vlan, addresses...)
}

// State returns the device as the kernel has it now.
func (k *Link) State() netlink.Link {
	k.host.lab.t.Helper()
	device, err := k.host.Netlink.LinkByName(k.Name)
	k.check(err, "finding it")
	return device
}

// MAC returns the link's present hardware address.
func (k *Link) MAC() string {
	k.host.lab.t.Helper()
	return k.State().Attrs().HardwareAddr.String()
}

// AddAddress adds addresses, each with its prefix length. They are usable at once.
func (k *Link) AddAddress(addresses ...string) {
	k.host.lab.t.Helper()
	for _, address := range addresses {
		parsed := k.parse(address)
		if parsed.IP.To4() == nil {
			parsed.Flags = unix.IFA_F_NODAD
		}
		k.check(k.host.Netlink.AddrAdd(k.State(), parsed), "adding "+address)
	}
}

// RemoveAddress is the inverse of AddAddress.
func (k *Link) RemoveAddress(address string) {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.AddrDel(k.State(), k.parse(address)), "removing "+address)
}

func (k *Link) parse(address string) *netlink.Addr {
	k.host.lab.t.Helper()
	parsed, err := netlink.ParseAddr(address)
	k.check(err, "reading an address")
	return parsed
}

// Up brings the link up.
func (k *Link) Up() {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.LinkSetUp(k.State()), "bringing it up")
}

// Down takes the link down. The other end of its cable loses carrier.
func (k *Link) Down() {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.LinkSetDown(k.State()), "taking it down")
}

// Join makes the link a port of a bridge or a slave of a bond.
func (k *Link) Join(master *Link) {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.LinkSetMaster(k.State(), master.State()), "joining "+master.Name)
}

// Leave is the inverse of Join. A switch port that leaves keeps its carrier and leads nowhere.
func (k *Link) Leave() {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.LinkSetNoMaster(k.State()), "leaving its master")
}

// SetMTU sets the link's MTU. See also NoOffload.
func (k *Link) SetMTU(mtu int) {
	k.host.lab.t.Helper()
	k.check(k.host.Netlink.LinkSetMTU(k.State(), mtu), "setting its MTU")
}

// SetMAC sets the link's hardware address.
func (k *Link) SetMAC(mac string) {
	k.host.lab.t.Helper()
	parsed, err := net.ParseMAC(mac)
	k.check(err, "reading a MAC")
	k.check(k.host.Netlink.LinkSetHardwareAddr(k.State(), parsed), "setting its MAC")
}

// NoOffload makes what the link sends have its size on the wire. A virtual cable passes a packet
// that is yet to be segmented whatever the MTU.
func (k *Link) NoOffload() {
	k.host.lab.t.Helper()
	k.host.Do(func() {
		tool, err := ethtool.NewEthtool()
		k.check(err, "opening ethtool")
		defer tool.Close()
		k.check(tool.Change(k.Name, map[string]bool{
			"tx-generic-segmentation":      false,
			"tx-tcp-segmentation":          false,
			"tx-tcp6-segmentation":         false,
			"tx-tcp-ecn-segmentation":      false,
			"tx-tcp-mangleid-segmentation": false,
		}), "turning offload off")
	})
}

// awaitCarrier waits for the kernel to act on a new carrier, until when it discards what is sent.
func (k *Link) awaitCarrier() {
	k.host.lab.t.Helper()
	k.host.lab.Await("carrier on "+k.host.Name+" "+k.Name, func() bool { return k.State().Attrs().OperState == netlink.OperUp })
}

func (k *Link) check(err error, doing string) {
	k.host.lab.t.Helper()
	k.host.check(err, "%s: %s", k.Name, doing)
}
