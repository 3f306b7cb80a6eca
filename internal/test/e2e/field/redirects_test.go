package field

import (
	"net"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestStaleDNATRule(t *testing.T) {
	for name, test := range map[string]struct{ chain, match, to string }{
		"to a container that is gone": {"PREROUTING", "-i eth0", "198.51.100.99:80"},
		"to another node":             {"OUTPUT", "-d 198.51.100.1", "198.51.100.3:8080"},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			l.Node(3).ServeTCP(8080)
			runLines(l.Node(2), "iptables-legacy -t nat -A "+test.chain+" "+test.match+" -p tcp --dport 6443 -j DNAT --to "+test.to)
			wantBlock(l.StartMesh().Report("matrix", "--port", "6443", "--network", lab.DataNetwork),
				"redirected to "+test.to, "`iptables-legacy -t nat -S "+test.chain+"`", "`conntrack -D --dst-nat")
		})
	}
}

// A protocol without ports has one entry for each pair, which every later packet meets.
func TestEntryOutlivesItsRule(t *testing.T) {
	l := lab.NewPlain(t, 3)
	n2, ctl := l.Node(2), l.StartMesh()
	const rule = " OUTPUT -d 198.51.100.1 -p 4 -j DNAT --to 198.51.100.3"
	runLines(n2, "iptables-nft -t nat -A POSTROUTING -s 172.17.0.0/16 -j MASQUERADE", "iptables-nft -t nat -A"+rule)
	n2.Do(func() { sendIPIP(t, lab.Data(1)) })
	runLines(n2, "iptables-nft -t nat -D"+rule)
	wantBlock(ctl.Report("matrix", "--port", "ipip", "--network", lab.DataNetwork),
		"redirected to 198.51.100.3", "`conntrack -D -p 4 --orig-src 198.51.100.2 --orig-dst 198.51.100.1`")
}

func sendIPIP(t *testing.T, to string) {
	t.Helper()
	conn, err := net.Dial("ip4:4", to)
	if err == nil {
		defer conn.Close()
		_, err = conn.Write(make([]byte, 20))
	}
	if err != nil {
		t.Error(err)
	}
}

func TestSourceIsChosenBeforeDNAT(t *testing.T) {
	l := lab.NewPlain(t, 3)
	n2, ctl := l.Node(2), l.StartMesh()
	l.Node(1).ServeTCP(6443)
	l.Node(1).Sysctl("net.ipv4.conf.all.rp_filter", "1")
	n2.SetRoute(lab.Route{To: "203.0.113.0/24", Device: "mgmt0"})
	runLines(n2, "iptables-nft -t nat -A OUTPUT -d 203.0.113.1 -p tcp --dport 443 -j DNAT --to 198.51.100.1:6443")
	spec := l.WriteFile("spec.yaml", "version: 1\nnetworks: [198.51.100.0/24]\nrules: [{from: all, to: n1, ports: [6443]}]\nendpoints: [{from: n2, url: 'tcp://203.0.113.1:443'}]\n")
	ctl.Report("check", "-f", spec).WantErrors(lab.Finding{Code: "source-mismatch", Node: "n2", Text: "from 192.0.2.2, not 198.51.100.2"})

	runLines(n2, "iptables-nft -t nat -A POSTROUTING -m conntrack --ctstate DNAT -j MASQUERADE")
	ctl.Report("check", "-f", spec).WantPass()
}
