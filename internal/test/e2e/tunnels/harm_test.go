package tunnels

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func received(link *lab.Link) uint64 { return link.State().Attrs().Statistics.RxPackets }

// A device in external mode takes every VNI, as Cilium's and Open vSwitch's do.
func TestNothingEntersALiveVXLANDevice(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	node := l.Node(2)
	device := node.AddLink(&netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "cilium_vxlan"}, Port: 8472, FlowBased: true, Learning: true})
	l.StartMesh().Report("matrix", "--port", "8472/vxlan").WantPass()
	if got := received(device); got != 0 {
		t.Errorf("the device received %d packets", got)
	}

	const ordinary = "\x08\x00\x00\x00\xff\xff\xfd\x00" + "\x02\x00\x00\x00\x00\x01\x02\x00\x00\x00\x00\x02\x88\xb5"
	l.Node(1).Send("udp", lab.Data(2), 8472, ordinary+strings.Repeat("\x00", 46))
	l.Await("an ordinary packet with the same VNI to enter", func() bool { return received(device) == 1 })
}

// Some endpoints ignore reserved bits. The test plays one that puts whatever it gets on a bridge.
func TestAnUnwrappedFrameTeachesABridgeNothing(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	node := l.Node(2)
	bridge := node.AddBridge("overlay")
	var ends []*lab.Link
	for _, name := range []string{"tunnel", "pod"} {
		ends = append(ends, node.AddVeth(name, name+"-port"))
		node.Link(name + "-port").Join(bridge)
	}
	learnt := func() int {
		t.Helper()
		entries, err := node.Netlink.NeighList(node.Link("tunnel-port").State().Attrs().Index, unix.AF_BRIDGE)
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		for _, entry := range entries {
			if entry.State&netlink.NUD_PERMANENT == 0 && entry.HardwareAddr.String() != ends[0].MAC() {
				count++
			}
		}
		return count
	}
	var endpoint *net.UDPConn
	var cable int
	node.Do(func() {
		// A kernel that has this setting would discard the packet before the bridge could learn from it.
		_ = os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-iptables", []byte("0"), 0)
		endpoint = must(net.ListenUDP("udp4", &net.UDPAddr{Port: 6081}))
		cable = must(unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0))
	})
	defer endpoint.Close()
	defer unix.Close(cable)
	l.StartMesh().Report("matrix", "--port", "6081/geneve", "--network", lab.DataNetwork).WantPass()

	packet := make([]byte, 1500)
	frame := packet[8:must(endpoint.Read(packet))]
	unwrap := func() {
		if err := unix.Sendto(cable, frame, 0, &unix.SockaddrLinklayer{Ifindex: ends[0].State().Attrs().Index}); err != nil {
			t.Fatal(err)
		}
	}
	unwrap()
	copy(frame, must(net.ParseMAC(bridge.MAC())))
	copy(frame[6:], []byte{2, 0xaa, 0xbb, 0xcc, 0xdd, 0xee})
	unwrap()
	l.Await("the host to discard the packet of a frame with ordinary addresses", func() bool { return node.Counter("IpExtInCsumErrors") == 1 })
	if got := learnt(); got != 1 {
		t.Errorf("the bridge learnt %d addresses; want only the ordinary one", got)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The policies have no association, so they swallow every packet that is not exempt.
func TestESPGoesPastIPsecPolicies(t *testing.T) {
	l := newLab(t, "ip")
	l.Plain(1, 2)
	l.DualStack(1, 2)
	ctl := l.StartMesh()
	for _, node := range l.Nodes() {
		for _, network := range []string{lab.DataNetwork, lab.Data6Network} {
			for _, direction := range []string{"in", "out"} {
				add := []string{"xfrm", "policy", "add", "src", network, "dst", network}
				node.Must("ip", append(add, "dir", direction, "priority", "2", "tmpl", "proto", "esp", "mode", "transport")...)
				node.Must("ip", append(add, "proto", "ipv6-icmp", "dir", direction, "priority", "1")...)
			}
		}
	}
	ctl.Report("matrix", onData("esp")...).WantPass()
	ctl.Report("matrix", "--port", "ipip", "--network", lab.DataNetwork).WantPaths(lab.Paths{Failed: 2})
}

func TestAVRRPElectionIsLeftAlone(t *testing.T) {
	l := newLab(t, "keepalived")
	l.Plain(1, 2)
	start := func(k, peer int) *lab.Process {
		config := l.WriteFile(fmt.Sprintf("keepalived%d.conf", k), fmt.Sprintf(`global_defs {
			vrrp_version 3
			log_unknown_vrids
		}
		vrrp_instance api {
			interface eth0
			virtual_router_id 1
			priority %d
			advert_int 2
			unicast_peer {
				%s
			}
			virtual_ipaddress {
				198.51.100.200/32
			}
		}
		`, map[int]int{1: 255, 2: 100}[k], lab.Data(peer)))
		return l.Node(k).Start("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", config)
	}
	backup := start(2, 1)
	backup.AwaitLog("Entering BACKUP STATE")
	master := start(1, 2)
	master.AwaitLog("Entering MASTER STATE")

	l.StartMesh().Report("matrix", "--port", "vrrp", "--network", lab.DataNetwork).WantPass()
	for _, router := range []*lab.Process{master, backup} {
		router.AwaitLog("Unknown VRID(0)")
		if changes := strings.Count(router.Log(), "Entering"); changes != 1 {
			t.Errorf("a router changed its state:\n%s", router.Log())
		}
	}
}
