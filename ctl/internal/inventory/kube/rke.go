package kube

import (
	"cmp"
	"slices"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const flannelVXLANPort = 8472

// isRKE tells RKE1's cluster.yml from a spec, whose nodes have a name and roles.
func isRKE(v yamlfile.Value) bool {
	return !v.Get("version").Present() && v.Get("nodes").IsList() && slices.ContainsFunc(v.Get("nodes").Items(), func(node yamlfile.Value) bool {
		return node.Get("address").Present() && node.Get("role").Present()
	})
}

func (r *reader) readRKE(documents []yamlfile.Value) error {
	if len(documents) > 1 {
		return documents[1].Errorf("a second document begins here, and RKE reads one; merge it into the first")
	}
	cluster := documents[0]
	nodes := cluster.Get("nodes").Items()
	if err := checkKeysOnce(slices.Concat(documents, nodes)...); err != nil {
		return err
	}
	r.installedBy("RKE1", "rke1", cluster, "10.42.0.0/16", "10.43.0.0/16")
	bastion := cluster.Get("bastion_host")
	route, err := r.routeThrough(bastion, rkeKeyFile(bastion, cluster), "")
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := r.rkeNode(node, cluster, route); err != nil {
			return err
		}
	}
	settings := cluster.Get("services")
	r.addRanges(settings.Get("kube-controller", "cluster_cidr"), pods, "cluster_cidr")
	r.addRanges(settings.Get("kube-api", "service_cluster_ip_range"), services, "service_cluster_ip_range")
	r.addExternalEtcd(settings.Get("etcd", "external_urls"))
	r.remarkOnSettings(settings, "kube-api.extra_args.secure-port", "kubelet.extra_args.port", "kubelet.extra_args.node-ip")
	return cmp.Or(r.moveNodePorts("rke1", settings.Get("kube-api", "service_node_port_range")), r.rkeNetwork(cluster.Get("network")))
}

func rkeKeyFile(host, cluster yamlfile.Value) yamlfile.Value {
	if own := host.Get("ssh_key_path"); isSet(own) {
		return own
	}
	return cluster.Get("ssh_key_path")
}

func (r *reader) rkeNode(node, cluster yamlfile.Value, route *listing.Route) (err error) {
	host := listing.Host{NodeRecord: &pb.NodeRecord{Name: r.hostname(node.Get("hostname_override"))}}
	for _, role := range node.Get("role").Items() {
		if !says(role, "controlplane", listing.Etcd, listing.Worker) {
			return role.Errorf("this is no role that RKE knows; write controlplane, etcd or worker")
		}
		host.Roles = addRole(host.Roles, wordOf(role))
	}
	if host.Login, err = r.loginOf(node, rkeKeyFile(node, cluster)); err != nil {
		return err
	}
	if host.Roles == nil || host.Login.Host == "" {
		return node.Errorf("this node lacks its address or its role; give it both")
	}
	host.Login.Route = route
	if key := node.Get("ssh_key"); isSet(key) {
		r.remark(key, "the key in ssh_key is not used; add it to your SSH agent, or give --ssh-key")
	}

	// Without an internal address, the nodes reach each other where RKE logs in.
	internal, err := reachedAt(node.Get("internal_address"))
	if err != nil {
		return err
	}
	if _, isAddress := listing.ParseAddress(internal); isAddress {
		host.Addresses = []string{internal}
	} else if address, ok := listing.ParseAddress(host.Login.Host); ok && internal == "" && address.IsGlobalUnicast() {
		host.LoginAddress = host.Login.Host
	}
	if err := r.addListed(host, node, host.Login.Host); err != nil {
		return err
	}
	host.AlsoKnownAs(internal)
	return nil
}

func (r *reader) rkeNetwork(network yamlfile.Value) error {
	r.remarkOnSettings(network, "mtu", "options.canal_iface", "options.flannel_iface", "canal_network_provider.iface", "flannel_network_provider.iface")
	switch plugin, options := network.Get("plugin"), network.Get("options"); {
	case plugin.Text() == "", says(plugin, "canal"):
		return r.rkeFlannel(plugin, options.Get("canal_flannel_backend_type"), options.Get("canal_flannel_backend_port"))
	case says(plugin, "flannel"):
		return r.rkeFlannel(plugin, options.Get("flannel_backend_type"), options.Get("flannel_backend_port"))
	case says(plugin, "calico"):
		r.podNetwork("calico-ipip", plugin)
	case says(plugin, "weave"):
		r.needEverywhere("Weave", plugin, "6783/tcp", "6783/udp", "6784/udp")
	default:
		r.unknownPodNetwork(plugin, "no profile is known for this plugin")
	}
	return nil
}

func (r *reader) rkeFlannel(plugin, backend, number yamlfile.Value) error {
	switch {
	case backend.Text() == "", says(backend, "vxlan"):
		r.podNetwork("flannel", plugin)
		return r.movePort("flannel", flannelVXLANPort, number)
	case says(backend, "host-gw"):
		r.podNetwork("flannel-host-gw", backend)
	default:
		r.unknownPodNetwork(backend, "no profile is known for this backend")
	}
	return nil
}
