package ansible

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The names and defaults in this file are those of roles/kubespray_defaults and roles/network_plugin
// in https://github.com/kubernetes-sigs/kubespray.

const kubesprayCluster = "k8s_cluster"

func (inv *inventory) kubesprayControlPlane() *group {
	return inv.filled("kube_control_plane", "kube-master")
}

// addKubesprayGroups makes the groups that the playbook makes as it starts, so that their variables count.
func (inv *inventory) addKubesprayGroups() error {
	control := inv.kubesprayControlPlane()
	if inv.kubespray = control != nil; !inv.kubespray {
		return nil
	}
	if inv.dir == "" && inv.filled(kubesprayCluster, "k8s-cluster") == nil {
		inv.result.Deployment.Doubt(control.origin, false, "Kubespray's settings in group_vars/%s cannot be seen from here; give --inventory the folder", kubesprayCluster)
	}
	implied := inv.groups[kubesprayCluster] == nil
	cluster, err := inv.group(kubesprayCluster, control.origin)
	if err != nil {
		return err
	}
	cluster.implied = implied
	for _, name := range []string{control.name, "kube_node", "kube-node", "calico_rr", "calico-rr"} {
		if g := inv.filled(name); g != nil {
			for _, h := range inv.hostsOf(g) {
				h.parents[cluster] = true
			}
		}
	}
	return nil
}

func (in *installer) readKubespray() {
	in.is("Kubespray", "kubespray", in.inv.kubesprayControlPlane().origin)
	in.groups = []string{kubesprayCluster, "k8s-cluster", "calico_rr", "calico-rr"}

	plugin := in.choice("kube_network_plugin", "calico")
	switch in.prefixes = []string{strings.ReplaceAll(plugin.text, "-", "_") + "_"}; plugin.text {
	case "calico":
		in.readCalico(plugin.origin)
	case "flannel":
		in.readFlannel(plugin.origin)
	case "cilium":
		in.readCilium(plugin.origin)
	case "kube-router":
		in.use(plugin.origin, "kube-router")
	default:
		in.unsupported("kube_network_plugin", plugin)
	}
	in.moveNodePorts(in.get("kube_apiserver_node_port_range"))

	if origin := in.enabled("metallb_enabled"); origin != "" && in.flag("metallb_speaker_enabled", true) {
		in.Deployment.AddOns = append(in.Deployment.AddOns, listing.Choice{Profile: "metallb", Origin: origin})
		in.move("metallb_memberlist_port", "metallb", 7946)
	}
	if origin := in.enabled("etcd_events_cluster_enabled"); origin != "" {
		in.needEtcd(origin, "etcd clients, for events", "2383/tls", listing.ControlPlane, listing.Etcd)
		in.needEtcd(origin, "etcd peers, for events", "2382/tls", listing.Etcd)
	}
	in.notChecked("cilium_deploy_additionally", "kube_network_plugin_multus", "kube_vip_bgp_enabled", "http_proxy", "https_proxy")

	if in.flag("ipv4_stack", true) {
		in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "10.233.64.0/18", "kube_pods_subnet")
		in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "10.233.0.0/18", "kube_service_addresses")
	}
	if in.hasIPv6() {
		in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "fd85:ee78:d8a6:8607::1:0/112", "kube_pods_subnet_ipv6")
		in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "fd85:ee78:d8a6:8607::1000/116", "kube_service_addresses_ipv6")
	}
}

func (s *scope) hasIPv6() bool {
	return s.flag("ipv6_stack", s.flag("enable_dual_stack_networks", false))
}

func (in *installer) readCalico(origin string) {
	ipip, vxlan := in.calicoMode("calico_ipip_mode", "never"), in.calicoMode("calico_vxlan_mode", "always")
	backend := in.choice("calico_network_backend", "vxlan")
	if ipip.opaque || vxlan.opaque {
		return
	}
	usesIPIP := ipip.text != "never"
	switch {
	case usesIPIP:
		in.use(ipip.origin, "calico-ipip")
	case backend.text == "bird":
		in.use(backend.origin, "calico-bgp")
	}
	// The playbook refuses both at once, so one that asks for IP-in-IP alone has the older default.
	if vxlan.text != "never" && (!usesIPIP || vxlan.origin != "") {
		in.use(cmp.Or(vxlan.origin, origin), "calico-vxlan")
	}
	if ipip.text == "crosssubnet" {
		in.TunnelAcrossSubnets("calico-ipip", ipip.origin)
	}
	if vxlan.text == "crosssubnet" {
		in.TunnelAcrossSubnets("calico-vxlan", vxlan.origin)
	}
	if in.Deployment.PodNetwork == nil {
		in.unsupported("Calico with no tunnel and no BGP", variable{origin: vxlan.origin})
	}
	if origin := in.enabled("calico_wireguard_enabled"); origin != "" {
		in.useWireGuard(origin, "calico-wireguard")
	}
	if origin := in.enabled("typha_enabled"); origin != "" {
		in.use(origin, "calico-typha")
	}
	if store := in.choice("calico_datastore", "kdd"); store.text == "etcd" {
		in.needEtcd(store.origin, "Calico's datastore", "2379/tls", listing.ControlPlane, listing.Worker)
	}
	in.move("calico_vxlan_port", "calico", 4789)
	in.move("calico_bgp_listen_port", "calico", 179)
	in.notChecked("peer_with_router")
	if reflectors := in.inv.filled("calico_rr", "calico-rr"); reflectors != nil && in.flag("peer_with_calico_rr", true) {
		in.Deployment.Reflectors = reflectors.name
		in.Learn("route reflectors", reflectors.name, reflectors.origin)
	}
}

func (in *installer) calicoMode(name, otherwise string) variable {
	mode := in.choice(name, otherwise)
	if !mode.opaque && !slices.Contains([]string{"always", "crosssubnet", "never"}, mode.text) {
		in.refuse(name, mode, "Always, CrossSubnet or Never")
	}
	return mode
}

// useWireGuard adds a profile for each family of the pods, since each has its own port.
func (in *installer) useWireGuard(origin, profile string) {
	if in.flag("ipv4_stack", true) {
		in.use(origin, profile)
	}
	if in.hasIPv6() {
		in.use(origin, profile+"-ipv6")
	}
}

func (in *installer) readFlannel(origin string) {
	switch backend := in.choice("flannel_backend_type", "vxlan"); backend.text {
	case "vxlan":
		in.use(cmp.Or(backend.origin, origin), "flannel")
	case "host-gw", "ipip", "udp":
		in.use(backend.origin, "flannel-"+backend.text)
	case "wireguard":
		in.useWireGuard(backend.origin, "flannel-wireguard")
	default:
		in.unsupported("flannel_backend_type", backend)
	}
	in.move("flannel_vxlan_port", "flannel", 8472)
}

func (in *installer) readCilium(origin string) {
	switch mode := in.choice("cilium_tunnel_mode", "vxlan"); mode.text {
	case "vxlan":
		in.use(cmp.Or(mode.origin, origin), "cilium")
	case "geneve":
		in.use(mode.origin, "cilium-geneve")
	case "disabled":
		in.Remark(mode.origin, "Cilium has no tunnel, so the network must route the pods' addresses, which is not checked")
	default:
		in.unsupported("cilium_tunnel_mode", mode)
	}
	kind := in.choice("cilium_encryption_type", "ipsec")
	switch origin := in.enabled("cilium_encryption_enabled"); {
	case origin == "":
	case kind.text == "ipsec", kind.text == "wireguard":
		in.use(cmp.Or(kind.origin, origin), "cilium-"+kind.text)
	default:
		in.unsupported("cilium_encryption_type", kind)
	}
	if store := in.choice("cilium_identity_allocation_mode", "crd"); store.text == "kvstore" {
		in.needEtcd(store.origin, "Cilium's identities", "2379/tls", listing.ControlPlane, listing.Worker)
	}
}
