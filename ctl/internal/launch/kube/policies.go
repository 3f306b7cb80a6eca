package kube

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

const networking = "/apis/networking.k8s.io/v1"

// networkPolicy is what is read of a networking.k8s.io/v1 NetworkPolicy. The API server fills in its types.
type networkPolicy struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		PodSelector     metav1.LabelSelector
		PolicyTypes     []string
		Ingress, Egress []policyRule
	}
}

type policyRule struct {
	From, To []policyPeer
	Ports    []policyPort
}

type policyPeer struct {
	PodSelector, NamespaceSelector *metav1.LabelSelector
	IPBlock                        *struct {
		CIDR   string
		Except []string
	}
}

type policyPort struct {
	Protocol corev1.Protocol
	Port     *intstr.IntOrString
	EndPort  int32
}

// party is what selectors see of the probe pods, or of the DNS pods. None matches the zero party.
type party struct {
	namespace               string
	labels, namespaceLabels labels.Set
	ports                   []corev1.ContainerPort
}

// findPolicies enters those that select the probe pods or the DNS pods. One DNS pod stands for all.
func (l *Launch) findPolicies(ctx context.Context) error {
	probes, dns := &party{namespace: l.namespace, labels: l.labels(probe)}, new(party)
	parties, service := []*party{probes}, l.facts.GetDns().GetService()
	pods := each.Where(service.GetBackends(), func(b *pb.ClusterBackend) bool { return b.GetReady() && b.GetPod() != "" })
	if len(pods) > 0 {
		dns.namespace, parties = service.GetNamespace(), append(parties, dns)
	}

	var policies []networkPolicy
	for _, namespace := range each.Distinct(parties, func(p *party) string { return p.namespace }) {
		var list struct{ Items []networkPolicy }
		if err := l.client.get(ctx, pathOf(networking, namespace, "networkpolicies"), nil, &list); err != nil {
			return err
		}
		policies = append(policies, list.Items...)
	}
	if len(policies) == 0 {
		return nil
	}
	for _, p := range parties {
		var namespace corev1.Namespace
		if err := l.client.get(ctx, core+"/namespaces/"+p.namespace, nil, &namespace); err != nil {
			return err
		}
		p.namespaceLabels = namespace.Labels
	}
	if len(pods) > 0 {
		var pod corev1.Pod
		if err := l.client.get(ctx, pathOf(core, dns.namespace, "pods")+"/"+pods[0].GetPod(), nil, &pod); err != nil {
			return err
		}
		dns.labels = pod.Labels
		for _, container := range pod.Spec.Containers {
			dns.ports = append(dns.ports, container.Ports...)
		}
	}
	l.facts.Policies = describePolicies(policies, probes, dns)
	return nil
}

func describePolicies(policies []networkPolicy, probes, dns *party) (described []*pb.NetworkPolicy) {
	for _, policy := range policies {
		home, spec := policy.Metadata.Namespace, policy.Spec
		subject := policyPeer{PodSelector: &spec.PodSelector}
		describe := func(rule policyRule) *pb.PolicyRule { return rule.describe(home, probes, dns) }
		message := &pb.NetworkPolicy{
			Namespace: home, Name: policy.Metadata.Name, SelectsProbePods: subject.takesIn(home, probes), SelectsDnsPods: subject.takesIn(home, dns),
			Ingress: slices.Contains(spec.PolicyTypes, "Ingress"), Egress: slices.Contains(spec.PolicyTypes, "Egress"),
			IngressRules: each.Map(spec.Ingress, describe), EgressRules: each.Map(spec.Egress, describe),
		}
		if message.GetSelectsProbePods() || message.GetSelectsDnsPods() {
			described = append(described, message)
		}
	}
	return described
}

func (r policyRule) describe(home string, probes, dns *party) *pb.PolicyRule {
	peers := slices.Concat(r.From, r.To)
	described := &pb.PolicyRule{AnyPeer: len(peers) == 0, AnyPort: len(r.Ports) == 0}
	for _, peer := range peers {
		if block := peer.IPBlock; block != nil {
			described.Blocks = append(described.Blocks, &pb.PolicyBlock{Prefix: block.CIDR, Except: block.Except})
			continue
		}
		described.ProbePods = described.GetProbePods() || peer.takesIn(home, probes)
		described.DnsPods = described.GetDnsPods() || peer.takesIn(home, dns)
	}
	for _, p := range r.Ports {
		described.Ports = append(described.Ports, p.describe(dns)...)
	}
	return described
}

// takesIn keeps to the policy's own namespace, unless the peer selects others.
func (peer policyPeer) takesIn(home string, p *party) bool {
	inNamespace := p.namespace == home
	if peer.NamespaceSelector != nil {
		inNamespace = p.namespace != "" && selects(peer.NamespaceSelector, p.namespaceLabels)
	}
	return inNamespace && (peer.PodSelector == nil || selects(peer.PodSelector, p.labels))
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

func (p policyPort) describe(dns *party) (ranges []string) {
	protocol := cmp.Or(p.Protocol, corev1.ProtocolTCP)
	between := func(first, last int32) string {
		return fmt.Sprintf("%d-%d/%s", first, last, strings.ToLower(string(protocol)))
	}
	switch {
	case protocol == corev1.ProtocolSCTP:
	case p.Port == nil:
		ranges = append(ranges, between(1, math.MaxUint16))
	case p.Port.Type == intstr.Int:
		ranges = append(ranges, between(p.Port.IntVal, max(p.Port.IntVal, p.EndPort)))
	default:
		for _, named := range dns.ports {
			if named.Name == p.Port.StrVal && cmp.Or(named.Protocol, corev1.ProtocolTCP) == protocol {
				ranges = append(ranges, between(named.ContainerPort, named.ContainerPort))
			}
		}
	}
	return ranges
}
