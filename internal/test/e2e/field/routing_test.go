package field

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// runIP runs lines of iproute2 on a host.
func runIP(h *lab.Host, lines ...string) {
	for _, line := range lines {
		h.Must("ip", strings.Fields(line)...)
	}
}

func threeHosts(t *testing.T) *lab.Lab {
	t.Helper()
	lab.Need(t, "ip", "nft")
	return lab.NewPlain(t, 3)
}

func checkNetwork(l *lab.Lab, network string) lab.Report {
	return l.StartMesh().Report("matrix", "--port", "6443", "--network", network)
}

func routeConflictOn(node, text string) lab.Finding {
	return lab.Finding{Code: "route-conflict", Node: node, Text: text}
}

// addVPN gives a host a tunnel device that leads to no one.
func addVPN(h *lab.Host, name string) {
	runIP(h, "link add "+name+" up type vxlan id 9 dstport 4000", "address add 203.0.113.9/32 dev "+name)
}

func TestRoutingRuleIsNamed(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		lines         []string
		marks         string
		network, want string
	}{
		"wg-quick": {want: "AllowedIPs", lines: []string{
			"route add default dev vpn0 table 51820", "rule add pref 100 to " + lab.MgmtNetwork + " lookup main", "rule add pref 200 not fwmark 51820 lookup 51820"}},
		"Tailscale": {want: "--accept-routes", lines: []string{"route add " + lab.DataNetwork + " dev vpn0 table 52", "rule add pref 5270 lookup 52"}},
		"nm-cloud-setup": {want: "nm-cloud-setup.timer", lines: []string{
			"route add default via " + lab.Data(250) + " table 30400", "rule add pref 30400 from " + lab.Data(2) + " lookup 30400"}},
		"a port":      {want: "dport 6443-6443 prohibit", lines: []string{"rule add pref 7 ipproto tcp dport 6443 prohibit"}},
		"its answers": {want: "sport 6443-6443 lookup 9", lines: []string{"route add blackhole default table 9", "rule add pref 7 ipproto tcp sport 6443 lookup 9"}},
		"a mark": {want: "fwmark 0x4 lookup 9", marks: "tcp dport 6443 meta mark set 4",
			lines: []string{"route add default dev vpn0 table 9", "link set vpn0 arp off", "rule add pref 7 fwmark 4 lookup 9"}},
		"IPv6": {want: "ip -6 rule del pref 7", network: lab.Data6Network, lines: []string{"-6 rule add pref 7 to " + lab.Data6(3) + " blackhole"}},
		"no local rule": {want: "ip rule add pref 0 lookup local", lines: []string{
			"rule add pref 10 iif lo lookup local", "rule add pref 11 iif mgmt0 lookup local", "rule del pref 0"}},
		"before the local rule": {want: "after the one that looks up the local table", lines: []string{
			"rule add pref 100 lookup local", "rule del pref 0", "route add default dev vpn0 table 9", "rule add pref 9 iif eth0 ipproto tcp lookup 9"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := threeHosts(t)
			l.DualStack(1, 2, 3)
			addVPN(l.Node(2), "vpn0")
			runIP(l.Node(2), c.lines...)
			if c.marks != "" {
				l.Node(2).Nft("table ip marks { chain out { type route hook output priority mangle; " + c.marks + "; }; }")
			}
			if c.network == "" {
				c.network = lab.DataNetwork
			}
			checkNetwork(l, c.network).WantErrors(routeConflictOn("n2", c.want))
		})
	}
}

func TestSoundRoutingRulesAreNotBlamed(t *testing.T) {
	l := threeHosts(t)
	for k, n := range l.Nodes() {
		addVPN(n, "vpn0")
		runIP(n, "rule add pref 100 lookup local", "rule del pref 0", "rule add pref 9 fwmark 0x200/0xf00 lookup 2004", "route add local default dev lo table 2004",
			"route add default dev vpn0 table 51820", "rule add pref 300 lookup main suppress_prefixlength 0", "rule add pref 301 not fwmark 51820 lookup 51820",
			"route add "+lab.DataNetwork+" dev eth0 table 7", "rule add pref 200 from "+lab.Data(k+1)+" lookup 7")
	}
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443").WantPass()

	l.Node(3).Port("eth0").ToHost().Drop(lab.TCP(6443))
	ctl.Report("matrix", "--port", "6443").WantErrors(lab.Finding{Code: "network-block", Node: "n3"})
}

func TestPeersAddressIsLocal(t *testing.T) {
	l := threeHosts(t)
	l.Node(2).AddBridge("docker0", lab.Data(1)+"/32")
	checkNetwork(l, lab.DataNetwork).WantErrors(lab.Finding{Code: "route-conflict", Node: "n2", Interface: "docker0", Peer: "n1", Text: "bip"})
}

func TestServiceAddressIsLocalEverywhere(t *testing.T) {
	l := threeHosts(t)
	l.Node(1).Link("eth0").AddAddress(lab.Data(100) + "/32")
	for _, n := range l.Nodes() {
		n.AddBridge("kube-ipvs0", lab.Data(100)+"/32").Down()
	}
	wantNote(t, checkNetwork(l, lab.DataNetwork).WantPass(), lab.Data(100))
}

func wantNote(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(report.GetNotes(), "\n"), text) {
		t.Errorf("want a note with %q, and got %q", text, report.GetNotes())
	}
}

func TestRouteThroughUnpluggedCard(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		address string
		want    lab.Finding
	}{
		"with an address": {lab.Data(22) + "/24", lab.Finding{Code: "link-down", Node: "n2", Interface: "eth1", Text: "route still comes first"}},
		"with none":       {"169.254.3.3/32", lab.Finding{Code: "route-conflict", Node: "n2", Interface: "eth1", Text: "no carrier"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := threeHosts(t)
			l.Node(2).Plug("eth1", l.Data, c.address)
			l.Node(2).Port("eth1").Down()
			l.Node(2).Sysctl("net.ipv4.conf.all.rp_filter", "1")
			runIP(l.Node(2), fmt.Sprintf("route add %s/25 dev eth1", lab.Data(0)))
			checkNetwork(l, lab.DataNetwork).WantErrors(c.want)
		})
	}
}
