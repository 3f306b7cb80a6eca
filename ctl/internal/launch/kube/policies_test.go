package kube

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/netpol"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestPoliciesAsPeopleWriteThem(t *testing.T) {
	probes := &party{namespace: "team", labels: labels.Set{"app": "probemesh"}, namespaceLabels: labels.Set{"name": "team"}}
	dns := &party{namespace: "kube-system", labels: labels.Set{"k8s-app": "kube-dns"}, namespaceLabels: labels.Set{"name": "kube-system"},
		ports: []corev1.ContainerPort{{Name: "dns", ContainerPort: 53, Protocol: corev1.ProtocolUDP}}}
	pod, server := netpol.End{Party: netpol.ProbePod}, netpol.End{Party: netpol.DNSPod}
	api := netpol.End{Addr: netip.MustParseAddr("192.0.2.1")}
	const egress = "policyTypes: [Egress], egress: "
	for _, test := range []struct {
		namespace, spec string
		to              netpol.End
		port            port.Port
		denied          bool
	}{
		{"team", "podSelector: {}, policyTypes: [Ingress]", pod, port.TCP(9047), true},
		{"team", "podSelector: {}, policyTypes: [Ingress]", server, port.UDP(53), false},
		{"team", "podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress]", pod, port.TCP(9047), false},
		{"team", "podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}, policyTypes: [Ingress]", pod, port.TCP(9047), true},
		{"team", "policyTypes: [Ingress], ingress: [{}]", pod, port.UDP(9047), false},
		{"team", "policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]", pod, port.TCP(9047), false},
		{"team", egress + "[{to: [{podSelector: {}}]}]", server, port.UDP(53), true},
		{"team", egress + "[{to: [{namespaceSelector: {}}]}]", server, port.UDP(53), false},
		{"team", egress + "[{to: [{namespaceSelector: {}}]}]", api, port.TCP(6443), true},
		{"team", egress + "[{to: [{namespaceSelector: {matchLabels: {name: kube-system}}, podSelector: {matchLabels: {k8s-app: other}}}]}]", server, port.UDP(53), true},
		{"team", egress + "[{to: [{namespaceSelector: {matchLabels: {name: kube-system}}}, {podSelector: {matchLabels: {k8s-app: other}}}]}]", server, port.UDP(53), false},
		{"team", egress + "[{ports: [{port: 53}]}]", server, port.UDP(53), true},
		{"team", egress + "[{ports: [{port: 53}]}]", server, port.TCP(53), false},
		{"team", egress + "[{ports: [{port: dns, protocol: UDP}]}]", server, port.UDP(53), false},
		{"team", egress + "[{ports: [{port: http}]}]", pod, port.TCP(9047), true},
		{"team", egress + "[{ports: [{protocol: UDP}]}]", pod, port.UDP(9047), false},
		{"team", egress + "[{to: [{ipBlock: {cidr: 192.0.2.0/24}}], ports: [{port: 6000, endPort: 7000}]}]", api, port.TCP(6443), false},
		{"kube-system", "policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]", server, port.UDP(53), true},
		{"kube-system", "policyTypes: [Ingress], ingress: [{from: [{podSelector: {}}]}]", pod, port.UDP(9047), false},
	} {
		var policy networkPolicy
		if err := yaml.Unmarshal([]byte("{metadata: {name: p, namespace: "+test.namespace+"}, spec: {"+test.spec+"}}"), &policy); err != nil {
			t.Fatal(err)
		}
		cluster := &pb.Cluster{Policies: describePolicies([]networkPolicy{policy}, probes, dns)}
		if got := netpol.Denying(cluster, pod, test.to, test.port); len(got) > 0 != test.denied {
			t.Errorf("%s in %s, to %v on %s: denied by %v", test.spec, test.namespace, test.to, test.port, got)
		}
	}
}
