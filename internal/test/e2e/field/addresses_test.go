package field

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func emptyLab(t *testing.T) *lab.Lab {
	t.Helper()
	lab.Need(t, "ip", "nft")
	t.Parallel()
	return lab.New(t)
}

// routingHosts have their addresses on lo, behind two numbered uplinks that the peers have no route to.
func routingHosts(t *testing.T) *lab.Lab {
	t.Helper()
	l := emptyLab(t)
	l.Router().Sysctl("net.ipv4.fib_multipath_hash_policy", "1")
	for k := 1; k <= 3; k++ {
		n, out, back := l.Managed(k), "route add default src "+lab.Routed(k), "route add "+lab.Routed(k)
		n.Sysctl("net.ipv4.fib_multipath_hash_policy", "1")
		n.Link("lo").AddAddress(lab.Routed(k) + "/32")
		for uplink := range 2 {
			cable := l.NewSwitch(fmt.Sprintf("cable%d-%d", k, uplink))
			far, near := fmt.Sprintf("198.19.%d.%d", k, 2*uplink), fmt.Sprintf("198.19.%d.%d", k, 2*uplink+1)
			l.Router().Plug(cable.Name, cable, far+"/31")
			n.Plug(fmt.Sprint("eth", uplink), cable, near+"/31")
			out, back = out+" nexthop via "+far, back+" nexthop via "+near
		}
		runIP(n, out)
		runIP(l.Router(), back)
	}
	l.Router().Firewall(lab.Forward).Drop(lab.To("198.19.0.0/16"))
	return l
}

func TestAddressesOnLoopback(t *testing.T) {
	l := routingHosts(t)
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443").WantPass().WantPaths(lab.Paths{Passed: 12})

	l.Router().Firewall(lab.Forward).Drop(lab.TCP(6443), lab.To(lab.Routed(3)))
	ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "network-block", Node: "n3"})
}

func TestUplinkThatLosesWhatItSends(t *testing.T) {
	l := routingHosts(t)
	l.Node(2).Port("eth1").FromHost().Drop(lab.IPv4)
	l.StartMesh().Report("matrix", "--port", "8472/udp", "--network", lab.RoutedNetwork).
		WantErrors(lab.Finding{Code: "link-loss", Node: "n2", Interface: "eth1", Direction: lab.Egress})
}

func TestUnpluggedUplinkOfARoutingHost(t *testing.T) {
	l := routingHosts(t)
	l.Node(2).Port("eth1").Down()
	runIP(l.Router(), "route replace "+lab.Routed(2)+" via 198.19.2.1")
	checkNetwork(l, lab.RoutedNetwork).WantErrors(lab.Finding{Code: "route-conflict", Node: "n2", Interface: "eth1", Text: "no carrier"})
}

// joinVPN gives each node a device that has no MAC and no ARP, and carries packets between those.
func joinVPN(t *testing.T, l *lab.Lab) {
	t.Helper()
	if unix.Access("/dev/net/tun", unix.R_OK|unix.W_OK) != nil {
		t.Skip("this user cannot open /dev/net/tun")
	}
	devices := map[netip.Addr]*os.File{}
	for k, n := range l.Nodes() {
		tun := &netlink.Tuntap{LinkAttrs: netlink.LinkAttrs{Name: "wg0"}, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
		n.Do(func() { n.AddLink(tun, lab.Routed(k+1)+"/16").SetMTU(1420) })
		t.Cleanup(func() { tun.Fds[0].Close() })
		devices[netip.MustParseAddr(lab.Routed(k+1))] = tun.Fds[0]
	}
	for _, device := range devices {
		go func() {
			for packet := make([]byte, 1<<16); ; {
				size, err := device.Read(packet)
				if err != nil {
					return
				}
				if peer := devices[netip.AddrFrom4([4]byte(packet[16:]))]; peer != nil && packet[0]>>4 == 4 {
					_, _ = peer.Write(packet[:size]) // The peer may be gone.
				}
			}
		}()
	}
}

func TestAddressesOnAVPN(t *testing.T) {
	l := threeHosts(t)
	joinVPN(t, l)
	ctl := l.StartMesh()
	wantNote(t, ctl.Report("matrix", "--port", "6443").WantPass(), "n2 "+lab.Routed(2))
	flags := []string{"--port", "6443,8472/udp,icmp", "--network", lab.RoutedNetwork}
	ctl.Report("matrix", flags...).WantPass().WantPaths(lab.Paths{Passed: 18})

	l.Node(3).Firewall(lab.Input).Drop(lab.On("wg0"), lab.TCP(6443))
	ctl.Report("matrix", flags...).WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Interface: "wg0"})
}

func TestAddressesInAVRF(t *testing.T) {
	lab.Need(t, "ip")
	t.Parallel()
	lab.With(t, lab.VRFs, func(l *lab.Lab) {
		l.Plain(1, 2, 3)
		for _, k := range []int{1, 2} {
			runIP(l.Node(k), "link add blue up type vrf table 10", "link set eth0 master blue")
		}
		l.DualStack(1, 2, 3)
		runIP(l.Node(2), "route add blackhole "+lab.Data(3)+" table 10")
		l.StartMesh().Report("matrix", "--port", "6443", "--interface", "eth0").
			WantErrors(routeConflictOn("n2", "blackhole")).WantPaths(lab.Paths{Passed: 10, Failed: 2})
	})
}

// Two sites number their hosts alike.
func TestPublicAddressesBehindNAT(t *testing.T) {
	l := emptyLab(t)
	spec := "version: 1\nnetworks: [" + lab.DataNetwork + "]\nrules: [{from: all, to: all, ports: [6443, 443/tls, 8472/udp, icmp]}]\nnodes:\n"
	for k, private := range []string{"198.18.0.4", "198.18.0.4", "198.18.0.5"} {
		public, site := lab.Data(k+1), l.NewSwitch(fmt.Sprint("site", k))
		edge, n := l.NewRouter(fmt.Sprint("edge", k)), l.Managed(k+1)
		edge.Plug("wan", l.Data, public+"/24")
		edge.Plug("lan", site, "198.18.0.1/24")
		edge.Nft(fmt.Sprintf(`table ip nat {
			chain in { type nat hook prerouting priority dstnat; ip daddr %s dnat to %s; }
			chain out { type nat hook postrouting priority srcnat; ip saddr %[2]s snat to %[1]s; }
		}`, public, private))
		n.Plug("eth0", site, private+"/24")
		n.SetRoute(lab.Route{To: "0.0.0.0/0", Via: "198.18.0.1"})
		spec += fmt.Sprintf("- {name: %s, publicAddress: %s}\n", n.Name, public)
	}
	ctl, file := l.StartMesh(), l.WriteFile("probemesh.yaml", spec)
	ctl.Report("check", "-f", file).WantPass().WantPaths(lab.Paths{Passed: 24})

	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
	l.Node(3).Port("eth0").ToHost().Drop(lab.UDP(8472))
	ctl.Report("check", "-f", file).WantErrors(lab.Finding{Code: "firewall-block", Node: "n2"}, lab.Finding{Code: "network-block", Node: "n3"})
}

func TestDeclaredAddressIsNotLeftOutInSilence(t *testing.T) {
	l := threeHosts(t)
	file := l.WriteFile("probemesh.yaml", fmt.Sprintf(`version: 1
networks: [%s]
rules: [{from: all, to: all, ports: [6443]}]
nodes: [{name: n1, address: %s}, {name: n2, publicAddress: 203.0.113.2}, n3]`, lab.DataNetwork, lab.Mgmt(1)))
	report := l.StartMesh().Report("check", "-f", file)
	wantNote(t, report, "n1 "+lab.Mgmt(1))
	wantNote(t, report, "n2's public address 203.0.113.2 was not checked")
	if report.Run.Status == 0 {
		t.Errorf("want no pass:\n%s", report)
	}
}
