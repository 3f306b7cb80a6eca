package host

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Pod is an address behind one of the host's devices.
type Pod struct {
	Addr   netip.Addr
	Device int // its veth, or the bridge that it is on
}

// Pods returns the addresses that lie behind the host's virtual cables, in order. The kernel tells
// those at the far end of a veth to CAP_NET_ADMIN; without it, routes and neighbours show most.
// It sends nothing, and enters no namespace.
func Pods() ([]Pod, error) {
	devices, err := dump("links", netlink.LinkList)
	if err != nil {
		return nil, err
	}
	found, cables, bridges := map[netip.Addr]int{}, map[int]bool{}, map[int]bool{}
	for _, device := range devices {
		attrs := device.Attrs()
		if kind := device.Type(); kind != "veth" && kind != "netkit" || attrs.NetNsID < 0 {
			continue
		}
		beyond, told := addressesIn(attrs.NetNsID, attrs.ParentIndex)
		for _, addr := range beyond {
			found[addr] = attrs.Index
		}
		if !told {
			cables[attrs.Index], bridges[attrs.MasterIndex] = true, true
		}
	}
	if len(cables) > 0 {
		if err := addInferredPods(found, cables, bridges); err != nil {
			return nil, err
		}
	}
	var pods []Pod
	for _, addr := range slices.SortedFunc(maps.Keys(found), netip.Addr.Compare) {
		pods = append(pods, Pod{addr, found[addr]})
	}
	return pods, nil
}

func addInferredPods(found map[netip.Addr]int, cables, bridges map[int]bool) error {
	routes, err := dump("routes", func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_ALL) })
	if err != nil {
		return err
	}
	for _, route := range routes {
		if cables[route.LinkIndex] && route.Gw == nil && route.Dst != nil && prefixOf(route.Dst).IsSingleIP() {
			found[addrOf(route.Dst.IP)] = route.LinkIndex
		}
	}
	neighbors, err := dump("neighbours", func() ([]netlink.Neigh, error) { return netlink.NeighList(0, netlink.FAMILY_ALL) })
	for _, entry := range neighbors {
		const answered = unix.NUD_REACHABLE | unix.NUD_STALE | unix.NUD_DELAY | unix.NUD_PROBE
		if addr := addrOf(entry.IP); bridges[entry.LinkIndex] && entry.State&answered != 0 && found[addr] == 0 {
			found[addr] = entry.LinkIndex
		}
	}
	return err
}

// addressesIn lists the usable addresses of a device in another network namespace. The library has no such call.
func addressesIn(namespace, device int) (addrs []netip.Addr, told bool) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, false
	}
	defer socket.Close()
	// Without strict checking the kernel would ignore the namespace, and answer for this one.
	if unix.SetsockoptInt(socket.GetFd(), unix.SOL_NETLINK, unix.NETLINK_GET_STRICT_CHK, 1) != nil {
		return nil, false
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		request, header := nl.NewNetlinkRequest(unix.RTM_GETADDR, unix.NLM_F_DUMP), nl.NewIfAddrmsg(family)
		request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: socket}}
		request.AddData(header)
		request.AddData(nl.NewRtAttr(unix.IFA_TARGET_NETNSID, nl.Uint32Attr(uint32(namespace))))
		messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWADDR)
		if err != nil {
			return addrs, len(addrs) > 0
		}
		for _, message := range messages {
			if addr, ok := usableAddress(message, family, device); ok {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs, true
}

func usableAddress(message []byte, family, device int) (addr netip.Addr, ok bool) {
	header := nl.DeserializeIfAddrmsg(message)
	attributes, err := nl.ParseRouteAttr(message[header.Len():])
	if err != nil || int(header.Family) != family || int(header.Index) != device || header.Flags&unix.IFA_F_TENTATIVE != 0 {
		return addr, false
	}
	for _, attribute := range attributes {
		// Where there are both, the first is the peer's.
		if attribute.Attr.Type == unix.IFA_ADDRESS || attribute.Attr.Type == unix.IFA_LOCAL {
			addr = addrOf(attribute.Value)
		}
	}
	return addr, addr.IsGlobalUnicast()
}
