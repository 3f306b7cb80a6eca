package plan

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// The families of profiles. A profile's name is its family's, alone or before a hyphen.
var (
	kubernetesFamilies = []string{"kubeadm", "kubespray", "k3s", "k0s", "rke1", "rke2", "talos", "openshift"}
	podNetworkFamilies = []string{"flannel", "calico", "cilium", "kube-router"}
)

// podNetworkExtras is the profiles of those families that carry no pod's traffic.
var podNetworkExtras = []string{"calico-typha", "cilium-health"}

func inFamily(profile string, families []string) bool {
	return slices.ContainsFunc(families, func(family string) bool { return profile == family || strings.HasPrefix(profile, family+"-") })
}

// Uses reports whether the spec has a profile of any of some families, as "k3s-base" is of "k3s".
func (s *Scope) Uses(families ...string) bool {
	return slices.ContainsFunc(s.Spec.GetProfiles(), func(profile string) bool { return inFamily(profile, families) })
}

// IsKubernetes reports whether the profiles are those of a Kubernetes cluster.
func (s *Scope) IsKubernetes() bool {
	return s.Uses(kubernetesFamilies...) || s.Uses(podNetworkFamilies...)
}

// From reports whether the rule comes from a profile of any of some families.
func (r Rule) From(families ...string) bool {
	return r.GetFromProfile() && inFamily(strings.TrimPrefix(r.GetOrigin(), "profile "), families)
}

// OfKubernetes reports whether the rule comes from the profile of a Kubernetes platform or of its pod network.
func (r Rule) OfKubernetes() bool {
	return r.From(kubernetesFamilies...) || r.From(podNetworkFamilies...)
}

// Podless returns the hosts that the platform keeps for etcd or its controllers, and gives no kubelet.
func (p *Policy) Podless() *roster.Set {
	if !p.Uses(kubernetesFamilies...) {
		return nil
	}
	podless := p.Select("etcd", "controller")
	for _, rule := range p.Rules {
		if rule.GetFromProfile() && rule.GetPurpose() == "kubelet" {
			podless = podless.Without(rule.Destinations)
		}
	}
	return podless
}

func (p *Policy) sparePodlessHosts() {
	podless := p.Podless()
	for i := range p.Rules {
		if rule := &p.Rules[i]; rule.From(podNetworkFamilies...) || rule.From("metallb") {
			rule.Sources, rule.Destinations = rule.Sources.Without(podless), rule.Destinations.Without(podless)
		}
	}
}

// podNetworkNotes says where the profiles may not be those of the cluster's pod network.
func (p *Policy) podNetworkNotes() []string {
	switch {
	case slices.Contains(p.Spec.GetProfiles(), "calico"):
		return []string{"The profile calico checks BGP and IP-in-IP, as calico.yaml sets them up. " +
			"For Calico's operator give calico-operator, for VXLAN alone calico-vxlan, and to confirm this mode calico-ipip."}
	case p.Uses(kubernetesFamilies...) && len(p.Spec.GetDoubts()) == 0 && !slices.ContainsFunc(p.Rules, Rule.mayCarryPods):
		return []string{"The network plug-in's ports are not checked. Add its profile, such as calico-vxlan, cilium or flannel; `probemeshctl profiles` lists them."}
	default:
		return nil
	}
}

// mayCarryPods takes a tunnel or a single UDP port for a pod network's, wherever it is asked for.
func (r Rule) mayCarryPods() bool {
	if r.From(podNetworkFamilies...) {
		return !r.From(podNetworkExtras...)
	}
	return (r.OfKubernetes() || !r.GetFromProfile()) && slices.ContainsFunc(r.Ranges, func(ports port.Range) bool {
		first := port.Port{Protocol: ports.Protocol, Number: ports.First}
		return first.IsTunnel() || first.IsUDP() && ports.Len() == 1
	})
}
