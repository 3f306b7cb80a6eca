package join

import (
	"cmp"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// ownEtc lets a host change its /etc, which the machine never sees.
const ownEtc = `mkdir /run/upper /run/work
	mount -t overlay -o lowerdir=/etc,upperdir=/run/upper,workdir=/run/work lab /etc
	for file in hosts resolv.conf nsswitch.conf; do rm -f /etc/$file; cp /run/lab-$file /etc/$file; done
	rm -rf /etc/iptables /etc/sysconfig /etc/nftables.conf; mkdir /etc/iptables
`

// firewall is a real one on n1, which stops traffic both ways, except on the management network.
type firewall struct {
	name  string
	needs []string
	// start sets it up, reload loads it from its files as a boot does, and list shows it with those.
	start, reload, list string
	ports               string // n1 needs these with n2, if not all kinds
}

func iptablesOf(backend string) firewall {
	restore := "iptables-" + backend + "-restore </etc/iptables/rules.v4; ip6tables-" + backend + "-restore </etc/iptables/rules.v6"
	return firewall{
		name: "iptables-" + backend, needs: []string{"iptables-" + backend}, reload: restore,
		start: `printf '%s\n' '*raw' COMMIT '*filter' ':INPUT ACCEPT' ':OUTPUT DROP' ':site -' '-A INPUT -j site' \
				'-A site -m conntrack --ctstate ESTABLISHED -j ACCEPT' '-A OUTPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT' \
				'-A site -i mgmt0 -j ACCEPT' '-A OUTPUT -o mgmt0 -j ACCEPT' '-A site -i lo -j ACCEPT' '-A OUTPUT -o lo -j ACCEPT' >/run/rules
			{ cat /run/rules; printf '%s\n' '-A site -j DROP' COMMIT; } >/etc/iptables/rules.v4
			{ cat /run/rules; printf '%s\n' '-A site -p 58 -m icmp6 ! --icmpv6-type 128 -j ACCEPT' '-A OUTPUT -p 58 -m icmp6 ! --icmpv6-type 128 -j ACCEPT' \
				'-A site -j DROP' COMMIT; } >/etc/iptables/rules.v6
			` + restore + "; iptables-" + backend + " -N DOCKER",
		list: "iptables-" + backend + " -S; ip6tables-" + backend + " -S; cat /etc/iptables/*; ! grep DOCKER /etc/iptables/*",
	}
}

var firewalls = []firewall{
	{
		name: "nftables", needs: []string{"nft"}, reload: "nft -f /etc/nftables.conf", list: "nft list ruleset; cat /etc/nftables.conf; ! grep DOCKER /etc/nftables.conf",
		start: `printf %s 'flush ruleset
			table inet site {
				chain known { ct state established accept; icmpv6 type != echo-request accept; }
				chain input { type filter hook input priority 0; policy drop; iif { lo, mgmt0 } accept; jump known; }
				chain output { type filter hook output priority 0; oif { lo, mgmt0 } accept; jump known; drop; }
			}' >/etc/nftables.conf; nft -f /etc/nftables.conf; nft add chain inet site DOCKER`,
	},
	iptablesOf("nft"),
	iptablesOf("legacy"),
	{
		name: "ufw", needs: []string{"ufw"}, reload: "ufw reload", list: "iptables -S; ip6tables -S; cat /etc/ufw/*.rules", ports: "2379, ipip",
		start: `sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/; s/^DEFAULT_OUTPUT_POLICY=.*/DEFAULT_OUTPUT_POLICY=DROP/' /etc/default/ufw
			sed -i 's/^LOGLEVEL=.*/LOGLEVEL=off/' /etc/ufw/ufw.conf
			ufw allow in on mgmt0; ufw allow out on mgmt0; ufw deny in proto tcp from ` + lab.Data(2) + ` to any port 2379; ufw --force enable`,
	},
	{
		name: "firewalld", needs: []string{"firewalld", "dbus-daemon"}, reload: "firewall-cmd --reload", list: "nft list ruleset; cat /etc/firewalld/zones/*.xml",
		start: `echo '<zone target="ACCEPT"><interface name="mgmt0"/></zone>' >/etc/firewalld/zones/trusted.xml
			echo '<zone><interface name="eth0"/><rule priority="-5"><port port="2379" protocol="tcp"/><drop/></rule></zone>' >/etc/firewalld/zones/work.xml
			echo '<policy target="CONTINUE"><ingress-zone name="HOST"/><egress-zone name="work"/>
				<rule family="ipv4"><port port="2379" protocol="tcp"/><drop/></rule></policy>' >/etc/firewalld/policies/out.xml
			mkdir /run/dbus; echo '<busconfig><listen>unix:path=/run/dbus/system_bus_socket</listen><policy context="default">
				<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>' >/run/bus.conf`,
	},
}

func TestTheScriptOpensWhatIsNeededAndNoMore(t *testing.T) {
	for _, fw := range firewalls {
		t.Run(fw.name, func(t *testing.T) {
			lab.Need(t, fw.needs...)
			l := lab.NewPlain(t, 3)
			l.DualStack(1, 2, 3)
			n1 := l.Node(1)
			n1.Must("sh", "-ec", ownEtc+fw.start)
			if fw.name == "firewalld" {
				n1.Start("dbus-daemon", "--config-file=/run/bus.conf", "--print-address=2").AwaitLog("unix:")
				n1.Start("firewalld", "--nofork", "--nopid", "--log-file=/run/firewalld.log")
				l.Await("firewalld", func() bool { return n1.Run("firewall-cmd", "--state").Status == 0 })
			}
			n1.ServeTCP(2379)
			ctl := l.StartMesh()
			l.WriteFile("spec.yaml", `version: 1
rules:
  - {from: [n1, n2], to: [n1, n2], ports: [`+cmp.Or(fw.ports, "2379, 8472/vxlan, 40000-40100/udp, icmp, ipip, esp, vrrp")+`]}
  - {from: n2, to: n3, ports: [2379]}
`)
			ask := []string{"-f", "spec.yaml", "--network", lab.Data(0) + "/24," + lab.Data6(0) + "/64"}
			script := ctl.Run("check", append(ask, "-o", "script")...).WantStatus(1).Stdout
			l.WriteFile("mend.sh", script)

			l.Node(2).Run("sh", "mend.sh").WantStatus(0).WantOutput("no commands for this host")
			if pasted := n1.Run("sh", "-c", "sh <mend.sh").WantStatus(0); strings.Contains(pasted.Stderr, "not saved") {
				t.Error(pasted)
			}
			once := n1.Must("sh", "-ec", fw.list)
			n1.Must("sh", "mend.sh")
			if twice := n1.Must("sh", "-ec", fw.list); len(twice) != len(once) {
				t.Errorf("a second paste made\n%s\nof\n%s", twice, once)
			}
			if !l.Node(2).Connects(lab.Data(1), 2379) || !l.Node(2).Connects(lab.Data6(1), 2379) {
				t.Error("n2 is still shut out")
			}

			n1.Must("sh", "-ec", fw.reload)
			ctl.Report("check", ask...).WantPass()
			if l.Node(3).Connects(lab.Data(1), 2379) {
				t.Error("n3, which no rule names, gets in")
			}
		})
	}
}

func TestNoRuleIsSavedThatWouldKeepTheBootFileFromLoading(t *testing.T) {
	const other = "table inet other {}\n"
	l := lab.NewPlain(t, 2)
	n1 := l.Node(1)
	n1.Must("sh", "-ec", ownEtc+"printf '"+other+"' >/etc/nftables.conf")
	// It has no state, so that it stops the answers to n1's own requests too.
	n1.Nft(`table inet site { chain input { type filter hook input priority 0; iifname eth0 drop; }; }`)
	ctl := l.StartMesh()
	ask := []string{"--port", "6443,icmp", "--network", lab.Data(0) + "/24"}
	l.WriteFile("mend.sh", ctl.Run("matrix", append(ask, "-o", "script")...).WantStatus(1).Stdout)

	if pasted := n1.Run("sh", "mend.sh").WantStatus(0); !strings.Contains(pasted.Stderr, "not saved") || n1.Must("cat", "/etc/nftables.conf") != other {
		t.Errorf("the boot file does not make that chain, and yet: %s", pasted)
	}
	ctl.Report("matrix", ask...).WantPass()
}
