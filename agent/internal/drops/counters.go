package drops

import (
	"cmp"
	"slices"
	"strings"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/agent/internal/netstat"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// hostCounters is those that count packets which the host has refused, and rise little otherwise.
var hostCounters = map[pb.DropCounterKind][]string{
	pb.DropCounterKind_DROP_COUNTER_KIND_STACK: {
		"IpInHdrErrors", "IpInAddrErrors", "IpExtInNoRoutes", "Ip6InHdrErrors", "Ip6InAddrErrors", "Ip6InNoRoutes",
		"TcpInCsumErrors", "UdpInCsumErrors", "Udp6InCsumErrors", "TcpExtIPReversePathFilter",
		"TcpExtTCPMD5NotFound", "TcpExtTCPMinTTLDrop", "TcpExtListenDrops",
	},
	pb.DropCounterKind_DROP_COUNTER_KIND_IPSEC_IN:  {"XfrmInTmplMismatch", "XfrmInPolBlock", "XfrmInNoPols"},
	pb.DropCounterKind_DROP_COUNTER_KIND_IPSEC_OUT: {"XfrmOutNoStates", "XfrmOutPolBlock"},
}

type counter struct {
	kind pb.DropCounterKind
	name string
}

// Counts is a reading of the counters of drops.
type Counts map[counter]uint64

// Count reads the host's counters, and those of the devices that have filters.
func Count(filters []*pb.DeviceFilter) Counts {
	counts, all := Counts{}, netstat.Read(netstat.IPv4, netstat.IPv6, netstat.Extended, netstat.IPsec)
	for kind, names := range hostCounters {
		for _, name := range names {
			counts[counter{kind, name}] = all[name]
		}
	}
	for _, filter := range filters {
		key, read := counter{pb.DropCounterKind_DROP_COUNTER_KIND_TC, filter.GetInterface()}, tcDrops
		if filter.GetHook() == pb.DeviceHook_DEVICE_HOOK_XDP {
			key.kind, read = pb.DropCounterKind_DROP_COUNTER_KIND_XDP, xdpDrops
		}
		if _, known := counts[key]; !known {
			counts[key] = read(key.name)
		}
	}
	return counts
}

// Since returns the counters that have risen.
func (c Counts) Since(earlier Counts) (risen []*pb.DropCounter) {
	for key, count := range c {
		if count > earlier[key] {
			risen = append(risen, &pb.DropCounter{Kind: key.kind, Name: key.name, Rise: count - earlier[key]})
		}
	}
	slices.SortFunc(risen, func(a, b *pb.DropCounter) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return risen
}

func tcDrops(name string) uint64 {
	device, err := netlink.LinkByName(name)
	if err != nil {
		return 0
	}
	qdisc := filterQdisc(device)
	if qdisc == nil || qdisc.Attrs().Statistics == nil || qdisc.Attrs().Statistics.Queue == nil {
		return 0
	}
	return uint64(qdisc.Attrs().Statistics.Queue.Drops)
}

func xdpDrops(device string) uint64 {
	statistics, _ := ethtool.Stats(device) // Many drivers keep none.
	return xdpDropsIn(statistics)
}

// xdpDropsIn goes by names, of which each driver has its own. Some give a total beside each queue's count.
func xdpDropsIn(statistics map[string]uint64) uint64 {
	var total, ofQueues uint64
	for name, count := range statistics {
		switch {
		case !strings.Contains(name, "xdp_drop") || strings.HasPrefix(name, "tx"):
		case strings.ContainsAny(name, "0123456789"):
			ofQueues += count
		default:
			total += count
		}
	}
	return max(total, ofQueues)
}
