package netpol

import (
	"net/netip"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestDenying(t *testing.T) {
	probe, dns := End{ProbePod, netip.MustParseAddr("198.18.1.2")}, End{DNSPod, netip.MustParseAddr("198.18.2.9")}
	node := End{Outside, netip.MustParseAddr("192.0.2.1")}
	const in, out = `name: "in" selects_probe_pods: true ingress: true `, `name: "out" selects_probe_pods: true egress: true `
	for name, test := range map[string]struct {
		policies []string
		from, to End
		port     port.Port
		want     string
	}{
		"no policy":                       {nil, probe, probe, port.TCP(80), ""},
		"no rule":                         {[]string{in}, probe, probe, port.TCP(80), "a/in"},
		"the other direction":             {[]string{in}, probe, dns, port.UDP(53), ""},
		"both ends":                       {[]string{in, out}, probe, probe, port.TCP(80), "a/out a/in"},
		"one end allows":                  {[]string{in, out + `egress_rules {any_peer: true any_port: true}`}, probe, probe, port.TCP(80), "a/in"},
		"policies add up":                 {[]string{in, in + `ingress_rules {probe_pods: true any_port: true}`}, probe, probe, port.TCP(80), ""},
		"a selector is no node":           {[]string{in + `ingress_rules {probe_pods: true any_port: true}`}, node, probe, port.TCP(80), "a/in"},
		"a port":                          {[]string{out + `egress_rules {dns_pods: true ports: "53/udp"}`}, probe, dns, port.UDP(53), ""},
		"another protocol":                {[]string{out + `egress_rules {dns_pods: true ports: "53/udp"}`}, probe, dns, port.TCP(53), "a/out"},
		"a range":                         {[]string{out + `egress_rules {any_peer: true ports: "1-65535/tcp"}`}, probe, node, port.TCP(6443), ""},
		"peer and port of separate rules": {[]string{out + `egress_rules {dns_pods: true ports: "80/tcp"} egress_rules {probe_pods: true any_port: true}`}, probe, dns, port.TCP(53), "a/out"},
		"a block":                         {[]string{out + `egress_rules {blocks {prefix: "0.0.0.0/0"} any_port: true}`}, probe, node, port.TCP(6443), ""},
		"its exception":                   {[]string{out + `egress_rules {blocks {prefix: "0.0.0.0/0" except: "192.0.2.0/24"} any_port: true}`}, probe, node, port.TCP(6443), "a/out"},
		"a block is no pod":               {[]string{out + `egress_rules {blocks {prefix: "0.0.0.0/0"} any_port: true}`}, probe, dns, port.UDP(53), "a/out"},
		"a policy of the DNS pods":        {[]string{`name: "dns" selects_dns_pods: true ingress: true`}, probe, dns, port.UDP(53), "a/dns"},
	} {
		cluster := new(pb.Cluster)
		for _, text := range test.policies {
			policy := new(pb.NetworkPolicy)
			if err := prototext.Unmarshal([]byte(`namespace: "a" `+text), policy); err != nil {
				t.Fatal(err)
			}
			cluster.Policies = append(cluster.Policies, policy)
		}
		if got := strings.Join(Denying(cluster, test.from, test.to, test.port), " "); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
