package bench

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const (
	podNetwork     = "10.128.0.0/9"
	serviceNetwork = "10.96.0.0/12"
	podPort        = 8080
	// servedNodePort leads to a real pod on the crowded node.
	servedNodePort = 30080
	localPod       = "10.128.0.2"
)

// service is one port of a Service.
type service struct {
	name, id, clusterIP string
	nodePort            int
	endpoints           []string
}

// services returns a cluster's Services. Most have three endpoints, one in fifty has none, and one
// in ten has a NodePort until half of the range is given out.
func services(count int) []service {
	all := []service{{name: "shop/front:http", id: digest("front"), clusterIP: "10.96.0.80", nodePort: servedNodePort, endpoints: []string{localPod}}}
	for i := 1; i < count; i++ {
		s := service{name: fmt.Sprintf("team-%d/service-%d:http", i/40, i), clusterIP: nthAddress("10.96.1.0", i)}
		s.id = digest(s.name)
		if i%50 != 1 {
			s.endpoints = []string{nthAddress("10.129.0.0", 3*i), nthAddress("10.129.0.0", 3*i+1), nthAddress("10.129.0.0", 3*i+2)}
		}
		if i%10 == 0 && i/10 < 1300 {
			s.nodePort = servedNodePort + i/5
		}
		all = append(all, s)
	}
	return all
}

func digest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return base32.StdEncoding.EncodeToString(sum[:])[:16]
}

func nthAddress(first string, n int) string {
	b := netip.MustParseAddr(first).As4()
	n += int(b[1])<<16 | int(b[2])<<8 | int(b[3])
	return netip.AddrFrom4([4]byte{b[0], byte(n >> 16), byte(n >> 8), byte(n)}).String()
}

// proxyMode is a way in which kube-proxy keeps its rules.
type proxyMode struct {
	name string
	load func(b *testing.B, node *lab.Host, rules int)
	// drop adds a rule that drops a port, in the same part of the kernel.
	drop func(node *lab.Host, port uint16)
}

var proxyModes = []proxyMode{iptablesMode("iptables-nft"), iptablesMode("iptables-legacy"), {
	name: "nftables",
	load: func(_ *testing.B, node *lab.Host, rules int) { node.Nft(nftablesRules(rules)) },
	drop: func(node *lab.Host, port uint16) {
		node.Nft(fmt.Sprintf("table inet site { chain input { type filter hook input priority 0; tcp dport %d drop; }; }", port))
	},
}}

func iptablesMode(program string) proxyMode {
	return proxyMode{
		name: program,
		load: func(b *testing.B, node *lab.Host, rules int) {
			b.Helper()
			file := filepath.Join(b.TempDir(), "rules")
			if err := os.WriteFile(file, []byte(iptablesRules(rules)), 0o600); err != nil {
				b.Fatal(err)
			}
			node.Must(program+"-restore", file)
		},
		drop: func(node *lab.Host, port uint16) {
			node.Must(program, "-A", "INPUT", "-p", "tcp", "--dport", fmt.Sprint(port), "-j", "DROP")
		},
	}
}

// iptablesRules returns at least so many rules in the shape of kube-proxy's iptables mode. In a
// cluster of this size, it puts no comment on the rules for endpoints.
func iptablesRules(count int) string {
	const perService = 11
	var chains, nat, filter strings.Builder
	for _, s := range services(count / perService) {
		to := fmt.Sprintf("-d %s/32 -p tcp -m comment --comment \"%s %%s\" -m tcp --dport 80", s.clusterIP, s.name)
		if len(s.endpoints) == 0 {
			fmt.Fprintf(&filter, "-A KUBE-SERVICES %s -j REJECT\n", fmt.Sprintf(to, "has no endpoints"))
			continue
		}
		to = fmt.Sprintf(to, "cluster IP")
		fmt.Fprintf(&chains, ":KUBE-SVC-%s -\n", s.id)
		fmt.Fprintf(&nat, "-A KUBE-SERVICES %s -j KUBE-SVC-%s\n-A KUBE-SVC-%[2]s ! -s %[3]s %[1]s -j KUBE-MARK-MASQ\n", to, s.id, podNetwork)
		if s.nodePort != 0 {
			fmt.Fprintf(&chains, ":KUBE-EXT-%s -\n", s.id)
			fmt.Fprintf(&nat, "-A KUBE-NODEPORTS -p tcp -m comment --comment %q -m tcp --dport %d -j KUBE-EXT-%s\n", s.name, s.nodePort, s.id)
			fmt.Fprintf(&nat, "-A KUBE-EXT-%s -m comment --comment \"masquerade for %s\" -j KUBE-MARK-MASQ\n-A KUBE-EXT-%[1]s -j KUBE-SVC-%[1]s\n", s.id, s.name)
		}
		for i, endpoint := range s.endpoints {
			chain, chance := "KUBE-SEP-"+digest(s.name+endpoint), ""
			if left := len(s.endpoints) - i; left > 1 {
				chance = fmt.Sprintf("-m statistic --mode random --probability %f", 1/float64(left))
			}
			fmt.Fprintf(&chains, ":%s -\n", chain)
			fmt.Fprintf(&nat, "-A KUBE-SVC-%s %s -j %s\n", s.id, chance, chain)
			fmt.Fprintf(&nat, "-A %s -s %s/32 -j KUBE-MARK-MASQ\n-A %[1]s -p tcp -m tcp -j DNAT --to-destination %[2]s:%d\n", chain, endpoint, podPort)
		}
	}
	return fmt.Sprintf(`*filter
:KUBE-SERVICES -
:KUBE-EXTERNAL-SERVICES -
:KUBE-NODEPORTS -
:KUBE-FORWARD -
:KUBE-FIREWALL -
:KUBE-PROXY-FIREWALL -
-A INPUT -m conntrack --ctstate NEW -j KUBE-PROXY-FIREWALL
-A INPUT -j KUBE-NODEPORTS
-A INPUT -m conntrack --ctstate NEW -j KUBE-EXTERNAL-SERVICES
-A INPUT -j KUBE-FIREWALL
-A FORWARD -m conntrack --ctstate NEW -j KUBE-PROXY-FIREWALL
-A FORWARD -j KUBE-FORWARD
-A FORWARD -m conntrack --ctstate NEW -j KUBE-SERVICES
-A FORWARD -m conntrack --ctstate NEW -j KUBE-EXTERNAL-SERVICES
-A OUTPUT -m conntrack --ctstate NEW -j KUBE-PROXY-FIREWALL
-A OUTPUT -m conntrack --ctstate NEW -j KUBE-SERVICES
-A OUTPUT -j KUBE-FIREWALL
-A KUBE-FIREWALL ! -s 127.0.0.0/8 -d 127.0.0.0/8 -m conntrack ! --ctstate RELATED,ESTABLISHED,DNAT -j DROP
-A KUBE-FORWARD -m conntrack --ctstate INVALID -j DROP
-A KUBE-FORWARD -m mark --mark 0x4000/0x4000 -j ACCEPT
-A KUBE-FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
%sCOMMIT
*nat
:KUBE-SERVICES -
:KUBE-NODEPORTS -
:KUBE-MARK-MASQ -
:KUBE-POSTROUTING -
%s-A PREROUTING -j KUBE-SERVICES
-A OUTPUT -j KUBE-SERVICES
-A POSTROUTING -j KUBE-POSTROUTING
-A KUBE-MARK-MASQ -j MARK --or-mark 0x4000
-A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN
-A KUBE-POSTROUTING -j MARK --xor-mark 0x4000
-A KUBE-POSTROUTING -j MASQUERADE --random-fully
%s-A KUBE-SERVICES -m addrtype --dst-type LOCAL -j KUBE-NODEPORTS
COMMIT
`, &filter, &chains, &nat)
}

// nftablesRules is iptablesRules for the nftables mode, which finds a Service in a verdict map.
func nftablesRules(count int) string {
	const perService = 8
	var text strings.Builder
	add := func(kind, format string, args ...any) {
		fmt.Fprintf(&text, "add "+kind+" ip kube-proxy "+format+"\n", args...)
	}
	for _, s := range services(count / perService) {
		add("element", "cluster-ips { %s }", s.clusterIP)
		if len(s.endpoints) == 0 {
			add("element", "no-endpoint-services { %s . tcp . 80 comment %q : goto reject-chain }", s.clusterIP, s.name)
			continue
		}
		suffix := strings.Replace(s.name, ":", "/tcp/", 1)
		var choices []string
		for i, endpoint := range s.endpoints {
			chain := fmt.Sprintf("endpoint-%s-%s__%s/%d", digest(s.name + endpoint)[:8], suffix, endpoint, podPort)
			add("chain", "%s", chain)
			add("rule", "%s ip saddr %s jump mark-for-masquerade", chain, endpoint)
			add("rule", "%s meta l4proto tcp dnat to %s:%d", chain, endpoint, podPort)
			choices = append(choices, fmt.Sprintf("%d : goto %s", i, chain))
		}
		suffix = s.id[:8] + "-" + suffix
		add("chain", "service-%s", suffix)
		add("rule", "service-%s ip daddr %s tcp dport 80 ip saddr != %s jump mark-for-masquerade", suffix, s.clusterIP, podNetwork)
		add("rule", "service-%s numgen random mod %d vmap { %s }", suffix, len(choices), strings.Join(choices, ", "))
		add("element", "service-ips { %s . tcp . 80 : goto service-%s }", s.clusterIP, suffix)
		if s.nodePort != 0 {
			add("chain", "external-%s", suffix)
			add("rule", "external-%s jump mark-for-masquerade", suffix)
			add("rule", "external-%s goto service-%[1]s", suffix)
			add("element", "service-nodeports { tcp . %d : goto external-%s }", s.nodePort, suffix)
		}
	}
	return fmt.Sprintf(`table ip kube-proxy {
	set cluster-ips { type ipv4_addr; }
	set nodeport-ips { type ipv4_addr; elements = { %s }; }
	map firewall-ips { type ipv4_addr . inet_proto . inet_service : verdict; }
	map service-ips { type ipv4_addr . inet_proto . inet_service : verdict; }
	map service-nodeports { type inet_proto . inet_service : verdict; }
	map no-endpoint-services { type ipv4_addr . inet_proto . inet_service : verdict; }
	map no-endpoint-nodeports { type inet_proto . inet_service : verdict; }
	chain reject-chain { reject; }
	chain mark-for-masquerade { mark set mark or 0x4000; }
	chain masquerading { mark and 0x4000 == 0 return; mark set mark xor 0x4000; masquerade fully-random; }
	chain firewall-check { ip daddr . meta l4proto . th dport vmap @firewall-ips; }
	chain service-endpoints-check { ip daddr . meta l4proto . th dport vmap @no-endpoint-services; }
	chain nodeport-endpoints-check { ip daddr @nodeport-ips meta l4proto . th dport vmap @no-endpoint-nodeports; }
	chain cluster-ips-check { ip daddr @cluster-ips reject; ip daddr %s drop; }
	chain services {
		ip daddr . meta l4proto . th dport vmap @service-ips
		ip daddr @nodeport-ips meta l4proto . th dport vmap @service-nodeports
	}
	chain filter-prerouting { type filter hook prerouting priority -110; ct state new jump firewall-check; }
	chain filter-input { type filter hook input priority -110; ct state new jump nodeport-endpoints-check; ct state new jump service-endpoints-check; }
	chain filter-forward { type filter hook forward priority -110; ct state new jump service-endpoints-check; ct state new jump cluster-ips-check; }
	chain filter-output { type filter hook output priority -110; ct state new jump service-endpoints-check; ct state new jump firewall-check; }
	chain filter-output-post-dnat { type filter hook output priority -90; ct state new jump cluster-ips-check; }
	chain nat-prerouting { type nat hook prerouting priority -100; jump services; }
	chain nat-output { type nat hook output priority -100; jump services; }
	chain nat-postrouting { type nat hook postrouting priority 100; jump masquerading; }
}
%s`, lab.Mgmt(crowdedNode), serviceNetwork, &text)
}
