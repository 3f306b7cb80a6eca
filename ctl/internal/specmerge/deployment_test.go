package specmerge

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const (
	kubesprayHosts = "[kube_control_plane]\ncp\n[etcd:children]\nkube_control_plane\n[kube_node]\nw\n"
	k3sHosts       = "[server]\ncp\n[agent]\nw\n[k3s_cluster:children]\nserver\nagent\n"
	rke2Hosts      = "[rke2_servers]\ncp\n[rke2_agents]\nw\n"
)

// readDeployment reads a folder with some hosts, and with settings in the group_vars of the whole cluster.
func readDeployment(t *testing.T, files Files, hosts, settings string) Gathered {
	t.Helper()
	t.Chdir(t.TempDir())
	group := "all"
	if strings.Contains(hosts, "kube_control_plane") {
		group = "k8s_cluster"
	}
	for name, text := range map[string]string{"prod/inventory.ini": hosts, "prod/group_vars/" + group + "/main.yml": settings} {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	files.Inventories = []string{"prod"}
	gathered, err := files.Read(nil)
	if err != nil {
		t.Fatal(err)
	}
	return gathered
}

// portsBetween returns what a plan asks from one node to another.
func portsBetween(t *testing.T, s *pb.Spec, from, to string) string {
	t.Helper()
	outline, err := plan.Outline(&pb.Request{Spec: s})
	if err != nil {
		t.Fatal(err)
	}
	var ports []string
	for _, rule := range outline.GetRules() {
		if slices.Contains(rule.GetSources(), from) && slices.Contains(rule.GetDestinations(), to) {
			ports = append(ports, rule.GetRule().GetPorts()...)
		}
	}
	slices.Sort(ports)
	return strings.Join(slices.Compact(ports), " ")
}

func TestKubespraysSettingsChooseThePorts(t *testing.T) {
	for settings, want := range map[string]string{
		"": "4789/vxlan 6443/tls",
		"{kube_apiserver_port: '{{ api }}', api: 8443, calico_vxlan_port: 4790}":              "4790/vxlan 8443/tls",
		"{calico_ipip_mode: Always, calico_vxlan_mode: Never, calico_network_backend: bird}":  "179/tcp 6443/tls ipip",
		"{calico_vxlan_mode: Never, calico_network_backend: bird, calico_bgp_listen_port: 1}": "1/tcp 6443/tls",
		"{calico_wireguard_enabled: true, typha_enabled: yes, calico_datastore: etcd}":        "2379/tls 4789/vxlan 51820/udp 5473/tcp 6443/tls",
		"{kube_network_plugin: flannel, calico_vxlan_port: 1, calico_mtu: 1400}":              "6443/tls 8472/vxlan",
		"{kube_network_plugin: flannel, flannel_vxlan_port: 4789}":                            "4789/vxlan 6443/tls",
		"{kube_network_plugin: flannel, flannel_backend_type: wireguard}":                     "51820/udp 6443/tls",
		"{kube_network_plugin: cilium, cilium_tunnel_mode: geneve}":                           "6081/geneve 6443/tls",
		"{kube_network_plugin: cilium, cilium_encryption_enabled: true}":                      "6443/tls 8472/vxlan esp",
		"{metallb_enabled: true, calico_felix_prometheusmetricsport: 9091}":                   "4789/vxlan 6443/tls 7946/tcp 7946/udp",
	} {
		t.Run(settings, func(t *testing.T) {
			s := readDeployment(t, Files{}, kubesprayHosts, settings).Spec
			if got := portsBetween(t, s, "w", "cp"); got != want || len(s.GetRemarks())+len(s.GetDoubts()) > 0 {
				t.Errorf("got %s, want %s; remarks: %q", got, want, s.GetRemarks())
			}
		})
	}
}

func TestK3sAndRKE2SettingsChooseThePorts(t *testing.T) {
	for _, c := range []struct{ hosts, settings, want, not string }{
		{k3sHosts, "", "8472/vxlan", "9345"},
		{k3sHosts, "extra_server_args: --disable traefik --flannel-backend wireguard-native", "51820/udp", "8472"},
		{k3sHosts, "server_config_yaml: |\n  https-listen-port: 7443", "7443/tls", "6443"},
		{rke2Hosts, "", "8472/vxlan 9345/tls", "4789"},
		{rke2Hosts, "cluster_rke2_config: {cni: [multus, calico]}", "4789/vxlan 5473/tcp", "8472"},
		{rke2Hosts, "rke2_cni: flannel", "4789/vxlan", "8472"},
		{rke2Hosts, "rke2_server_options: ['service-node-port-range: 20000-22767']", "20000-22767/tcp", "30000"},
	} {
		t.Run(c.settings, func(t *testing.T) {
			s := readDeployment(t, Files{}, c.hosts, c.settings).Spec
			if got := portsBetween(t, s, "w", "cp"); !strings.Contains(got, c.want) || strings.Contains(got, c.not) || len(s.GetRemarks())+len(s.GetDoubts()) > 0 {
				t.Errorf("got %s, want %s without %s; remarks: %q", got, c.want, c.not, s.GetRemarks())
			}
		})
	}
}

func TestWhatIsNotUnderstoodIsSaid(t *testing.T) {
	for _, c := range []struct{ hosts, settings, want string }{
		{kubesprayHosts, "calico_ip_auto_method: interface=eth1", "main.yml:1: calico_ip_auto_method bears on the network"},
		{kubesprayHosts, "https_proxy: http://ann:hunter2@proxy", "main.yml:1: https_proxy bears on the network"},
		{kubesprayHosts + "x kube_network_plugin=cilium", "", "inventory.ini:7: x has another kube_network_plugin than cp"},
		{kubesprayHosts + "[nfs]\nfiler", "", "inventory.ini:8: passed over filer, as in none of the groups"},
		{k3sHosts, "extra_agent_args: --vpn-auth=joinKey=hunter2", "main.yml:1: vpn-auth bears on the network"},
	} {
		t.Run(c.want, func(t *testing.T) {
			gathered := readDeployment(t, Files{}, c.hosts, c.settings)
			if said := strings.Join(gathered.Spec.GetRemarks(), "\n"); !strings.Contains(said, c.want) || len(gathered.Hosts) > 3 {
				t.Errorf("got %s", said)
			}
			if all := fmt.Sprint(gathered.Spec, gathered.Facts); strings.Contains(all, "hunter2") {
				t.Errorf("a secret is in %s", all)
			}
		})
	}
}

func TestTheUsersChoiceComesFirst(t *testing.T) {
	const cilium = "kube_network_plugin: cilium"
	for _, c := range []struct {
		files          Files
		settings, want string
		remarks        int
	}{
		{Files{Profiles: []string{"kubespray"}}, cilium, "kubespray cilium", 0},
		{Files{Profiles: []string{"kubespray"}}, "", "kubespray", 0},
		{Files{Profiles: []string{"flannel"}}, cilium, "flannel kubespray", 1},
		{Files{Profiles: []string{"kubeadm"}}, cilium, "kubeadm", 1},
		{Files{Profiles: []string{"metallb"}}, cilium, "metallb kubespray cilium", 0},
		{Files{Narrowed: true}, cilium, "", 0},
	} {
		s := readDeployment(t, c.files, kubesprayHosts, c.settings).Spec
		if got := strings.Join(s.GetProfiles(), " "); got != c.want || len(s.GetRemarks()) != c.remarks {
			t.Errorf("%v: got %q and %q, want %q and %d remarks", c.files, got, s.GetRemarks(), c.want, c.remarks)
		}
	}
}

func TestAHostWithOnlyEtcdGetsOnlyItsPorts(t *testing.T) {
	for _, workers := range []string{"", "[kube_node]\nw\n"} {
		for _, profiles := range [][]string{nil, {"kubeadm", "flannel"}} {
			s := readDeployment(t, Files{Profiles: profiles}, "[kube_control_plane]\ncp\n[etcd]\ne\n"+workers, "loadbalancer_apiserver: {address: 192.0.2.9}").Spec
			if in, out := portsBetween(t, s, "cp", "e"), portsBetween(t, s, "e", "cp"); in != "2379/tls" || out != "" {
				t.Errorf("%v: to it %q, from it %q", profiles, in, out)
			}
			if from := s.GetEndpoints()[0].GetFrom(); !slices.Equal(from, []string{"control-plane", "worker"}) {
				t.Errorf("%v: the API is tried from %v", profiles, from)
			}
		}
	}
	// RKE2 runs a kubelet on such a host.
	if got := portsBetween(t, readDeployment(t, Files{}, rke2Hosts+"[etcd]\ne", "").Spec, "cp", "e"); !strings.Contains(got, "10250") {
		t.Errorf("got %s", got)
	}
}

func TestEachFactHasItsOrigin(t *testing.T) {
	gathered := readDeployment(t, Files{}, kubesprayHosts, `kube_apiserver_port: 8443
kube_network_plugin: flannel
kube_pods_subnet: 10.9.0.0/16
kube_vip_address: 192.0.2.9
loadbalancer_apiserver:
  address: "{{ kube_vip_address }}"
apiserver_loadbalancer_domain_name: api.example.com`)
	const file = "prod/group_vars/k8s_cluster/main.yml"
	want := []string{
		"API port: 8443, " + file + ":1",
		"API address: 192.0.2.9:8443, " + file + ":6",
		"API name: api.example.com, checked by its address, " + file + ":7",
		"virtual IP: 192.0.2.9, " + file + ":4",
		"installer: Kubespray, prod/inventory.ini:1",
		"profile: kubespray, prod/inventory.ini:1",
		"profile: flannel, " + file + ":2",
		"pod range: 10.9.0.0/16, " + file + ":3",
		"service range: 10.233.0.0/18, Kubespray's default",
	}
	got := each.Map(gathered.Facts, func(f *pb.Fact) string { return f.GetSubject() + ": " + f.GetValue() + ", " + f.GetOrigin() })
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestOneUnreadPartHidesNoOtherOption(t *testing.T) {
	const fork = `node_ip: "{{ ansible_facts[iface]['ipv4']['address'] }}"
shared: "{{ '--flannel-iface=' + iface if other_iface is not defined else '' }} --node-ip={{ node_ip }}"
extra_server_args: >-
  {{ shared }} {{ '--node-taint a=b:NoSchedule' if tainted else '' }}
  {% if one_iface is defined or other_iface is defined %} --flannel-backend=none {% endif %}
  --https-listen-port 7443
`
	for _, c := range []struct {
		hosts, settings, want string
		doubts                int
	}{
		{k3sHosts, "server_config_yaml: |\n  flannel-backend: wireguard-native\n  node-ip: {{ ansible_eth1.ipv4.address }}", "10250/tls 51820/udp 6443/tls", 0},
		{k3sHosts, "server_config_yaml: |\n  tls-san:\n    - {{ vault_name }}\n  token: '{{ vault_token }}'", "10250/tls 6443/tls 8472/vxlan", 0},
		{k3sHosts, fork, "10250/tls 7443/tls 8472/vxlan", 0},
		{k3sHosts, fork + "metal_lb_ip_range: 192.0.2.80-192.0.2.90", "10250/tls 7443/tls 7946/tcp 7946/udp 8472/vxlan", 0},
		{k3sHosts, fork + "other_iface: eth0", "10250/tls 7443/tls", 1},
		{k3sHosts, "extra_server_args: --flannel-backend={{ vault_backend }}", "10250/tls 6443/tls", 1},
		{k3sHosts, `extra_server_args: "{{ '--flannel-backend=none' if own else '' }}"`, "10250/tls 6443/tls", 1},
		{k3sHosts, "extra_server_args: '{{ extra_server_args }} {{ extra_server_args }}'", "10250/tls 6443/tls", 1},
		{rke2Hosts, "rke2_server_options: ['node-ip: {{ ansible_eth1.ipv4.address }}']", "10250/tls 30000-32767/tcp 6443/tls 8472/vxlan 9345/tls", 0},
	} {
		t.Run(c.settings, func(t *testing.T) {
			s := readDeployment(t, Files{}, c.hosts, c.settings).Spec
			if got := portsBetween(t, s, "w", "cp"); got != c.want || len(s.GetDoubts()) != c.doubts {
				t.Errorf("got %s, want %s; doubts: %q", got, c.want, s.GetDoubts())
			}
		})
	}
}

func TestCalicosTunnelIsCheckedWhereItIsUsed(t *testing.T) {
	const hosts = "[kube_control_plane]\ncp\n[kube_node]\nnear\nfar\n"
	for settings, want := range map[string]string{
		"calico_vxlan_mode: CrossSubnet":                            "cp-far far-cp far-near near-far",
		"{calico_ipip_mode: CrossSubnet, calico_vxlan_mode: Never}": "cp-far far-cp far-near near-far",
		"calico_vxlan_mode: Always":                                 "cp-far cp-near far-cp far-near near-cp near-far",
	} {
		report := runOnSoundHosts(t, readDeployment(t, Files{}, hosts, settings).Spec, "192.0.2.1/24", "192.0.2.2/24", "198.51.100.3/24")
		var pairs []string
		for _, row := range report.GetRows() {
			if slices.ContainsFunc(row.GetPorts(), func(p *pb.Port) bool { return port.FromProto(p).IsTunnel() }) {
				for to := range spans.Set(row.GetDestinations()).All() {
					pairs = append(pairs, report.GetEndpoints()[row.GetSource()].GetNode()+"-"+report.GetEndpoints()[to].GetNode())
				}
			}
		}
		if slices.Sort(pairs); strings.Join(pairs, " ") != want {
			t.Errorf("%s: got %v, want %s", settings, pairs, want)
		}
	}
}

func TestBGPGoesOnlyToRouteReflectors(t *testing.T) {
	for settings, meshed := range map[string]bool{"": false, "peer_with_calico_rr: false": true} {
		s := readDeployment(t, Files{}, kubesprayHosts+"[calico_rr]\nrr", "calico_network_backend: bird\n"+settings).Spec
		speaks := func(from, to string) bool { return strings.Contains(portsBetween(t, s, from, to), "179/tcp") }
		if !speaks("w", "rr") || !speaks("rr", "w") || speaks("w", "cp") != meshed {
			t.Errorf("%q: got %v", settings, s.GetRules())
		}
	}
}

func TestRKE2sSharedAddressNeedsItsSupervisorAndVRRP(t *testing.T) {
	const shared = "rke2_ha_mode: true\nrke2_api_ip: 192.0.2.9\n"
	for settings, vrrp := range map[string]bool{shared: true, shared + "rke2_ha_mode_keepalived: false": false} {
		s := readDeployment(t, Files{}, "[rke2_servers]\ncp\ncp2", settings).Spec
		urls := strings.Join(each.Map(s.GetEndpoints(), (*pb.ExternalEndpoint).GetUrl), " ")
		if ports := portsBetween(t, s, "cp", "cp2"); urls != "https://192.0.2.9:6443/readyz tls://192.0.2.9:9345" || strings.Contains(ports, "vrrp") != vrrp {
			t.Errorf("%q: got %s and %s", settings, urls, ports)
		}
	}
}
