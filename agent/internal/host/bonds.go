package host

import (
	"encoding/binary"
	"net"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var bondModes = map[netlink.BondMode]pb.BondMode{
	netlink.BOND_MODE_BALANCE_RR:    pb.BondMode_BOND_MODE_BALANCE_RR,
	netlink.BOND_MODE_ACTIVE_BACKUP: pb.BondMode_BOND_MODE_ACTIVE_BACKUP,
	netlink.BOND_MODE_BALANCE_XOR:   pb.BondMode_BOND_MODE_BALANCE_XOR,
	netlink.BOND_MODE_BROADCAST:     pb.BondMode_BOND_MODE_BROADCAST,
	netlink.BOND_MODE_802_3AD:       pb.BondMode_BOND_MODE_LACP,
	netlink.BOND_MODE_BALANCE_TLB:   pb.BondMode_BOND_MODE_BALANCE_TLB,
	netlink.BOND_MODE_BALANCE_ALB:   pb.BondMode_BOND_MODE_BALANCE_ALB,
}

// describeBond reads as zero the settings that the library gives as -1 when they are absent.
func describeBond(bond *netlink.Bond) *pb.Bond {
	return &pb.Bond{
		Mode:          bondModes[bond.Mode],
		HashPolicy:    bond.XmitHashPolicy.String(),
		MiimonMs:      uint32(max(bond.Miimon, 0)),
		ArpIntervalMs: uint32(max(bond.ArpInterval, 0)),
		ActiveSlave:   uint32(max(bond.ActiveSlave, 0)),
	}
}

func describeSlave(slave *netlink.BondSlave) *pb.Slave {
	described := &pb.Slave{
		Standby:      slave.State == netlink.BondStateBackup,
		MonitorUp:    slave.MiiStatus == netlink.BondLinkUp,
		LinkFailures: slave.LinkFailureCount,
		PermanentMac: macText(slave.PermHardwareAddr),
	}
	if slave.AggregatorId != 0 {
		described.Lacp = &pb.Lacp{
			Aggregator:   uint32(slave.AggregatorId),
			ActorState:   uint32(slave.AdActorOperPortState),
			PartnerState: uint32(slave.AdPartnerOperPortState),
		}
	}
	return described
}

// addLACPDetails adds what the netlink library does not give. The kernel shows partner IDs only
// to holders of CAP_NET_ADMIN; without it they stay empty.
func addLACPDetails(links []*pb.Link) {
	for _, bond := range links {
		if bond.GetBond().GetMode() != pb.BondMode_BOND_MODE_LACP {
			continue
		}
		addActiveAggregator(bond)
		status := parseBondStatus(readText("/proc/net/bonding/" + bond.GetName()))
		for _, link := range links {
			lacp, details := link.GetSlave().GetLacp(), status[link.GetName()]
			if lacp != nil && details != nil {
				lacp.PartnerSystem, lacp.PartnerKey = details.GetPartnerSystem(), details.GetPartnerKey()
				lacp.ActorChurned, lacp.PartnerChurned = details.GetActorChurned(), details.GetPartnerChurned()
			}
		}
	}
}

// addActiveAggregator reads IFLA_BOND_AD_INFO, which the library leaves unparsed.
func addActiveAggregator(bond *pb.Link) {
	request := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK)
	header := nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(bond.GetIndex())
	request.AddData(header)
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil || len(messages) != 1 {
		return // The bond has just gone.
	}
	info := attribute(messages[0][header.Len():], unix.IFLA_LINKINFO, nl.IFLA_INFO_DATA, nl.IFLA_BOND_AD_INFO)
	number := func(kind uint16) uint32 {
		if value := attribute(info, kind); len(value) == 2 {
			return uint32(binary.NativeEndian.Uint16(value))
		}
		return 0
	}
	bond.Bond.Aggregator = number(nl.IFLA_BOND_AD_INFO_AGGREGATOR)
	bond.Bond.PartnerKey = number(nl.IFLA_BOND_AD_INFO_PARTNER_KEY)
	bond.Bond.PartnerSystem = macText(attribute(info, nl.IFLA_BOND_AD_INFO_PARTNER_MAC))
}

// parseBondStatus reads each slave's partner and churn from the text of /proc/net/bonding/BOND,
// the only place where every kernel shows them.
func parseBondStatus(text string) map[string]*pb.Lacp {
	slaves := map[string]*pb.Lacp{}
	slave, aboutPartner := new(pb.Lacp), false
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		value = strings.TrimSpace(value)
		switch {
		case key == "Slave Interface":
			slave, aboutPartner = new(pb.Lacp), false
			slaves[value] = slave
		case key == "Actor Churn State":
			slave.ActorChurned = value == "churned"
		case key == "Partner Churn State":
			slave.PartnerChurned = value == "churned"
		case key == "details partner lacp pdu":
			aboutPartner = true
		case key == "system mac address" && aboutPartner:
			mac, _ := net.ParseMAC(value)
			slave.PartnerSystem = macText(mac)
		case key == "oper key" && aboutPartner:
			n, _ := strconv.ParseUint(value, 10, 16)
			slave.PartnerKey = uint32(n)
		}
	}
	return slaves
}
