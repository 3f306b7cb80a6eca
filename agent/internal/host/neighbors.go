package host

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Neighbor is an entry of a neighbour table that has a MAC.
type Neighbor struct {
	Link   string
	Addr   netip.Addr
	MAC    string
	Static bool
}

// Neighbors returns the entries of both families on a host with these links.
func Neighbors(links []*pb.Link) (neighbors []Neighbor, err error) {
	entries, err := dump("neighbours", func() ([]netlink.Neigh, error) { return netlink.NeighList(0, netlink.FAMILY_ALL) })
	names := Names(links)
	for _, entry := range entries {
		if mac := macText(entry.HardwareAddr); mac != "" && entry.State&(unix.NUD_INCOMPLETE|unix.NUD_FAILED) == 0 {
			neighbors = append(neighbors, Neighbor{names[entry.LinkIndex], addrOf(entry.IP), mac, entry.State&(unix.NUD_PERMANENT|unix.NUD_NOARP) != 0})
		}
	}
	return neighbors, err
}
