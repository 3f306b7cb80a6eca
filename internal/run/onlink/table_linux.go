package onlink

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Table is the neighbour tables at one moment.
type Table struct {
	handle  *netlink.Handle
	entries map[netip.Addr]netlink.Neigh
	asks    map[int]bool // by device, whether it has neighbours to ask for
}

// Read returns a Table, which must be closed.
func Read() (*Table, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, fmt.Errorf("opening netlink: %w", err)
	}
	entries, err := handle.NeighList(0, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) { // An entry that was missed only costs time.
		handle.Close()
		return nil, fmt.Errorf("listing neighbours: %w", err)
	}
	t := &Table{handle: handle, entries: make(map[netip.Addr]netlink.Neigh, len(entries)), asks: map[int]bool{}}
	for _, entry := range entries {
		// Two cards on one segment may each have an entry. The one that was used last is the route's.
		addr, _ := netip.AddrFromSlice(entry.IP)
		if other, found := t.entries[addr.Unmap()]; !found || entry.Used < other.Used {
			t.entries[addr.Unmap()] = entry
		}
	}
	return t, nil
}

// Close releases the Table's socket.
func (t *Table) Close() { t.handle.Close() }

// Entry returns an address's entry. One that is not there has the state NUD_NONE.
func (t *Table) Entry(addr netip.Addr) netlink.Neigh { return t.entries[addr] }

// Resolved reports whether the kernel can send by an entry without asking first.
func Resolved(entry netlink.Neigh) bool {
	return entry.State != netlink.NUD_NONE && entry.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) == 0
}

// Device returns the index of the device on which the kernel would ask for an address itself, and not
// for a gateway, or else zero. source may be the zero Addr.
func (t *Table) Device(source, addr netip.Addr) int {
	routes, _ := t.handle.RouteGetWithOptions(addr.AsSlice(), &netlink.RouteGetOptions{SrcAddr: source.AsSlice()})
	if len(routes) == 0 || routes[0].Gw != nil || routes[0].Via != nil {
		return 0
	}
	device := routes[0].LinkIndex
	if _, known := t.asks[device]; !known {
		link, err := t.handle.LinkByIndex(device)
		t.asks[device] = err == nil && link.Attrs().RawFlags&unix.IFF_NOARP == 0 && link.Attrs().Flags&net.FlagLoopback == 0
	}
	if !t.asks[device] {
		return 0
	}
	return device
}

// Unresolved returns those of some addresses that the kernel would have to ask for.
func Unresolved(addrs []netip.Addr) (map[netip.Addr]bool, error) {
	table, err := Read()
	if err != nil {
		return nil, err
	}
	defer table.Close()
	unresolved := map[netip.Addr]bool{}
	for _, addr := range addrs {
		if addr.IsValid() && !Resolved(table.Entry(addr)) && table.Device(netip.Addr{}, addr) != 0 {
			unresolved[addr] = true
		}
	}
	return unresolved, nil
}
