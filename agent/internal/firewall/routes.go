package firewall

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routes is the host's routing tables by number, or nil if they were not read. Without them, the
// reverse-path check that firewalld makes of every IPv6 packet would be a suspect in every loss.
type routes map[int][]route

type route struct {
	prefix  netip.Prefix
	metric  int
	kind    int   // One of RTN_*.
	devices []int // Those of the next hops. Zero for one that is not known.
	partial bool  // It is for some packets only, by their TOS.
}

// readRoutes returns nil if it fails, which leaves the conditions that need routes undecided.
func readRoutes(handle *netlink.Handle) routes {
	const maxRoutes = 100_000 // A host that holds the Internet's table is not worth the memory.
	tables, count := routes{unix.RT_TABLE_MAIN: nil}, 0
	keep := func(r netlink.Route) bool {
		if r.Dst == nil {
			return true
		}
		addr, _ := netip.AddrFromSlice(r.Dst.IP)
		if r.Family == unix.AF_INET {
			addr = addr.Unmap()
		}
		length, _ := r.Dst.Mask.Size()
		var devices []int
		for _, hop := range r.MultiPath {
			devices = append(devices, hop.LinkIndex)
		}
		if devices == nil {
			devices = []int{r.LinkIndex}
		}
		tables[r.Table] = append(tables[r.Table], route{netip.PrefixFrom(addr, length), r.Priority, r.Type, devices, r.Tos != 0})
		count++
		return count <= maxRoutes
	}
	for _, family := range []int{unix.AF_INET, unix.AF_INET6} {
		everyTable := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
		if err := handle.RouteListFilteredIter(family, everyTable, netlink.RT_FILTER_TABLE, keep); err != nil || count > maxRoutes {
			return nil
		}
	}
	return tables
}

// best returns a table's most specific routes to an address.
func best(table []route, addr netip.Addr) (found []route) {
	for _, r := range table {
		if !r.prefix.Contains(addr) {
			continue
		}
		order := 1
		if found != nil {
			order = cmp.Or(r.prefix.Bits()-found[0].prefix.Bits(), cmp.Compare(found[0].metric, r.metric))
		}
		if order > 0 {
			found = []route{r}
		} else if order == 0 {
			found = append(found, r)
		}
	}
	return found
}

// reaches tells whether the route to a remote address leaves by a device, or with zero, by any.
// Policy routing is not emulated: every table that has such a route must agree with the main one.
func (rs routes) reaches(addr netip.Addr, device int) truth {
	var answers []truth
	for number, table := range rs {
		found := best(table, addr)
		if found == nil && number == unix.RT_TABLE_MAIN {
			answers = append(answers, no)
		}
		for _, r := range found {
			for _, hop := range r.devices {
				answers = append(answers, r.leavesBy(hop, device))
			}
		}
	}
	if len(answers) == 0 || slices.Min(answers) != slices.Max(answers) {
		return maybe
	}
	return answers[0]
}

func (r route) leavesBy(hop, device int) truth {
	switch {
	case r.partial, r.kind == unix.RTN_THROW, r.kind == unix.RTN_UNICAST && hop == 0:
		return maybe
	case r.kind == unix.RTN_UNICAST && (device == 0 || hop == device):
		return yes
	default:
		return no
	}
}

// holds reports whether one of the host's addresses is on a device.
func (rs routes) holds(addr netip.Addr, device int) bool {
	for _, table := range rs {
		if slices.ContainsFunc(best(table, addr), func(r route) bool { return r.kind == unix.RTN_LOCAL && slices.Contains(r.devices, device) }) {
			return true
		}
	}
	return false
}
