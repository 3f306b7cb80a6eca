package field

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// kubeProxyModes has what each mode makes of three Services: 30000 has no endpoints, 32767 has none
// on this node, and 30080 has two.
var kubeProxyModes = map[string]func(*lab.Host){
	"iptables": func(h *lab.Host) {
		runLines(h, "iptables-nft -t nat -N KUBE-NODEPORTS", "iptables-nft -t nat -A PREROUTING -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS",
			"iptables-nft -t nat -A KUBE-NODEPORTS -p tcp --dport 30080 -m statistic --mode random --probability 0.5 -j DNAT --to 203.0.113.2:80",
			"iptables-nft -t nat -A KUBE-NODEPORTS -p tcp --dport 30080 -j DNAT --to 203.0.113.3:80",
			"iptables-nft -N KUBE-EXTERNAL-SERVICES", "iptables-nft -A INPUT -m conntrack --ctstate NEW -j KUBE-EXTERNAL-SERVICES")
		for _, idle := range [][3]string{{"30000", "a/b has no endpoints", "REJECT"}, {"32767", "a/c has no local endpoints", "DROP"}} {
			h.Must("iptables-nft", "-A", "KUBE-EXTERNAL-SERVICES", "-p", "tcp", "-m", "comment", "--comment", idle[1],
				"-m", "addrtype", "--dst-type", "LOCAL", "--dport", idle[0], "-j", idle[2])
		}
	},
	"nftables": func(h *lab.Host) {
		h.Nft(`table ip kube-proxy {
			chain reject-chain { reject; }
			chain first { meta l4proto tcp dnat to 203.0.113.2:80; }
			chain second { meta l4proto tcp dnat to 203.0.113.3:80; }
			chain service { numgen random mod 2 vmap { 0 : goto first, 1 : goto second }; }
			map no-endpoint-nodeports { type inet_proto . inet_service : verdict; elements = { tcp . 30000 : goto reject-chain, tcp . 32767 : drop }; }
			map service-nodeports { type inet_proto . inet_service : verdict; elements = { tcp . 30080 : goto service }; }
			chain filter-input { type filter hook input priority -110; ct state new meta l4proto . th dport vmap @no-endpoint-nodeports; }
			chain nat-prerouting { type nat hook prerouting priority dstnat; fib daddr type local meta l4proto . th dport vmap @service-nodeports; }
		}`)
	},
}

func TestNodePortsAreJudgedWhereTheyGo(t *testing.T) {
	for mode, install := range kubeProxyModes {
		t.Run(mode, func(t *testing.T) {
			l := lab.NewPlain(t, 3)
			n2, pods := l.Node(2), l.NewSwitch("pods")
			n2.Plug("cni0", pods, "203.0.113.1/24")
			n2.Sysctl("net.ipv4.ip_forward", "1")
			pod := l.NewHost("pod")
			pod.Plug("eth0", pods, "203.0.113.2/24", "203.0.113.3/24")
			pod.SetRoute(lab.Route{To: lab.DataNetwork, Via: "203.0.113.1"})
			pod.ServeTCP(80)
			nftChain(n2, "inet", "input", "iifname eth0 th dport 30000-32767 drop")
			ctl := l.StartMesh()
			matrix := func(ports string) lab.Report {
				return ctl.Report("matrix", "--port", ports, "--network", lab.DataNetwork)
			}
			wantBlock(matrix("30000-32767"), "chain guard")

			install(n2)
			wantNothingFound(t, matrix("30000-32767,30000-32767/udp,30080"))
			wantBlock(matrix("31000"), "chain guard") // It may be meant for the host.

			n2.Nft("table inet routing {\nchain passing {\ntype filter hook forward priority 0; policy drop\nct state established accept\n}\n}")
			wantBlock(matrix("30000-32767"), "NodePorts", "chain passing: policy drop")
			wantBlock(matrix("30080"), "redirected to 203.0.113.2:80 and 203.0.113.3:80", "chain passing: policy drop")
		})
	}
}
