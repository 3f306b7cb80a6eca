package bonds

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// truth is what the switch and the neighbours may learn of some bonds.
type truth struct {
	ports map[string]int      // by MAC, the index of the switch port that it is behind
	macs  map[string][]string // by address, the MACs that receive for it
}

func newTruth() truth { return truth{map[string]int{}, map[string][]string{}} }

func (tr truth) add(host *lab.Host, bond *lab.Bond, address string, mode netlink.BondMode) {
	tr.macs[address] = []string{bond.MAC()}
	for _, slave := range bond.Slaves {
		port := host.Port(slave.Name).Link
		if bond.LAG != nil {
			port = bond.LAG
		}
		if mode != lab.ActiveBackup || slaveState(host, slave.Name).State == netlink.BondStateActive {
			tr.ports[slave.MAC()] = port.State().Attrs().Index
		}
		if mode == lab.ALB { // It shares its peers out among its slaves.
			tr.macs[address] = append(tr.macs[address], slave.MAC())
		}
	}
}

func (tr truth) contradictions(learnt []netlink.Neigh) (lies []string) {
	for _, entry := range learnt {
		mac := entry.HardwareAddr.String()
		if port, known := tr.ports[mac]; known && entry.Family == unix.AF_BRIDGE && entry.LinkIndex != port {
			lies = append(lies, fmt.Sprintf("%s is behind switch port %d", mac, entry.LinkIndex))
		}
		if macs, known := tr.macs[entry.IP.String()]; known && mac != "" && !slices.Contains(macs, mac) {
			lies = append(lies, fmt.Sprintf("%s is at %s", entry.IP, mac))
		}
	}
	return lies
}

// tables follows every change to the switches' forwarding entries and the nodes' neighbour entries.
type tables struct {
	t       *testing.T
	changes map[*lab.Host]chan netlink.NeighUpdate
}

func watchTables(t *testing.T, l *lab.Lab) tables {
	t.Helper()
	const mostChanges = 1 << 12
	w := tables{t, map[*lab.Host]chan netlink.NeighUpdate{}}
	for _, host := range append(l.Nodes(), l.Fabric) {
		w.changes[host] = make(chan netlink.NeighUpdate, mostChanges)
		host.Do(func() { must(t, netlink.NeighSubscribe(w.changes[host], t.Context().Done())) })
	}
	return w
}

// stop returns what has been learnt. It adds an entry of its own to each host, and reads up to that.
func (w tables) stop() (learnt []netlink.Neigh) {
	w.t.Helper()
	const loopback = 1
	last := netlink.Neigh{LinkIndex: loopback, State: netlink.NUD_PERMANENT, IP: net.ParseIP("2001:db8::e0f"), HardwareAddr: make([]byte, 6)}
	for host, changes := range w.changes {
		host.Sysctl("net.ipv6.conf.lo.disable_ipv6", "0")
		must(w.t, host.Netlink.NeighSet(&last))
		for {
			change, open := <-changes
			if !open {
				w.t.Fatalf("changes to the tables of %s were missed", host.Name)
			}
			if change.IP.Equal(last.IP) {
				break
			}
			if change.Type == unix.RTM_NEWNEIGH {
				learnt = append(learnt, change.Neigh)
			}
		}
	}
	return learnt
}
