package tunnels

import (
	"strings"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func addVXLAN(node *lab.Host, mtu int) {
	node.AddLink(&netlink.Vxlan{LinkAttrs: netlink.LinkAttrs{Name: "flannel.1", MTU: mtu}, VxlanId: 1, Port: 8472})
}

func TestAnOverlayThatDoesNotFitItsUnderlay(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	addVXLAN(l.Node(1), 1450)
	addVXLAN(l.Node(2), 1451)
	l.StartMesh().Report("matrix", "--port", "8472/vxlan").WantPass().
		WantWarnings(lab.Finding{Code: "mtu-mismatch", Node: "n2", Interface: "flannel.1", Text: "packets of 1501 bytes, and the underlay carries 1500"})
}

func TestLargePacketsVanishOnlyInTheTunnel(t *testing.T) {
	l := newLab(t)
	l.Routed(1, 2)
	addVXLAN(l.Node(1), 1450)
	l.Router().Firewall(lab.Forward).Drop(lab.UDP(8472), lab.LongerThan(1400))
	l.StartMesh().Report("matrix", "--port", "6443,8472/vxlan", "--network", lab.RoutedNetwork).
		WantErrors(lab.Finding{Code: "mtu-blackhole", Port: "8472/vxlan", Text: "It would fit with MTU 1350"})
}

func TestANarrowRouterThatSaysSoIsNoBlackHole(t *testing.T) {
	l := newLab(t, "ip")
	l.Routed(1, 2)
	addVXLAN(l.Node(1), 1450)
	device := strings.Fields(l.Router().Must("ip", "route", "get", lab.Routed(2)))[2]
	l.Router().Must("ip", "route", "add", lab.Routed(2), "dev", device, "mtu", "lock", "1400")
	l.StartMesh().Report("matrix", "--port", everyTunnel, "--network", lab.RoutedNetwork).WantPass().
		WantWarnings(lab.Finding{Code: "mtu-mismatch", Node: "n1", Text: "Set the overlay's MTU to 1350"})
}
