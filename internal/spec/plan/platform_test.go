package plan_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/spec"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func underProfiles(t *testing.T, hosts []*pb.Host, profiles string) *plan.Policy {
	t.Helper()
	s := new(pb.Spec)
	if err := spec.Include(s, strings.Split(profiles, ",")...); err != nil {
		t.Fatal(err)
	}
	scope, err := plan.ParseScope(&pb.Request{Spec: s})
	if err != nil {
		t.Fatal(err)
	}
	policy, err := scope.Bind(fixture.Nodes(hosts))
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestANoteLeadsToThePodNetworksProfile(t *testing.T) {
	for profiles, want := range map[string]string{
		"kubeadm": "plug-in's ports are not checked", "openshift-base": "plug-in's ports are not checked",
		"kubeadm,calico-typha,metallb": "plug-in's ports are not checked", "kubeadm,calico": "calico-operator",
		"kubeadm,calico-ipip": "", "kubespray,calico": "", "kubeadm,flannel-host-gw": "", "rke2-wireguard": "", "k0s": "", "talos": "", "ceph": "",
	} {
		notes := strings.Join(underProfiles(t, fixture.Flat(2), profiles).Notes(), "\n")
		noted := strings.Contains(notes, "plug-in") || strings.Contains(notes, "calico")
		if noted != (want != "") || !strings.Contains(notes, want) {
			t.Errorf("%s: got %q, want %q", profiles, notes, want)
		}
	}
}

func TestAHostWithoutAKubeletIsNotOnThePodNetwork(t *testing.T) {
	hosts := fixture.Flat(3)
	hosts[0].Roles, hosts[1].Roles, hosts[2].Roles = []string{"control-plane"}, []string{"etcd"}, []string{"worker"}
	for profiles, want := range map[string][]string{"kubespray,cilium": {"n1", "n3"}, "k0s": {"n3"}, "k3s": {"n1", "n2", "n3"}} {
		policy := underProfiles(t, hosts, profiles)
		if got := policy.Names(policy.Rules[len(policy.Rules)-1].Destinations); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", profiles, got, want)
		}
	}
}

func TestADaemonMustServeOnlyWhereItsNodeIsDeclaredJoined(t *testing.T) {
	hosts := fixture.Flat(3)
	for _, host := range hosts {
		host.Roles, host.State = []string{"control-plane", "mon"}, pb.NodeState_NODE_STATE_JOINED
	}
	hosts[1].StateDeclared = true
	for _, profile := range []string{"etcd", "ceph", "swarm", "nomad", "consul"} {
		policy := underProfiles(t, hosts, profile)
		last := policy.Rules[len(policy.Rules)-1]
		if got := policy.Names(last.Destinations); last.GetExpect() != pb.Expectation_EXPECTATION_SERVING || !slices.Equal(got, []string{"n2"}) {
			t.Errorf("%s: %v selects %q", profile, last.Rule, got)
		}
	}
}
