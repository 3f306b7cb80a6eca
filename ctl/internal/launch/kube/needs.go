package kube

import (
	"net"
	"slices"
	"strconv"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// Needs adds to a spec what the API shows that the cluster needs of the network between its nodes.
// The kubelets get half-open probes, like any service that was not asked for by its protocol.
func (c *Cluster) Needs(s *pb.Spec, withCandidates bool) {
	s.Remarks = append(s.Remarks, "With no --profile or --port, the nodes are checked on what the cluster shows that it needs: "+
		"the kubelet's port from each Node, the API servers from the Service kubernetes, and a tunnel that every node has.")
	callers := listing.ControlPlane
	if !slices.ContainsFunc(c.nodes, func(n node) bool { return slices.Contains(n.record.GetRoles(), listing.ControlPlane) }) {
		callers = "all" // Any of them may run the metrics server, or the control plane's way in.
		s.Remarks = append(s.Remarks, "No Node is of the control plane, as in a managed cluster, so no probe is sent from there.")
	}
	kubelets := each.GroupBy(c.nodes, node.kubeletPort)
	for _, alike := range kubelets {
		add := func(from string, to []string, expect pb.Expectation) {
			s.Rules = append(s.Rules, &pb.Rule{
				From: []string{from}, To: to, Ports: []string{strconv.Itoa(int(alike.Key))}, Expect: expect,
				Purpose: "kubelet", Origin: "the Nodes' status", FromProfile: true,
			})
		}
		serving := []string{"joined"}
		if len(kubelets) > 1 {
			serving = each.Map(alike.Items, func(n node) string { return n.Name })
		} else if withCandidates {
			add(callers, []string{"candidate"}, pb.Expectation_EXPECTATION_OPEN)
		}
		add(callers, serving, pb.Expectation_EXPECTATION_SERVING)
		if callers != "all" { // Workers may be kept from each other's kubelets. Where they are not, pods are tried there.
			add("joined", serving, pb.Expectation_EXPECTATION_EITHER)
		}
	}

	api := c.facts.GetApi()
	for _, backend := range each.Where(api.GetBackends(), (*pb.ClusterBackend).GetReady) {
		for _, p := range each.AtMost(1, api.GetPorts()) {
			s.Endpoints = append(s.Endpoints, &pb.ExternalEndpoint{
				From: []string{"all"}, OfCluster: true, Origin: "the Service default/kubernetes",
				Url: "tcp://" + net.JoinHostPort(backend.GetAddress(), strconv.Itoa(int(p.GetTargetPort()))),
			})
		}
	}
}

// TunnelRules returns a rule for the tunnel that the plug-in has built on every node that was reached.
func (l *Launch) TunnelRules() (rules []*pb.Rule) {
	reached := each.Where(l.places, func(p *place) bool { return p.host.described != nil })
	if len(reached) < 2 {
		return nil
	}
	facts := each.Index(l.facts.GetNodes(), (*pb.ClusterNode).GetName)
	var tunnels []*pb.Link
	for _, p := range reached {
		tunnels = append(tunnels, plainTunnels(p.host.described, facts[p.node.Name][0])...)
	}
	for _, alike := range each.GroupBy(tunnels, func(link *pb.Link) string { return link.GetTunnel().GetProtocol() }) {
		if len(alike.Items) == len(reached) {
			rules = append(rules, &pb.Rule{
				From: []string{"all"}, To: []string{"all"}, Ports: []string{alike.Key},
				Purpose: "pod network's tunnel", Origin: "the nodes' " + alike.Items[0].GetName(), FromProfile: true,
			})
		}
	}
	return rules
}

// plainTunnels returns a device for each kind of tunnel that is in use between the node's own
// addresses. One between other addresses may well be blocked between these.
func plainTunnels(host *pb.Host, facts *pb.ClusterNode) []*pb.Link {
	own := each.Set(facts.GetInternalAddresses())
	if slices.ContainsFunc(facts.GetPluginAddresses(), func(a *pb.PluginAddress) bool { return !own[a.GetAddress()] }) {
		return nil
	}
	// A plug-in that encrypts sends its tunnel through WireGuard, or leaves it idle.
	if slices.ContainsFunc(host.GetLinks(), func(link *pb.Link) bool { return link.GetDriver() == "wireguard" && link.GetUp() }) {
		return nil
	}
	plain := each.Where(host.GetLinks(), func(link *pb.Link) bool {
		tunnel := link.GetTunnel()
		if tunnel.GetProtocol() == "" || !link.GetUp() || tunnel.GetLocal() != "" && !own[tunnel.GetLocal()] {
			return false
		}
		return tunnel.GetExternal() || slices.ContainsFunc(host.GetRoutes(), func(route *pb.Route) bool {
			return topology.LeadsBy(route, link) && route.GetType() == "unicast" && topology.DestinationOf(route).Addr().IsGlobalUnicast()
		})
	})
	kinds := each.GroupBy(plain, func(link *pb.Link) string { return link.GetTunnel().GetProtocol() })
	return each.Map(kinds, func(kind each.Group[string, *pb.Link]) *pb.Link { return kind.Items[0] })
}
