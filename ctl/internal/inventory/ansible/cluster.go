package ansible

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	kubernetesAPIPort = 6443
	openShift3APIPort = 8443
)

var apiPortNames = []string{"kube_apiserver_port", "api_port", "openshift_master_api_port"}

// cluster gathers what the variables of Kubespray, the k3s and RKE2 playbooks and openshift-ansible
// say of the cluster as a whole.
type cluster struct {
	*listing.Listing
	taken map[string]bool
	nodes map[string]bool // their names in lower case, and their addresses
}

func (inv *inventory) newCluster() *cluster {
	c := &cluster{Listing: &inv.result, taken: inv.taken, nodes: map[string]bool{}}
	for _, h := range c.Hosts {
		for _, text := range slices.Concat([]string{h.Name}, h.Addresses, h.OtherAddresses) {
			c.nodes[strings.ToLower(text)] = true
		}
	}
	return c
}

func (c *cluster) take(s *scope) {
	port := c.takeAPIPort(s, apiPortNames...)
	if s.has("openshift_deployment_type", "openshift_master_cluster_hostname") {
		port = cmp.Or(port, openShift3APIPort)
	}
	port = cmp.Or(port, kubernetesAPIPort)
	c.takeBalancer(s, port)
	for _, name := range []string{"api_endpoint", "apiserver_endpoint", "rke2_api_ip", "rke2_kubernetes_api_server_host", "openshift_master_cluster_hostname"} {
		c.takeEndpoint(s, name, port)
	}

	c.takeVIP(s, "apiserver_endpoint")
	c.takeVIP(s, "openshift_master_cluster_vip")
	if s.flag("rke2_ha_mode", false) && (s.flag("rke2_ha_mode_keepalived", true) || s.flag("rke2_ha_mode_kubevip", false)) {
		c.takeNodeVIP(s, "rke2_api_ip")
	}
	if s.flag("kube_vip_enabled", true) {
		c.takeNodeVIP(s, "kube_vip_address")
	}
	if s.flag("kube_vip_enabled", true) && s.flag("kube_vip_controlplane_enabled", false) {
		c.takeEndpoint(s, "kube_vip_address", port)
	}

	c.takeRanges(s, "cluster_cidr", "service_cidr")
	c.takeRanges(s, "rke2_cluster_cidr", "rke2_service_cidr")
	c.takeRanges(s, "osm_cluster_network_cidr", "openshift_portal_net")
	// Kubespray's sample sets the ranges of both families, whichever are in use.
	if s.flag("ipv4_stack", true) {
		c.takeRanges(s, "kube_pods_subnet", "kube_service_addresses")
	}
	if s.hasIPv6() {
		c.takeRanges(s, "kube_pods_subnet_ipv6", "kube_service_addresses_ipv6")
	}
}

// isNew reports whether a fact is met for the first time. Every host repeats its groups' variables.
func (c *cluster) isNew(fact string) bool {
	repeated := c.taken[fact]
	c.taken[fact] = true
	return !repeated
}

func (c *cluster) takeAPIPort(s *scope, names ...string) uint16 {
	name, v := s.get(names...)
	switch port := s.port(name); {
	case port == 0:
	case c.APIPort == 0:
		c.APIPort, s.inv.portFrom = port, v.origin
		c.Learn("API port", strconv.Itoa(int(port)), v.origin)
	case c.APIPort != port && s.err == nil:
		s.err = fmt.Errorf("%s: the API port is %d here and %d at %s; make them agree, or give each cluster its own inventory", v.origin, port, c.APIPort, s.inv.portFrom)
	}
	return c.APIPort
}

// takeBalancer prefers the address of Kubespray's balancer to its name, which the playbook may be the first to make known.
func (c *cluster) takeBalancer(s *scope, port uint16) {
	const balancer, domain = "loadbalancer_apiserver", "apiserver_loadbalancer_domain_name"
	if !s.has(balancer) {
		return
	}
	name, _ := s.get(balancer+".address", balancer, domain)
	earlier := len(c.Endpoints)
	c.takeEndpoint(s, name, cmp.Or(s.port(balancer+".port"), port))
	if host := s.hostName(domain); host != "" && name != domain {
		c.Learn("API name", host+", checked by its address", s.value(domain).origin)
		for _, endpoint := range c.Endpoints[earlier:] { // A finding then has the name that the nodes' logs show.
			endpoint.Origin += " (" + host + ")"
		}
	}
}

func (c *cluster) takeEndpoint(s *scope, name string, port uint16) {
	host := s.hostName(name)
	url := "tcp://" + net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(port)))
	if host == "" || listing.IsLocal(host) || !c.isNew(name+host) {
		return
	}
	origin := s.value(name).origin
	c.Learn("API address", strings.TrimPrefix(url, "tcp://"), origin)
	if !c.isNode(host) || port != cmp.Or(c.APIPort, kubernetesAPIPort) { // The rules check a node's own API port.
		c.Endpoints = append(c.Endpoints, &pb.ExternalEndpoint{From: []string{"all"}, Url: url, OfCluster: true, KubernetesApi: true, Origin: origin})
	}
}

// isNode reports whether a name or an address is one by which the inventory knows a node.
func (c *cluster) isNode(text string) bool { return c.nodes[strings.ToLower(text)] }

func (c *cluster) takeVIP(s *scope, name string) {
	if address, ok := listing.ParseAddress(s.hostName(name)); ok && c.isNew(address.String()) && !c.isNode(address.String()) {
		c.VIPs = append(c.VIPs, address.String())
		c.Learn("virtual IP", address.String(), s.value(name).origin)
	}
}

// takeNodeVIP is for one that keepalived or kube-vip on the nodes will hold.
func (c *cluster) takeNodeVIP(s *scope, name string) {
	c.takeVIP(s, name)
	if address, ok := listing.ParseAddress(s.hostName(name)); ok && c.isNew("held "+address.String()) {
		c.NodeVIPs = append(c.NodeVIPs, address.String())
	}
}

func (c *cluster) takeRanges(s *scope, pods, services string) {
	c.takeRange(s, pods, pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS)
	c.takeRange(s, services, pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES)
}

func (c *cluster) takeRange(s *scope, name string, kind pb.ClusterRangeKind) {
	_, v := s.get(name)
	for text := range strings.FieldsSeq(strings.ReplaceAll(v.text, ",", " ")) {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			s.refuse(name, v, "a prefix such as 10.244.0.0/16")
		} else if cidr := prefix.Masked().String(); c.isNew(kind.String() + cidr) {
			c.ClusterRanges = append(c.ClusterRanges, &pb.ClusterRange{Cidr: cidr, Kind: kind, Origin: v.origin})
		}
	}
}
