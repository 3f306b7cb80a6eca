package kube

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const httpsPort = 443

// talosConfig is the documents and patches of one machine. Of two that give a setting, the later counts.
type talosConfig []yamlfile.Value

func (c talosConfig) get(keys ...string) (found yamlfile.Value) {
	for _, document := range c {
		if v := document.Get(keys...); v.Present() {
			found = v
		}
	}
	return found
}

func (c talosConfig) ofKind(kinds ...string) talosConfig {
	return slices.DeleteFunc(slices.Clone(c), func(document yamlfile.Value) bool { return !says(document.Get("kind"), kinds...) })
}

func isMachineConfig(v yamlfile.Value) bool {
	return says(v.Get("machine", "type"), "controlplane", "worker", "init", "join") ||
		says(v.Get("version"), "v1alpha1") && v.Get("machine").IsMapping()
}

// isMachineResource recognises what `talosctl get machineconfig -o yaml` prints.
func isMachineResource(v yamlfile.Value) bool {
	return says(v.Get("metadata", "type"), "MachineConfigs.config.talos.dev")
}

func (r *reader) installedByTalos(at yamlfile.Value) {
	r.installedBy("Talos", "talos-base", at, "10.244.0.0/16", "10.96.0.0/12")
}

// readMachineConfigs reads one machine's documents, or those of several in a row.
func (r *reader) readMachineConfigs(documents []yamlfile.Value) error {
	r.installedByTalos(documents[0])
	var machines []talosConfig
	for _, document := range documents {
		last := len(machines) - 1
		switch {
		case isMachineResource(document):
			if !says(document.Get("metadata", "id"), "persistent") { // That is the same, as stored.
				machines = append(machines, append(r.embedded(document.Get("spec")), document))
			}
		case last < 0, isMachineConfig(document) && slices.ContainsFunc(machines[last], isMachineConfig):
			machines = append(machines, talosConfig{document})
		default:
			machines[last] = append(machines[last], document)
		}
	}
	for _, config := range machines {
		if err := cmp.Or(checkKeysOnce(config...), r.machineConfig(config)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) machineConfig(config talosConfig) error {
	kind := config.get("machine", "type")
	if !says(kind, "controlplane", "worker", "init", "join") {
		return config[0].Errorf("this configuration has no machine.type that Talos knows; write controlplane or worker")
	}
	leads := says(kind, "controlplane", "init")
	if err := r.talosCluster(config); err != nil {
		return err
	}
	// Only the control plane's configuration decides the pod network.
	if leads && r.Deployment.PodNetwork == nil {
		r.talosPodNetwork(config.get("cluster", "network", "cni", "name"))
	}
	reach, err := reachedAt(config.get("node"))
	if err != nil {
		return err
	}
	host := r.talosHost(config, nil, reach, leads)
	if host.Name == "" && reach == "" && len(host.Addresses)+len(host.OtherAddresses) == 0 {
		r.remark(config[0], "this configuration has no host name or static address, so it names no node; list the nodes in another --inventory")
		return nil
	}
	return r.addListed(host, config[0], reach)
}

// embedded returns the documents that a value holds as text, or the value itself if it is a mapping.
func (r *reader) embedded(v yamlfile.Value) talosConfig {
	if v.IsMapping() {
		return talosConfig{v}
	}
	documents, err := yamlfile.Parse(v.Origin()+" text", []byte(v.Text()))
	if err != nil { // The parser's message is dropped, since it may quote the text.
		r.unfollowed(v, "this is not valid YAML, so what it sets is not followed")
	}
	return documents
}

// talosCluster reads what a machine's configuration says of the whole cluster.
func (r *reader) talosCluster(config talosConfig) error {
	r.addRanges(config.get("cluster", "network", "podSubnets"), pods, "podSubnets")
	r.addRanges(config.get("cluster", "network", "serviceSubnets"), services, "serviceSubnets")
	r.addAPI(config.get("cluster", "controlPlane", "endpoint"), "the control plane's endpoint", httpsPort)
	for _, enabled := range []yamlfile.Value{config.get("machine", "network", "kubespan", "enabled"), config.ofKind("KubeSpanConfig").get("enabled")} {
		if isTrue(enabled) {
			r.needEverywhere("KubeSpan", enabled, "51820/udp")
			r.remark(enabled, "KubeSpan carries the cluster's traffic, and the other ports are checked outside it as well")
		}
	}
	for _, document := range config {
		r.remarkOnSettings(document, "cluster.network.cni.flannel.extraArgs", "machine.env.https_proxy", "machine.kubelet.extraArgs.node-ip")
		if kind := document.Get("kind").Text(); unreadTalosKind.MatchString(kind) {
			r.remark(document, notUnderstood, kind)
		}
	}
	return r.learnAPIPort(config.get("cluster", "controlPlane", "localAPIServerPort"))
}

var unreadTalosKind = regexp.MustCompile(`(?i)^[a-z0-9]{0,20}(wireguard|cni|flannel|kubenetwork|kubecluster|hcloudvip|bgp|vrf|siderolink)[a-z0-9]{0,20}$`)

func (r *reader) talosPodNetwork(name yamlfile.Value) {
	if name.Text() == "" || says(name, "flannel") {
		r.podNetwork("talos", name)
	} else {
		r.unknownPodNetwork(name, "Talos does not set the plug-in up")
	}
}

// talosHost describes a machine by its configuration, by more interfaces, and by where talosctl reaches it.
func (r *reader) talosHost(config talosConfig, interfaces []yamlfile.Value, reach string, leads bool) listing.Host {
	host := listing.Host{NodeRecord: &pb.NodeRecord{Roles: []string{listing.Worker}}, WithoutSSH: true}
	if leads {
		host.Roles = []string{listing.ControlPlane}
	}
	addNames(host.NodeRecord, r.hostname(config.ofKind("HostnameConfig").get("hostname")), r.hostname(config.get("machine", "network", "hostname")))

	static, dynamic := r.talosAddresses(config, interfaces)
	own := static
	if _, isAddress := listing.ParseAddress(reach); isAddress && !slices.Contains(static, reach) {
		own, dynamic = append(slices.Clone(static), reach), true
	}
	// Declaring some of a host's addresses would hide the network of one that it gets by DHCP.
	switch valid := config.get("machine", "kubelet", "nodeIP", "validSubnets"); {
	case isSet(valid) && slices.ContainsFunc(own, func(address string) bool { return within(valid, address) }):
		etcd := config.get("cluster", "etcd", "advertisedSubnets")
		host.Addresses = slices.DeleteFunc(slices.Clone(own), func(address string) bool { return !within(valid, address) && !within(etcd, address) })
	case !isSet(valid) && !dynamic:
		host.Addresses = static
	}
	for _, address := range own {
		host.AlsoKnownAs(address)
	}
	return host
}

// talosAddresses returns a machine's static addresses, and whether it gets others by DHCP. It notes the virtual ones.
func (r *reader) talosAddresses(config talosConfig, interfaces []yamlfile.Value) (static []string, dynamic bool) {
	for _, document := range config {
		interfaces = slices.Concat(interfaces, document.Get("machine", "network", "interfaces").Items())
	}
	for _, card := range interfaces {
		if isTrue(card.Get("ignore")) {
			continue
		}
		r.remarkOnSettings(card, "wireguard")
		for _, link := range slices.Concat([]yamlfile.Value{card}, card.Get("vlans").Items()) {
			static = appendNew(static, slices.Concat(r.addresses(link.Get("addresses"), "an interface's address"), r.addresses(link.Get("cidr"), "cidr"))...)
			dynamic = dynamic || isTrue(link.Get("dhcp"))
			r.addVIPs(link.Get("vip", "ip"))
		}
	}
	for _, link := range config.ofKind("LinkConfig", "BondConfig", "BridgeConfig", "VLANConfig", "DummyLinkConfig") {
		for _, entry := range link.Get("addresses").Items() {
			static = appendNew(static, r.addresses(entry.Get("address"), "a link's address")...)
		}
	}
	for _, vip := range config.ofKind("Layer2VIPConfig") {
		r.addVIPs(vip.Get("name"))
	}
	return static, dynamic || len(config.ofKind("DHCPv4Config", "DHCPv6Config")) > 0
}

// within applies a list of subnets, of which those after "!" are excluded.
func within(subnets yamlfile.Value, text string) bool {
	address, _ := listing.ParseAddress(text)
	included, onlyExclusions := false, len(subnets.Items()) > 0
	for _, item := range subnets.Items() {
		written, excludes := strings.CutPrefix(item.Text(), "!")
		prefix, _ := netip.ParsePrefix(written) // What is no prefix contains nothing.
		if prefix.Contains(address) || written == text {
			included = !excludes
			if excludes {
				return false
			}
		}
		onlyExclusions = onlyExclusions && excludes
	}
	return included || onlyExclusions
}
