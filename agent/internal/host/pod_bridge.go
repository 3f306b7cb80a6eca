package host

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// PodBridge describes a bridge, and the port on which it has last heard a MAC.
func PodBridge(bridge *pb.Link, mac string, ipv6 bool) (*pb.PodBridge, error) {
	sysctl, option := "/proc/sys/net/bridge/bridge-nf-call-iptables", uint16(unix.IFLA_BR_NF_CALL_IPTABLES)
	if ipv6 {
		sysctl, option = "/proc/sys/net/bridge/bridge-nf-call-ip6tables", unix.IFLA_BR_NF_CALL_IP6TABLES
	}
	attributes, err := linkAttributes(bridge.GetIndex())
	if err != nil {
		return nil, fmt.Errorf("reading the options of %s: %w", bridge.GetName(), err)
	}
	// Either the sysctl or the bridge's own option turns it on.
	setting, own := readText(sysctl), nested(attributes, unix.IFLA_LINKINFO, unix.IFLA_INFO_DATA, option)
	described := &pb.PodBridge{Name: bridge.GetName(), LacksModule: setting == ""}
	described.SkipsNetfilter = described.GetLacksModule() || readNumber(sysctl) == 0 && !slices.Contains(own, 1)

	entries, err := dump("bridge entries", func() ([]netlink.Neigh, error) { return netlink.NeighList(0, unix.AF_BRIDGE) })
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(entries, func(entry netlink.Neigh) bool {
		return entry.MasterIndex == int(bridge.GetIndex()) && macText(entry.HardwareAddr) == mac
	})
	if i < 0 {
		return described, nil
	}
	port, err := linkAttributes(uint32(entries[i].LinkIndex))
	if err != nil {
		return nil, fmt.Errorf("reading the options of a port of %s: %w", bridge.GetName(), err)
	}
	hairpin := nested(port, unix.IFLA_LINKINFO, unix.IFLA_INFO_SLAVE_DATA, unix.IFLA_BRPORT_MODE)
	described.NoHairpin = slices.Equal(hairpin, []byte{0})
	return described, nil
}

// linkAttributes returns a link's attributes as they come, since the library keeps few of a bridge's.
func linkAttributes(index uint32) ([]byte, error) {
	request, header := nl.NewNetlinkRequest(unix.RTM_GETLINK, unix.NLM_F_ACK), nl.NewIfInfomsg(unix.AF_UNSPEC)
	header.Index = int32(index)
	request.AddData(header)
	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWLINK)
	if err != nil || len(messages) == 0 {
		return nil, err
	}
	return messages[0][header.Len():], nil
}

// nested returns the value at the end of a path of attribute types, or nil.
func nested(data []byte, path ...uint16) []byte {
	for _, kind := range path {
		attributes, _ := nl.ParseRouteAttr(data) // What does not parse has no such attribute.
		data = nil
		for _, attribute := range attributes {
			if attribute.Attr.Type&nl.NLA_TYPE_MASK == kind {
				data = attribute.Value
			}
		}
	}
	return data
}
