package field

import (
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// runLines runs commands on a host. Their arguments have no spaces.
func runLines(h *lab.Host, lines ...string) {
	for _, line := range lines {
		args := strings.Fields(line)
		h.Must(args[0], args[1:]...)
	}
}

func nftChain(h *lab.Host, family, hook string, rules ...string) {
	h.Nft("table " + family + " site {\nchain guard {\ntype filter hook " + hook + " priority 0\n" + strings.Join(rules, "\n") + "\n}\n}")
}

func dataMatrix(ctl lab.Ctl, ports string) lab.Report {
	return ctl.Report("matrix", "--port", ports, "--network", lab.DataNetwork+","+lab.Data6Network)
}

// wantBlock wants one error, a firewall-block on n2 that says all of some texts.
func wantBlock(report lab.Report, texts ...string) {
	for _, text := range texts {
		report.WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: text})
	}
}

func wantNothingFound(t *testing.T, report lab.Report) {
	t.Helper()
	if len(report.WantPass().GetFindings()) > 0 {
		t.Errorf("want no finding, not even a warning:\n%s", report)
	}
}

func dualStackLab(t *testing.T) *lab.Lab {
	t.Helper()
	l := lab.NewPlain(t, 3)
	l.DualStack(1, 2, 3)
	return l
}

func TestLegacyRuleBesideNftablesThatAccepts(t *testing.T) {
	l := dualStackLab(t)
	n2, ctl := l.Node(2), l.StartMesh()
	nftChain(n2, "inet", "input", "tcp dport 2377 accept")
	runLines(n2, "ip6tables-legacy -A INPUT -p tcp --dport 2377 -j ACCEPT", "ip6tables-legacy -A INPUT -i eth0 -p tcp --dport 1:9999 -j REJECT")
	wantNothingFound(t, dataMatrix(ctl, "2377"))

	runLines(n2, "ip6tables-legacy -R INPUT 1 -p tcp --dport 22 -j ACCEPT")
	wantBlock(dataMatrix(ctl, "2377"), `ip6tables-legacy table filter, chain INPUT: iifname "eth0" tcp dport 1-9999 reject (rule 2)`, "`ip6tables-legacy -t filter -S INPUT`")
	if tables := n2.Must("cat", "/proc/net/ip6_tables_names", "/proc/net/ip_tables_names"); strings.TrimSpace(tables) != "filter" {
		t.Errorf("reading has created tables: %q", tables)
	}
}

func TestSetIsNamedWithItsElement(t *testing.T) {
	for name, test := range map[string]struct {
		nft           string
		rules         []string
		fault         string
		said, command string
	}{
		"a ban in an ipset": {
			rules: []string{"ipset create banned hash:net", "ipset add banned 203.0.113.0/24", "iptables-legacy -A INPUT -i eth0 -m set --match-set banned src -j DROP"},
			fault: "ipset add banned 198.51.100.0/31", said: "The ipset banned holds 198.51.100.0/31.", command: "`ipset del banned 198.51.100.0/31`",
		},
		"fail2ban": {
			rules: []string{"ipset create f2b-sshd hash:ip", "iptables-nft -A INPUT -i eth0 -p tcp -m set --match-set f2b-sshd src -j REJECT"},
			fault: "ipset add f2b-sshd 198.51.100.1", said: "The ipset f2b-sshd holds 198.51.100.1.", command: "fail2ban-client unban",
		},
		"an allow-list in nftables": {
			nft: `table inet site {
				set nodes { type ipv4_addr; elements = { 198.51.100.1, 198.51.100.3 }; }
				chain guard { type filter hook input priority 0; ip saddr @nodes accept; tcp dport 6443 drop; }
			}`,
			fault: "nft delete element inet site nodes { 198.51.100.1 }",
			said:  "The set nodes of table inet site lacks 198.51.100.1", command: "`nft add element inet site nodes '{ 198.51.100.1 }'`",
		},
	} {
		t.Run(name, func(t *testing.T) {
			lab.Need(t, "ipset")
			l := lab.NewPlain(t, 3)
			n2, ctl := l.Node(2), l.StartMesh()
			if runLines(n2, test.rules...); test.nft != "" {
				n2.Nft(test.nft)
			}
			wantNothingFound(t, ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork))
			runLines(n2, test.fault)
			wantBlock(ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork), test.said, test.command)
		})
	}
}

func TestHostDropsARPOrNeighborDiscovery(t *testing.T) {
	for name, test := range map[string]struct{ family, hook, rule string }{
		"all ARP in":         {"arp", "input", "iifname eth0 drop"},
		"requests in":        {"arp", "input", `iifname "eth0" arp operation request drop`},
		"one peer's ARP":     {"arp", "input", "arp saddr ip 198.51.100.3 drop"},
		"ARP on the device":  {"netdev", "ingress device eth0", "meta protocol != { ip, ip6 } drop"},
		"ARP out":            {"netdev", "egress device eth0", "ether type arp drop"},
		"all ICMPv6 in":      {"inet", "input", "meta l4proto ipv6-icmp drop"},
		"advertisements out": {"ip6", "output", "icmpv6 type nd-neighbor-advert drop"},
	} {
		t.Run(name, func(t *testing.T) {
			l := dualStackLab(t)
			nftChain(l.Node(2), test.family, test.hook, test.rule)
			wantBlock(dataMatrix(l.StartMesh(), "6443"), "n2's own firewall drops", "table "+test.family+" site, chain guard")
		})
	}
}

func TestHostDropsItsGatewaysARP(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Routed(1, 2, 3)
	runLines(l.Node(2), "arptables-nft -A INPUT -i eth0 -j DROP")
	wantBlock(l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.RoutedNetwork), "drops ARP", "table arp filter, chain INPUT")
}

func TestARPFiltersThatDoNoHarm(t *testing.T) {
	l := lab.NewPlain(t, 3)
	runLines(l.Node(1), "arptables-nft -A INPUT -d 198.51.100.200 -j DROP") // As behind a balancer with direct return.
	nftChain(l.Node(2), "arp", "input", "iifname eth0 drop")
	for _, peer := range []int{1, 3} {
		l.Node(2).Link("eth0").SetNeighbor(lab.Data(peer), l.Node(peer).Link("eth0").MAC())
		l.Node(peer).Link("eth0").SetNeighbor(lab.Data(2), l.Node(2).Link("eth0").MAC())
	}
	wantNothingFound(t, l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork))
}

func TestHostTracksOneDirection(t *testing.T) {
	for name, exempt := range map[string]string{"requests": "PREROUTING -p tcp --dport 6443", "answers": "OUTPUT -p tcp --sport 6443"} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			n2 := l.Node(2)
			n2.ServeTCP(6443)
			runLines(n2, "iptables-nft -t raw -A "+exempt+" -j NOTRACK",
				"iptables-nft -A INPUT -m conntrack --ctstate INVALID -j DROP", "iptables-nft -A OUTPUT -m conntrack --ctstate INVALID -j DROP")
			wantBlock(l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork), "ct state invalid drop", "only one direction")
		})
	}
}

func TestNodeForwardsOneDirection(t *testing.T) {
	l := lab.NewPlain(t, 3)
	n2, ctl := l.Node(2), l.StartMesh()
	for name, value := range map[string]string{"ip_forward": "1", "conf.all.send_redirects": "0", "conf.eth0.send_redirects": "0"} {
		n2.Sysctl("net.ipv4."+name, value)
	}
	nftChain(n2, "inet", "forward", "ct state invalid drop")
	l.Node(1).SetRoute(lab.Route{To: lab.Data(3) + "/32", Via: lab.Data(2)})
	wantBlock(ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork), "ct state invalid drop", "asymmetric")

	l.Node(3).SetRoute(lab.Route{To: lab.Data(1) + "/32", Via: lab.Data(2)})
	ctl.Report("matrix", "--port", "6443", "--network", lab.DataNetwork).WantPass()
}
