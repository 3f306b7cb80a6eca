package ansible

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// K3s and RKE2 take the same options. The playbooks that hand them on are k3s-io/k3s-ansible,
// rancherfederal/rke2-ansible and lablabs/ansible-role-rke2.

const rke2SupervisorPort = "9345"

var uncheckedOptions = []string{
	"node-external-ip", "advertise-address", "advertise-port", "supervisor-port", "flannel-iface", "flannel-conf",
	"flannel-external-ip", "datastore-endpoint", "embedded-registry", "vpn-auth", "vpn-auth-file",
}

// options gathers the settings in variables that hold flags, YAML as text, or a mapping. The last wins.
func (s *scope) options(names ...string) variables {
	options := variables{}
	for _, name := range names {
		v := s.partly(name)
		for _, part := range append([]variable{v}, v.items...) {
			switch {
			case part.opaque:
				s.ignore(name, part)
			case strings.HasPrefix(strings.TrimSpace(part.text), "--"):
				maps.Copy(options, s.flags(name, part))
			case part.text != "":
				documents, err := yamlfile.Parse(name, []byte(part.text))
				if err != nil {
					s.refuse(name, part, "valid YAML")
				}
				for _, document := range documents {
					maps.Insert(options, variableOf(document, "").from(part.origin).fields.all())
				}
			default:
				maps.Insert(options, part.fields.all())
			}
		}
	}
	for name, option := range options {
		if strings.Contains(option.flat().text, unreadMark) {
			options[name] = variable{origin: option.origin, opaque: true}
		}
	}
	return options
}

func (s *scope) flags(name string, v variable) variables {
	fields, err := shellFields(v.text, false)
	if err != nil {
		s.refuse(name, v, "a list of flags, with its quotes closed")
	}
	flags := variables{}
	for i, field := range fields {
		flag, isFlag := strings.CutPrefix(field, "--")
		flag, value, hasValue := strings.Cut(flag, "=")
		switch {
		case !isFlag:
			continue
		case hasValue:
		case i+1 < len(fields) && !strings.HasPrefix(fields[i+1], "-"):
			value = fields[i+1]
		default:
			value = "true"
		}
		flags[strings.ToLower(flag)] = variable{text: value, origin: v.origin}
	}
	return flags
}

// adopt reads the options in the named variables of servers and of agents. Those of the first server
// become readable as its variables.
func (in *installer) adopt(ofServers, ofAgents []string) {
	in.serverOptions = ofServers
	for _, node := range in.Hosts {
		s, names := &scope{inv: in.inv, host: in.inv.hosts[strings.ToLower(node.Name)]}, ofAgents
		if slices.Contains(node.Roles, listing.ControlPlane) {
			names = ofServers
		}
		s.host.layers = append(slices.Clip(s.host.layers), s.options(names...))
		s.takeNodeIP(node)
		for _, name := range uncheckedOptions {
			in.remarkIfOn(name, s.value(name))
		}
		in.err = cmp.Or(in.err, s.err)
	}

	c := cluster{Listing: in.Listing, taken: in.inv.taken}
	c.takeRanges(in.scope, "cluster-cidr", "service-cidr")
	c.takeAPIPort(in.scope, "https-listen-port")
	in.moveNodePorts(in.get("service-node-port-range"))
	in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS, "10.42.0.0/16", "cluster-cidr", "cluster_cidr", "rke2_cluster_cidr")
	in.defaultRange(pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES, "10.43.0.0/16", "service-cidr", "service_cidr", "rke2_service_cidr")
}

func (s *scope) takeNodeIP(node listing.Host) {
	_, v := s.get("node-ip")
	for text := range strings.FieldsSeq(strings.ReplaceAll(v.text, ",", " ")) {
		if address, ok := listing.ParseAddress(text); !ok {
			s.refuse("node-ip", v, "an IP address")
		} else if !address.IsUnspecified() {
			node.Addresses, node.LoginAddress = listing.Add(node.Addresses, address.String()), ""
		}
	}
}

// mayBeHidden reports whether a default may be overridden by options that cannot be read.
func (in *installer) mayBeHidden(choice variable) bool {
	return choice.origin == "" && slices.ContainsFunc(in.serverOptions, func(name string) bool { return in.inv.unknown[name].opaque })
}

func (in *installer) readK3s(origin string) {
	in.is("k3s-ansible", "k3s-base", origin)
	in.groups, in.prefixes = []string{"k3s_cluster"}, []string{"flannel_"}
	in.adopt([]string{"k3s_server", "server_config_yaml", "extra_server_args"}, []string{"k3s_agent", "agent_config_yaml", "extra_agent_args"})

	if v, found := in.host.lookup("metal_lb_ip_range"); found { // The forks that have it always install MetalLB.
		in.Deployment.AddOns = append(in.Deployment.AddOns, listing.Choice{Profile: "metallb", Origin: v.origin})
	}

	backend := in.choice("flannel-backend", "vxlan")
	if in.mayBeHidden(backend) {
		return
	}
	switch backend.text {
	case "vxlan":
		in.use(backend.origin, "flannel")
	case "host-gw", "ipsec":
		in.use(backend.origin, "flannel-"+backend.text)
	case "wireguard-native", "wireguard":
		in.use(backend.origin, "flannel-wireguard")
		if strings.Contains(in.text("cluster-cidr", "cluster_cidr"), ":") {
			in.use(backend.origin, "flannel-wireguard-ipv6")
		}
	default:
		in.prefixes = []string{"calico_", "cilium_"}
		in.unsupported("flannel-backend", backend)
	}
}

func (in *installer) readRKE2(origin string) {
	in.is("rke2-ansible", "rke2-base", origin)
	in.groups = []string{"rke2_cluster"}
	shared := []string{"rke2_config", "cluster_rke2_config", "group_rke2_config", "host_rke2_config"}
	in.adopt(slices.Concat(shared, []string{"rke2_server_options"}), slices.Concat(shared, []string{"rke2_agent_options"}))
	in.notChecked("rke2_bind_address", "rke2_api_private_ip")

	if origin := in.enabled("rke2_ha_mode"); origin != "" && in.flag("rke2_ha_mode_keepalived", true) {
		in.Deployment.AddOns = append(in.Deployment.AddOns, listing.Choice{Profile: "keepalived", Origin: origin})
	}
	for _, api := range in.Endpoints { // Nodes register at the same address.
		supervisor := proto.CloneOf(api)
		supervisor.Url = api.GetUrl()[:strings.LastIndex(api.GetUrl(), ":")+1] + rke2SupervisorPort
		supervisor.KubernetesApi = false
		in.Endpoints = append(in.Endpoints, supervisor)
	}

	name := "rke2_cni"
	if in.has("cni") {
		name = "cni"
	}
	plugin := in.choice(name, "canal")
	if in.mayBeHidden(plugin) {
		return
	}
	switch strings.TrimPrefix(strings.ReplaceAll(plugin.text, " ", ""), "multus,") {
	case "canal":
		in.use(plugin.origin, "rke2")
	case "calico":
		in.use(plugin.origin, "rke2-calico")
	case "cilium":
		in.use(plugin.origin, "cilium")
	case "flannel":
		in.use(plugin.origin, "rke2-flannel")
	default:
		in.unsupported(name, plugin)
	}
}
