package kube

import (
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestAPluginsOwnPoliciesLeaveThePoliciesUnknown(t *testing.T) {
	const one, none, forbidden = `{"items": [{"metadata": {"name": "deny"}}]}`, `{"items": []}`, ""
	for _, c := range []struct {
		device, path, body string
		unknown            bool
	}{
		{"cilium_host", "cilium.io/v2/ciliumclusterwidenetworkpolicies", one, true},
		{"cilium_host", "cilium.io/v2/ciliumclusterwidenetworkpolicies", none, false},
		{"cilium_host", "cilium.io/v2/ciliumclusterwidenetworkpolicies", forbidden, true},
		{"cilium_host", "cilium.io/v2/namespaces/team/ciliumnetworkpolicies", one, true},
		{"cilium_host", "cilium.io/v2/namespaces/kube-system/ciliumnetworkpolicies", one, true},
		{"cilium_host", "cilium.io/v2/namespaces/other/ciliumnetworkpolicies", one, false},
		{"ovn-k8s-mp0", "policy.networking.k8s.io/v1alpha1/adminnetworkpolicies", one, true},
		{"bpfin.cali", "crd.projectcalico.org/v1/globalnetworkpolicies", one, true},
		{"vxlan.calico", "crd.projectcalico.org/v1/globalnetworkpolicies", one, false}, // Its rules can be read.
	} {
		facts := &pb.Cluster{Dns: &pb.ClusterDns{Service: &pb.ClusterService{Namespace: "kube-system"}}}
		l := (&Cluster{client: clientOf(t, map[string]string{"/apis/" + c.path: c.body}), facts: facts}).NewLaunch(Work{})
		l.places = []*place{{host: new(agent)}, {host: &agent{described: &pb.Host{Links: []*pb.Link{{Name: c.device}}}}}}
		if err := l.findPluginPolicies(t.Context()); (err != nil) != c.unknown {
			t.Errorf("with %s, and %q at %s: got %v", c.device, c.body, c.path, err)
		}
	}
}
