package kube

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// survey completes the facts with what the probe pods are to call.
func (l *Launch) survey(ctx context.Context) {
	l.facts.PodPort = podPort
	probed := each.Where(l.places, (*place).hasProbePod)
	if len(probed) == 0 {
		return
	}
	if err := l.expose(ctx, probed); err != nil {
		l.gap(pb.ClusterPart_CLUSTER_PART_OWN_SERVICE, err)
	}
	if err := l.findDNS(ctx, probed[0].probe); err != nil {
		l.gap(pb.ClusterPart_CLUSTER_PART_DNS, err)
	}
	if err := cmp.Or(l.findPolicies(ctx), l.findPluginPolicies(ctx)); err != nil {
		l.gap(pb.ClusterPart_CLUSTER_PART_POLICIES, err)
	}
}

// findDNS goes by what a kubelet has told a probe pod.
func (l *Launch) findDNS(ctx context.Context, asker *agent) error {
	dns := &pb.ClusterDns{Domain: clusterDomain(asker.search, l.namespace)}
	service, err := l.client.dnsService(ctx, asker.nameServers)
	if service != nil {
		dns.Service, err = l.client.withBackends(ctx, service)
	}
	if dns.GetService() != nil || dns.GetDomain() != "" {
		l.facts.Dns = dns
	}
	return err
}

// clusterDomain takes the first, since the node's own follow, and it may be a guest of another cluster.
func clusterDomain(search []string, namespace string) string {
	for _, suffix := range search {
		if domain, found := strings.CutPrefix(suffix, namespace+".svc."); found && topology.IsHostName(domain) {
			return strings.TrimSuffix(domain, ".")
		}
	}
	return ""
}

// isLabelledDNS knows the Service where an installer, such as Kubespray or RKE2, has named it otherwise.
func isLabelledDNS(service *corev1.Service) bool {
	app := service.Labels["k8s-app"]
	return (app == "kube-dns" || app == "coredns") && !slices.Contains(service.Spec.ClusterIPs, corev1.ClusterIPNone) &&
		slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == 53 })
}

// dnsService returns the Service that pods ask or, if they ask a cache on their node, the usual one.
// It returns nil if there is neither.
func (c *Client) dnsService(ctx context.Context, nameServers []string) (*corev1.Service, error) {
	var usual *corev1.Service
	var denied error
	for _, home := range []struct{ namespace, name string }{{"kube-system", "kube-dns"}, {"openshift-dns", "dns-default"}} {
		var list corev1.ServiceList
		if err := c.get(ctx, pathOf(core, home.namespace, "services"), nil, &list); !apierrors.IsNotFound(err) {
			denied = cmp.Or(denied, err)
		}
		for _, service := range list.Items {
			if slices.ContainsFunc(service.Spec.ClusterIPs, func(address string) bool { return slices.Contains(nameServers, address) }) {
				return &service, nil
			}
			if service.Name == home.name || usual == nil && isLabelledDNS(&service) {
				usual = &service
			}
		}
		if usual != nil {
			return usual, nil
		}
	}
	return nil, denied
}

func (c *Client) readService(ctx context.Context, namespace, name string) (*pb.ClusterService, error) {
	var service corev1.Service
	if err := c.get(ctx, pathOf(core, namespace, "services")+"/"+name, nil, &service); err != nil {
		return nil, err
	}
	return c.withBackends(ctx, &service)
}

// endpointSlice is what is read of a discovery.k8s.io/v1 EndpointSlice.
type endpointSlice struct {
	AddressType string
	Ports       []struct {
		Name string
		Port uint32
	}
	Endpoints []struct {
		Addresses  []string
		NodeName   string
		TargetRef  corev1.ObjectReference
		Conditions struct{ Ready *bool } // Unknown counts as ready.
	}
}

func (c *Client) withBackends(ctx context.Context, service *corev1.Service) (*pb.ClusterService, error) {
	var list struct{ Items []endpointSlice }
	query := url.Values{"labelSelector": {"kubernetes.io/service-name=" + service.Name}}
	if err := c.get(ctx, pathOf(discovery, service.Namespace, "endpointslices"), query, &list); err != nil {
		return nil, err
	}
	described := &pb.ClusterService{
		Namespace: service.Namespace, Name: service.Name,
		Addresses: each.Where(service.Spec.ClusterIPs, func(address string) bool { return address != corev1.ClusterIPNone }),
	}
	targets := map[string]uint32{}
	for _, slice := range each.Where(list.Items, func(s endpointSlice) bool { return s.AddressType != "FQDN" }) {
		for _, p := range slice.Ports {
			targets[p.Name] = p.Port
		}
		for _, e := range slice.Endpoints {
			for _, address := range each.AtMost(1, e.Addresses) { // No proxy uses the others.
				ready := e.Conditions.Ready == nil || *e.Conditions.Ready
				described.Backends = append(described.Backends, &pb.ClusterBackend{Address: address, Node: e.NodeName, Pod: e.TargetRef.Name, Ready: ready})
			}
		}
	}
	slices.SortFunc(described.Backends, func(a, b *pb.ClusterBackend) int { return cmp.Compare(a.GetAddress(), b.GetAddress()) })
	described.Backends = slices.CompactFunc(described.Backends, func(a, b *pb.ClusterBackend) bool { return a.GetAddress() == b.GetAddress() })
	for _, p := range service.Spec.Ports {
		if p.Protocol != corev1.ProtocolSCTP {
			described.Ports = append(described.Ports, &pb.ClusterServicePort{
				Udp: p.Protocol == corev1.ProtocolUDP, Port: uint32(p.Port), TargetPort: targets[p.Name], NodePort: uint32(p.NodePort),
			})
		}
	}
	return described, nil
}
