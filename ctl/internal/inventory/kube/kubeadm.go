package kube

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	kubeadmGroup   = "kubeadm.k8s.io"
	etcdClientPort = 2379
)

func (r *reader) initConfiguration(o object) error {
	return r.kubeadmNode(o, listing.ControlPlane, o.Get("localAPIEndpoint"))
}

func (r *reader) joinConfiguration(o object) error {
	api := o.Get("discovery", "bootstrapToken", "apiServerEndpoint")
	r.addEndpoint(endpoint{
		at: api, what: "apiServerEndpoint", address: api.Text(), port: defaultAPIPort, from: everyNode, api: true,
		// A node joins a cluster that is up, unless this file also founds it.
		ofCluster: r.founding.Present(),
	})
	if controlPlane := o.Get("controlPlane"); controlPlane.Present() {
		return r.kubeadmNode(o, listing.ControlPlane, controlPlane.Get("localAPIEndpoint"))
	}
	return r.kubeadmNode(o, listing.Worker, yamlfile.Value{})
}

// kubeadmNode leaves the state open, since the file is the same before and after kubeadm has run.
func (r *reader) kubeadmNode(o object, role string, api yamlfile.Value) error {
	registration := o.Get("nodeRegistration")
	arguments := registration.Get("kubeletExtraArgs")
	record := &pb.NodeRecord{Roles: []string{role}, Origin: o.Origin()}
	record.Addresses = appendNew(
		r.addresses(argument(arguments, "node-ip"), "node-ip"),
		r.addresses(api.Get("advertiseAddress"), "advertiseAddress")...)
	addNames(record, r.hostname(registration.Get("name")), r.hostname(argument(arguments, "hostname-override")))
	if record.Name == "" && len(record.Addresses) > 0 {
		record.Name = record.Addresses[0]
	}
	if record.Name == "" {
		r.remark(o.Value, "this %s has no nodeRegistration.name or node-ip, so it names no node", o.kind)
	} else {
		r.addHost(record)
	}
	return r.setAPIPort(api.Get("bindPort"))
}

// argument finds a flag in a mapping, or in the list of names and values that v1beta4 has.
func argument(arguments yamlfile.Value, name string) yamlfile.Value {
	value := arguments.Get(name)
	for _, item := range arguments.Items() {
		if says(item.Get("name"), name) {
			value = item.Get("value")
		}
	}
	return value
}

func (r *reader) clusterConfiguration(o object) error {
	r.addRanges(o.Get("networking", "podSubnet"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "podSubnet")
	r.addRanges(o.Get("networking", "serviceSubnet"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "serviceSubnet")

	api, local := o.Get("controlPlaneEndpoint"), r.founding.Get("localAPIEndpoint")
	bindPort, err := port(local.Get("bindPort"))
	if err != nil {
		return err
	}
	// Only beside the first node's own address is it plain that the endpoint's is another.
	advertised, _ := netip.ParseAddr(local.Get("advertiseAddress").Text())
	r.addEndpoint(endpoint{
		at: api, what: "controlPlaneEndpoint", address: api.Text(), port: cmp.Or(bindPort, defaultAPIPort),
		from: everyNode, api: true, ofCluster: true, floats: advertised.IsGlobalUnicast(),
	})
	r.addExternalEtcd(o.Get("etcd", "external", "endpoints"))
	return nil
}

// remarkOnUnknownKubeadmKind catches a misspelt kind, which kubeadm too would pass over.
func (r *reader) remarkOnUnknownKubeadmKind(o object) {
	if strings.HasPrefix(o.Get("apiVersion").Text(), kubeadmGroup+"/") &&
		!says(o.Get("kind"), "ResetConfiguration", "UpgradeConfiguration", "ClusterStatus") {
		r.remark(o.Value, "kubeadm has no kind %s, so this document is left out", o.printableKind())
	}
}

// kubeadmConfigMap reads kube-system/kubeadm-config, which holds the configuration as text.
func (r *reader) kubeadmConfigMap(o object) error {
	text := o.Get("data", "ClusterConfiguration")
	documents, err := yamlfile.Parse("", []byte(text.Text()))
	if err != nil || len(documents) != 1 {
		// The parser's message is dropped, since it may quote the text.
		return text.Errorf("ClusterConfiguration is not one YAML document; fetch it again with " +
			"`kubectl -n kube-system get configmap kubeadm-config -o yaml`")
	}
	r.embeddedAt = text.Origin()
	defer func() { r.embeddedAt = "" }()
	return r.clusterConfiguration(object{documents[0], "ClusterConfiguration"})
}
