package kube

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	k0sController       = "controller"
	k0sJoinPort         = 9443
	k0sKonnectivityPort = 8132
	calicoVXLANPort     = 4789
)

var (
	nodeIPFlag       = regexp.MustCompile(`--node-ip[= ]["']?([0-9a-fA-F.:,]+)`)
	enableWorkerFlag = regexp.MustCompile(`--(enable-worker|single)(=true)?(\s|$)`)
)

func isK0sctl(v yamlfile.Value) bool {
	return hasGroup(v, "k0sctl.k0sproject.io") || !v.Get("apiVersion").Present() && says(v.Get("kind"), "Cluster") && v.Get("spec", "hosts").IsList()
}

func isK0sConfig(v yamlfile.Value) bool { return hasGroup(v, "k0s.k0sproject.io") }

func hasGroup(v yamlfile.Value, group string) bool {
	return strings.HasPrefix(strings.ToLower(v.Get("apiVersion").Text()), group+"/")
}

// readK0s reads k0sctl.yaml, which may have k0s's own configuration inside it or as another document.
func (r *reader) readK0s(documents []yamlfile.Value) error {
	r.installedBy("k0s", "k0s-base", documents[0], "10.244.0.0/16", "10.96.0.0/12")
	var config yamlfile.Value
	for _, document := range documents {
		switch {
		case isK0sConfig(document):
			config = document.Get("spec")
		case isK0sctl(document):
			if err := r.k0sHosts(document); err != nil {
				return err
			}
			if inner := document.Get("spec", "k0s", "config", "spec"); inner.Present() {
				config = inner
			}
		}
	}
	return cmp.Or(r.k0sAPI(config), r.k0sNetwork(config.Get("network")))
}

func (r *reader) k0sHosts(cluster yamlfile.Value) error {
	hosts := cluster.Get("spec", "hosts").Items()
	if len(hosts) == 0 {
		return cluster.Errorf("this Cluster has no spec.hosts; list them")
	}
	if err := checkKeysOnce(slices.Concat([]yamlfile.Value{cluster, cluster.Get("spec")}, hosts)...); err != nil {
		return err
	}
	for _, host := range hosts {
		if err := r.k0sHost(host); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) k0sHost(v yamlfile.Value) (err error) {
	switch {
	case isTrue(v.Get("reset")):
		r.remark(v, "passed over this host, which k0sctl is to remove")
		return nil
	case v.Get("winRM").Present(), isWindows(v.Get("os").Text()):
		r.remark(v, windowsRemark, "this entry")
		return nil
	}
	flags := strings.Join(each.Map(v.Get("installFlags").Items(), yamlfile.Value.Text), " ")
	host := listing.Host{NodeRecord: &pb.NodeRecord{Name: r.hostname(v.Get("hostname"))}}
	switch role := v.Get("role"); {
	case says(role, listing.Worker):
		host.Roles = []string{listing.Worker}
	case says(role, "controller+worker", "single"), says(role, k0sController) && enableWorkerFlag.MatchString(flags):
		host.Roles = []string{k0sController, listing.ControlPlane, listing.Worker}
	case says(role, k0sController):
		host.Roles = []string{k0sController, listing.ControlPlane}
	default:
		return v.Errorf("this host has no role that k0sctl knows; write controller, worker, controller+worker or single")
	}

	host.Addresses = r.addresses(v.Get("privateAddress"), "privateAddress")
	if match := nodeIPFlag.FindStringSubmatch(flags); match != nil {
		for text := range strings.SplitSeq(match[1], ",") {
			if address, ok := listing.ParseAddress(text); ok {
				host.Addresses = appendNew(host.Addresses, address.String())
			}
		}
	}
	if card := v.Get("privateInterface"); isSet(card) && host.Addresses == nil {
		r.remark(card, "privateInterface is not followed, so every network of this host is checked; add its privateAddress, or give --interface")
	}
	if host.Login, err = r.k0sLogin(v); err != nil {
		return err
	}
	return r.addListed(host, v, host.Login.Host)
}

func (r *reader) k0sLogin(host yamlfile.Value) (listing.Login, error) {
	if client := host.Get("openSSH"); client.Present() {
		for _, key := range []string{"configPath", "options"} {
			if isSet(client.Get(key)) {
				r.remark(client.Get(key), "openSSH's %s is not passed to ssh; give --ssh-config", key)
			}
		}
		return r.loginOf(client, client.Get("keyPath"))
	}
	ssh := host.Get("ssh")
	login, err := r.loginOf(ssh, ssh.Get("keyPath"))
	if err != nil || !ssh.Present() {
		return login, err
	}
	if !ssh.Get("user").Present() {
		login.User = "root"
	}
	login.Route, err = r.routeThrough(ssh.Get("bastion"), ssh.Get("bastion", "keyPath"), "root")
	return login, err
}

func (r *reader) k0sAPI(config yamlfile.Value) error {
	api := config.Get("api")
	err := cmp.Or(r.learnAPIPort(api.Get("port")),
		r.movePort("k0s", k0sJoinPort, api.Get("k0sApiPort")),
		r.movePort("k0s", k0sKonnectivityPort, config.Get("konnectivity", "agentPort")))
	r.addAPI(api.Get("externalAddress"), "externalAddress", cmp.Or(r.APIPort, defaultAPIPort))
	if balancer := api.Get("externalAddress"); isSet(balancer) {
		r.remark(balancer, "only the API's port is checked on externalAddress; add Konnectivity's and the join API's to a spec's endpoints")
	}
	if balancing := config.Get("network", "controlPlaneLoadBalancing"); isTrue(balancing.Get("enabled")) {
		for _, instance := range balancing.Get("keepalived", "vrrpInstances").Items() {
			r.addAPIAtVIPs(instance.Get("virtualIPs"))
		}
	}
	r.addExternalEtcd(config.Get("storage", "etcd", "externalCluster", "endpoints"))
	if storage := config.Get("storage", "type"); says(storage, "kine") {
		r.remark(storage, "the way to kine's database is not checked; if it is on another host, add it to a spec's endpoints")
	}
	return err
}

func (r *reader) k0sNetwork(network yamlfile.Value) error {
	r.addRanges(network.Get("podCIDR"), pods, "podCIDR")
	r.addRanges(network.Get("serviceCIDR"), services, "serviceCIDR")
	if dual := network.Get("dualStack"); isTrue(dual.Get("enabled")) {
		r.addRanges(dual.Get("IPv6podCIDR"), pods, "IPv6podCIDR")
		r.addRanges(dual.Get("IPv6serviceCIDR"), services, "IPv6serviceCIDR")
	}
	if balancing := network.Get("controlPlaneLoadBalancing"); isTrue(balancing.Get("enabled")) {
		r.Deployment.AddOns = append(r.Deployment.AddOns, listing.Choice{Profile: "keepalived", Origin: balancing.Origin()})
		for _, instance := range balancing.Get("keepalived", "vrrpInstances").Items() {
			r.addVIPs(instance.Get("virtualIPs"))
		}
	}
	switch provider := network.Get("provider"); {
	case provider.Text() == "", says(provider, "kuberouter"):
		r.podNetwork("kube-router", provider)
		r.remarkOnSettings(network, "kuberouter.peerRouterIPs", "kuberouter.extraArgs", "kuberouter.mtu")
	case says(provider, "calico"):
		r.remarkOnSettings(network, "calico.ipAutodetectionMethod", "calico.envVars", "calico.mtu")
		return r.k0sCalico(provider, network.Get("calico"))
	default:
		r.unknownPodNetwork(provider, "k0s does not set this provider up")
	}
	return nil
}

func (r *reader) k0sCalico(provider, calico yamlfile.Value) error {
	switch mode, overlay := calico.Get("mode"), calico.Get("overlay"); {
	case says(mode, "ipip", "bird") && says(overlay, "Never"):
		r.podNetwork("calico-bgp", overlay)
	case says(mode, "ipip"):
		r.podNetwork("calico-ipip", mode)
	case says(mode, "bird"):
		// Releases differ on whether this mode tunnels, so the greater need is checked.
		r.podNetwork("calico-ipip", mode)
		r.remark(mode, "mode bird is checked with IP-in-IP; if it has no tunnel, give --profile calico-bgp")
	case mode.Text() != "" && !says(mode, "vxlan"):
		r.unknownPodNetwork(mode, "this mode of Calico is not known")
	case says(overlay, "Never"):
		r.unknownPodNetwork(overlay, "Calico has no overlay")
	default:
		r.podNetwork("calico-vxlan", provider)
	}
	if overlay := calico.Get("overlay"); says(overlay, "CrossSubnet") {
		for _, choice := range r.Deployment.PodNetwork {
			r.TunnelAcrossSubnets(choice.Profile, overlay.Origin())
		}
	}
	if wireguard := calico.Get("wireguard"); isTrue(wireguard) {
		r.podNetwork("calico-wireguard", wireguard)
	}
	return r.movePort("calico", calicoVXLANPort, calico.Get("vxlanPort"))
}
