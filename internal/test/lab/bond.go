package lab

import (
	"fmt"

	"github.com/vishvananda/netlink"
)

// The bonding modes.
const (
	RoundRobin   = netlink.BOND_MODE_BALANCE_RR
	ActiveBackup = netlink.BOND_MODE_ACTIVE_BACKUP
	XOR          = netlink.BOND_MODE_BALANCE_XOR
	Broadcast    = netlink.BOND_MODE_BROADCAST
	Dynamic      = netlink.BOND_MODE_802_3AD
	TLB          = netlink.BOND_MODE_BALANCE_TLB
	ALB          = netlink.BOND_MODE_BALANCE_ALB
)

// The transmit hash policies.
const (
	Layer2     = netlink.BOND_XMIT_HASH_POLICY_LAYER2
	Layer23    = netlink.BOND_XMIT_HASH_POLICY_LAYER2_3
	Layer34    = netlink.BOND_XMIT_HASH_POLICY_LAYER3_4
	Encap23    = netlink.BOND_XMIT_HASH_POLICY_ENCAP2_3
	Encap34    = netlink.BOND_XMIT_HASH_POLICY_ENCAP3_4
	VLANSrcMAC = netlink.BOND_XMIT_HASH_POLICY_VLAN_SRCMAC
)

// Aggregation is how one end spreads traffic over cables.
type Aggregation struct {
	Mode netlink.BondMode
	Hash netlink.BondXmitHashPolicy
	// Tune changes other options. Links are monitored and LACP is fast, unless it says otherwise.
	Tune func(*netlink.Bond)
}

// BondSpec describes both ends of a bond.
type BondSpec struct {
	Host   Aggregation
	Switch *Aggregation // nil for switch ports that know nothing of each other
	Slaves []string     // eth0 and eth1 if empty
}

// LACP returns the usual bond: 802.3ad at both ends, hashed by ports.
func LACP(slaves ...string) BondSpec {
	both := Aggregation{Mode: Dynamic, Hash: Layer34}
	return BondSpec{Host: both, Switch: &both, Slaves: slaves}
}

// Bond is a host's bond. Host.Port gives the switch port of each slave.
type Bond struct {
	*Link
	Slaves []*Link
	LAG    *Link // the switch's end, if it has one
}

// PlugBond gives the host a bond of new NICs that are cabled to a switch, and waits until it
// carries traffic. It needs the Bonding driver.
func (h *Host) PlugBond(name string, to *Switch, spec BondSpec, addresses ...string) *Bond {
	l := h.lab
	l.t.Helper()
	bond, uplink := &Bond{Link: h.AddLink(spec.Host.device(name), addresses...)}, to.Link
	if spec.Switch != nil {
		lag := spec.Switch.device(fmt.Sprintf("lag%d", l.nextSerial()))
		lag.MTU = switchMTU
		bond.LAG = l.Fabric.AddLink(lag)
		uplink = bond.LAG
	}
	if len(spec.Slaves) == 0 {
		spec.Slaves = []string{"eth0", "eth1"}
	}
	for _, slave := range spec.Slaves {
		nic, port := h.Cable(slave)
		port.Join(uplink)
		port.Up()
		nic.Join(bond.Link)
		bond.Slaves = append(bond.Slaves, nic)
	}
	if bond.LAG != nil {
		bond.LAG.Join(to.Link) // Only now has it the MAC that a bridge requires.
	}

	negotiates := spec.Switch != nil && spec.Switch.Mode == Dynamic && spec.Host.Mode == Dynamic
	for _, slave := range bond.Slaves {
		slave.awaitSlave(negotiates)
		port := h.Port(slave.Name)
		if port.awaitCarrier(); bond.LAG != nil {
			port.awaitSlave(negotiates)
		}
	}
	if bond.awaitCarrier(); bond.LAG != nil {
		bond.LAG.awaitCarrier()
	}
	return bond
}

func (a Aggregation) device(name string) *netlink.Bond {
	bond := netlink.NewLinkBond(named(name))
	bond.Mode, bond.XmitHashPolicy, bond.Miimon = a.Mode, a.Hash, 100
	if a.Mode == Dynamic {
		bond.LacpRate = netlink.BOND_LACP_RATE_FAST
	}
	if a.Tune != nil {
		a.Tune(bond)
	}
	return bond
}

// lacpInUse is the port state bits for in sync, collecting and distributing (IEEE 802.1AX 6.4.2.3).
const lacpInUse = 0x38

func (k *Link) awaitSlave(negotiates bool) {
	k.host.lab.t.Helper()
	k.host.lab.Await("the bond to use "+k.host.Name+" "+k.Name, func() bool {
		state, ok := k.State().Attrs().Slave.(*netlink.BondSlave)
		if !ok || state.MiiStatus != netlink.BondLinkUp {
			return false
		}
		return !negotiates || state.State == netlink.BondStateActive &&
			uint16(state.AdActorOperPortState)&state.AdPartnerOperPortState&lacpInUse == lacpInUse
	})
}

// Prefer makes a slave the primary and active one of an active-backup, TLB or ALB bond.
func (b *Bond) Prefer(slave string) {
	b.host.lab.t.Helper()
	change := netlink.NewLinkBond(named(b.Name)) // With an index too, the kernel would take this for a renaming.
	change.Primary = b.host.Link(slave).State().Attrs().Index
	change.ActiveSlave = change.Primary
	b.check(b.host.Netlink.LinkModify(change), "preferring "+slave)
}
