package kube

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// policyKind is a kind of policy beyond NetworkPolicy.
type policyKind struct {
	group, resource string
	namespaced      bool
}

// pluginPolicies has the plug-ins that enforce policies where no rule can be read, by a device of theirs.
var pluginPolicies = []struct {
	device string
	kinds  []policyKind
}{
	{"cilium_host", []policyKind{{"cilium.io/v2", "ciliumnetworkpolicies", true}, {"cilium.io/v2", "ciliumclusterwidenetworkpolicies", false}}},
	{"bpfin.cali", []policyKind{{"crd.projectcalico.org/v1", "networkpolicies", true}, {"crd.projectcalico.org/v1", "globalnetworkpolicies", false}}},
	{"antrea-gw0", []policyKind{{"crd.antrea.io/v1beta1", "networkpolicies", true}, {"crd.antrea.io/v1beta1", "clusternetworkpolicies", false}}},
	{"ovn-k8s-mp0", []policyKind{{"k8s.ovn.org/v1", "egressfirewalls", true}}},
}

// adminPolicies is the kinds that any of those plug-ins may enforce too.
var adminPolicies = []policyKind{
	{"policy.networking.k8s.io/v1alpha1", "adminnetworkpolicies", false},
	{"policy.networking.k8s.io/v1alpha1", "baselineadminnetworkpolicies", false},
}

// findPluginPolicies returns an error if such a policy may apply to the probe pods or the DNS pods.
// What it allows is not worked out, so the policies are then unknown.
func (l *Launch) findPluginPolicies(ctx context.Context) error {
	var kinds []policyKind
	for _, plugin := range pluginPolicies {
		if l.hasDevice(plugin.device) {
			kinds = slices.Concat(kinds, plugin.kinds, adminPolicies)
		}
	}
	namespaces := []string{l.namespace}
	if dns := l.facts.GetDns().GetService(); dns != nil {
		namespaces = append(namespaces, dns.GetNamespace())
	}
	for _, kind := range each.Unique(kinds) {
		for _, path := range each.Distinct(namespaces, kind.path) {
			var list metav1.PartialObjectMetadataList
			if err := l.client.get(ctx, path, url.Values{"limit": {"1"}}, &list); err != nil && !apierrors.IsNotFound(err) {
				return err
			}
			if len(list.Items) > 0 {
				return fmt.Errorf("the plug-in has policies of its own, such as %s among its %s", list.Items[0].Name, kind.resource)
			}
		}
	}
	return nil
}

func (k policyKind) path(namespace string) string {
	if k.namespaced {
		return pathOf("/apis/"+k.group, namespace, k.resource)
	}
	return "/apis/" + k.group + "/" + k.resource
}

func (l *Launch) hasDevice(name string) bool {
	return slices.ContainsFunc(l.places, func(p *place) bool {
		return slices.ContainsFunc(p.host.described.GetLinks(), func(link *pb.Link) bool { return link.GetName() == name })
	})
}
