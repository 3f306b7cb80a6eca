package ansible

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	kubernetesAPIPort = 6443
	openShift3APIPort = 8443
)

// cluster gathers what the variables of Kubespray, the k3s and RKE2 playbooks and openshift-ansible
// say of the cluster as a whole.
type cluster struct {
	*listing.Listing
	taken    map[string]bool
	portFrom string
}

func (c *cluster) take(s *scope) {
	port := c.takeAPIPort(s)
	if s.vars["openshift_deployment_type"].text != "" || s.vars["openshift_master_cluster_hostname"].text != "" {
		port = cmp.Or(port, openShift3APIPort)
	}
	for _, name := range []string{"loadbalancer_apiserver", "api_endpoint", "apiserver_endpoint", "rke2_api_ip", "openshift_master_cluster_hostname"} {
		c.takeEndpoint(s, name, cmp.Or(port, kubernetesAPIPort))
	}

	c.takeVIP(s, "apiserver_endpoint")
	c.takeVIP(s, "openshift_master_cluster_vip")
	if s.flag("kube_vip_enabled", true) {
		c.takeVIP(s, "kube_vip_address")
	}

	c.takeRanges(s, "cluster_cidr", "service_cidr")
	c.takeRanges(s, "osm_cluster_network_cidr", "openshift_portal_net")
	// Kubespray's sample sets the ranges of both families, whichever are in use.
	if s.flag("ipv4_stack", true) {
		c.takeRanges(s, "kube_pods_subnet", "kube_service_addresses")
	}
	if s.flag("ipv6_stack", s.flag("enable_dual_stack_networks", false)) {
		c.takeRanges(s, "kube_pods_subnet_ipv6", "kube_service_addresses_ipv6")
	}
}

// isNew reports whether a fact is met for the first time. Every host repeats its groups' variables.
func (c *cluster) isNew(fact string) bool {
	repeated := c.taken[fact]
	c.taken[fact] = true
	return !repeated
}

func (c *cluster) takeAPIPort(s *scope) uint16 {
	name, v := s.get("kube_apiserver_port", "api_port", "openshift_master_api_port")
	switch port := s.port(name); {
	case port == 0:
	case c.APIPort == 0:
		c.APIPort, c.portFrom = port, v.origin
	case c.APIPort != port && s.err == nil:
		s.err = fmt.Errorf("%s: the API port is %d here and %d at %s; make them agree, or give each cluster its own inventory", v.origin, port, c.APIPort, c.portFrom)
	}
	return c.APIPort
}

func (c *cluster) takeEndpoint(s *scope, name string, port uint16) {
	host, v := s.host(name), s.vars[name]
	if host == "" || listing.IsLocal(host) {
		return
	}
	if v.port != "" {
		var ok bool
		if port, ok = listing.ParsePort(v.port); !ok {
			s.refuse(name+".port", v, "a port from 1 to 65535")
		}
	}
	url := "tcp://" + net.JoinHostPort(strings.ToLower(host), strconv.Itoa(int(port)))
	if c.isNew(name + host + v.port) {
		c.Endpoints = append(c.Endpoints, &pb.ExternalEndpoint{From: []string{"all"}, Url: url, OfCluster: true, Origin: v.origin})
	}
}

func (c *cluster) takeVIP(s *scope, name string) {
	if address, ok := listing.ParseAddress(s.host(name)); ok && c.isNew(address.String()) {
		c.VIPs = append(c.VIPs, address.String())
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
