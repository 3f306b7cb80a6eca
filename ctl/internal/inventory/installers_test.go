package inventory

import (
	"fmt"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
)

// describeDeployment adds what the installer would build to describe.
func describeDeployment(l listing.Listing) []string {
	lines, d := describe(l), l.Deployment
	for _, choice := range append([]listing.Choice{d.Installer}, append(d.PodNetwork, d.AddOns...)...) {
		if choice.Profile != "" {
			lines = append(lines, "profile "+choice.Profile+" from "+choice.Origin)
		}
	}
	for _, move := range d.Moves {
		lines = append(lines, fmt.Sprint("move ", move))
	}
	for _, rule := range d.Rules {
		lines = append(lines, fmt.Sprint("rule ", rule.GetPorts()))
	}
	for _, doubt := range d.Doubts {
		lines = append(lines, "doubt "+doubt.Remark)
	}
	for _, host := range l.Hosts {
		if route := host.Login.Route; route != nil {
			lines = append(lines, host.Name+" through "+route.Bastion.User+"@"+route.Bastion.Host)
		}
	}
	return lines
}

func TestInstallersFiles(t *testing.T) {
	t.Chdir("testdata/installers")
	for name, want := range map[string][]string{
		"talconfig.yaml": {
			"cp1 ip=192.0.2.1 roles=control-plane",
			"w1 other=198.51.100.2,192.0.2.2 roles=worker",
			"192.0.2.3 other=192.0.2.3 roles=worker", "192.0.2.4 other=192.0.2.4 roles=worker",
			"endpoint tcp://192.0.2.100:6443[all] true", "pods 10.69.0.0/16", "vip 192.0.2.100",
			"talconfig.yaml:6 text:4: KubeSpan carries the cluster's traffic, and the other ports are checked outside it as well",
			"profile talos-base from talconfig.yaml:1", "rule [51820/udp]",
			"doubt patches/cni.yaml:4: the pod network's ports are not checked, as Talos does not set the plug-in up",
		},
		"controlplane.yaml": {
			"cp1 ip=192.0.2.1 other=198.51.100.1 roles=control-plane",
			"endpoint tcp://api.example.com:443[all] true", "pods 10.9.0.0/16", "vip 192.0.2.100", "api 7443",
			"controlplane.yaml:36: WireguardConfig bears on the network, and is not understood; add what it needs with -f",
			"profile talos-base from controlplane.yaml:1", "profile talos from Talos's default",
		},
		"k0sctl.yaml": {
			"c1 ip=192.0.2.1 other=203.0.113.1 roles=control-plane,controller ssh=root@203.0.113.1:22 key=~/.ssh/cluster",
			"c2.example.com ip=192.0.2.2 roles=control-plane,controller,worker ssh=core@c2.example.com:2222",
			"192.0.2.3 other=192.0.2.3 roles=worker",
			"pods 10.9.0.0/16", "api 7443",
			"k0sctl.yaml:19: passed over this entry, as a Windows host, on which no agent runs",
			"k0sctl.yaml:21: passed over this host, which k0sctl is to remove",
			"profile k0s-base from k0sctl.yaml:1", "profile calico-vxlan from k0sctl.yaml:29", "profile calico-wireguard from k0sctl.yaml:31",
			"move {k0s 9443 9444 9444}", "move {calico 4789 4790 4790}",
			"c2.example.com through root@203.0.113.9",
		},
		"cluster.yml": {
			"cp1 ip=192.0.2.1 other=203.0.113.1 roles=control-plane,etcd ssh=rke@203.0.113.1:22 key=~/.ssh/cluster",
			"192.0.2.2 other=192.0.2.2 roles=worker ssh=rke@192.0.2.2:22 key=~/.ssh/cluster",
			"services 10.8.0.0/16",
			"cluster.yml:14: the key in ssh_key is not used; add it to your SSH agent, or give --ssh-key",
			"cluster.yml:23: options.canal_iface bears on the network, and is not understood; add what it needs with -f",
			"profile rke1 from cluster.yml:1", "profile flannel from cluster.yml:21",
			"move {rke1 30000 20000 22767}", "move {flannel 8472 4789 4789}",
		},
		"nodes.txt": {
			"cp1 ip=192.0.2.1 other=203.0.113.1 roles=control-plane state=joined", "w1 ip=192.0.2.2 roles=worker state=joined",
			"nodes.txt:5: passed over win1, as a Windows host, on which no agent runs",
		},
		"outputs.json": {
			"cp1 ip=192.0.2.1 other=203.0.113.1 roles=control,control-plane ssh=core@203.0.113.1:22",
			"cp2 ip=192.0.2.2 roles=control,control-plane ssh=core@192.0.2.2:22",
			"w1 ip=192.0.2.3 roles=worker ssh=core@192.0.2.3:22",
			"pods 10.9.0.0/16", "vip 192.0.2.100",
			"outputs.json:1: passed over addresses in bastion_ip, which nothing shows to be nodes; the name of an output of nodes has a word such as node, master or worker",
			"outputs.json:1: did not read what is marked sensitive: spare_nodes",
			"outputs.json:1: took the nodes from control_plane_names, control_plane_private_ips, control_plane_public_ips, workers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			l, err := Load([]string{name}, nil)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, describeDeployment(l), want)
			if all := fmt.Sprint(l); strings.Contains(all, "hunter2") || strings.Contains(all, "192.0.2.77") {
				t.Errorf("a secret is in %s", all)
			}
		})
	}
}

// outputs writes pairs of a name and a value as Terraform prints them.
func outputs(pairs ...string) string {
	var fields []string
	for i := 0; i < len(pairs); i += 2 {
		fields = append(fields, fmt.Sprintf(`%q: {"sensitive": false, "type": "dynamic", "value": %s}`, pairs[i], pairs[i+1]))
	}
	return "{" + strings.Join(fields, ",\n") + "}"
}

func TestOtherShapesOfTheSameFiles(t *testing.T) {
	const byAddress, byName = "192.0.2.1=control-plane 192.0.2.2=worker 192.0.2.3=worker", "a1=control-plane b1=worker"
	for text, want := range map[string]string{
		outputs("master_ip", `"192.0.2.1"`, "worker_ips", `["192.0.2.2", "192.0.2.3"]`, "db_server_ip", `"192.0.2.9"`):                        byAddress,
		outputs("masterIp", `"192.0.2.1"`, "workerIPs", `"192.0.2.2, 192.0.2.3"`, "node_subnet", `"192.0.2.0/24"`):                            byAddress,
		outputs("all_ips", `["192.0.2.1", "192.0.2.2", "192.0.2.3"]`, "k3s_servers", `["192.0.2.1"]`, "agents", `["192.0.2.2", "192.0.2.3"]`): byAddress,
		outputs("masters", `"192.0.2.1"`, "workers", `"192.0.2.2\n192.0.2.3"`):                                                                byAddress,
		outputs("masters", `"192.0.2.1"`, "workers", `"192.0.2.2 192.0.2.3"`, "master_ssh", `"ssh root@192.0.2.1"`):                           byAddress,
		outputs("masters", `{"a1": "192.0.2.1"}`, "workers", `{"db-1": "192.0.2.2"}`):                                                         "a1=control-plane db-1=worker",
		`{"master_ip": {"sensitive": false, "type": "string", "value": "192.0.2.1"}, "worker_config": {"sensitive": true},
		"master_public_ip": {"sensitive": true}}`: "192.0.2.1=control-plane",
		outputs("cluster", `{"masters": ["192.0.2.1"], "workers": ["192.0.2.2", "192.0.2.3"]}`):                                              byAddress,
		outputs("cluster", `{"name": "east", "master_ip": "192.0.2.1", "workers": ["192.0.2.2", "192.0.2.3"]}`):                              byAddress,
		outputs("cluster_name", `"east"`, "node_ip", `"192.0.2.2"`, "node_ips", `["192.0.2.1", "192.0.2.2"]`):                                "192.0.2.1= 192.0.2.2=",
		outputs("server_ips", `["192.0.2.1", "192.0.2.2"]`):                                                                                  "192.0.2.1= 192.0.2.2=",
		outputs("master1_ip", `"192.0.2.1"`, "worker_1_ip", `"192.0.2.2"`, "worker_2_ip", `"192.0.2.3"`):                                     byAddress,
		outputs("vm_ips", `{"k8s-master-1": "192.0.2.1", "k8s-worker-1": "192.0.2.2", "lb-1": "192.0.2.9"}`):                                 "k8s-master-1=control-plane k8s-worker-1=worker",
		outputs("masters", `{"a1": "192.0.2.1"}`, "workers", `{"b1": [["127.0.0.1"], ["192.0.2.2", "fe80::1"]]}`):                            byName,
		outputs("nodes", `[{"name": "a1", "ip": "192.0.2.1", "role": "controlplane"}, {"name": "b1", "ip": "192.0.2.2", "role": "worker"}]`): byName,
		outputs("master_ip_addresses", `{"a1": {"private_ip": "192.0.2.1", "public_ip": "203.0.113.1"}}`,
			"worker_ip_addresses", `{"b1": {"private_ip": "192.0.2.2", "public_ip": "203.0.113.1"}}`): byName,
		`{"terraform_version": "1.9.0", "outputs": {"masters": {"value": {"a1": "192.0.2.1"}}, "workers": {"value": {"b1": "192.0.2.2"}}}}`: byName,

		"NAME\tSTATUS\tROLES\tAGE\tVERSION\na1\tReady\tmaster\t1d\tv1.30.1\nb1\tReady\t<none>\t1d\tv1.30.1":                byName,
		"a1 Ready master 1d v1.30.1+k3s1 192.0.2.1 <none> Debian 12\nb1 Unknown <none> 1d v1.30.1 <none> <none> Debian 12": byName,

		"nodes: [{address: a1, role: [ｃontrolplane]}, {address: b1, role: [worker.]}]":                                                  byName,
		"version: v1alpha1\nmachine: {type: worker}":                                                                                    "",
		"machine: {type: init, network: {hostname: a1}}\n---\nmachine: {type: worker, network: {hostname: b1}}":                         byName,
		"node: 192.0.2.1\nmetadata: {type: MachineConfigs.config.talos.dev, id: v1alpha1}\nspec: |\n  machine:\n    type: controlplane": "192.0.2.1=control-plane",
	} {
		t.Run(text, func(t *testing.T) { expect(t, []string{usualRolesOf(mustLoad(t, text))}, []string{want}) })
	}
}

func TestInstallersFilesThatCannotBeTrusted(t *testing.T) {
	const k0s = "apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: Cluster\nspec:\n  hosts:\n"
	for text, want := range map[string]string{
		outputs("worker_ips", `["192.0.2.1", "192.0.2.2"]`, "worker_public_ips", `["203.0.113.2"]`):                      "stdin:2: worker_ips and worker_public_ips seem to list the same machines",
		outputs("masters", `{"a": "192.0.2.1"}`, "workers", `{"a": "192.0.2.2"}`):                                        "stdin:2: masters and workers have different addresses in one place",
		outputs("nodes", `{"pool1": ["192.0.2.1", "192.0.2.2"]}`):                                                        "stdin:1: nodes has several addresses under one key",
		`{"worker_ips": {"sensitive": true, "type": "string", "value": "192.0.2.1"}}`:                                    "stdin:1: no output gives the addresses of nodes",
		`{"master_ip": {"sensitive": false, "type": "string", "value": "192.0.2.1"}, "worker_ips": {"sensitive": true}}`: "stdin:1: worker_ips is marked sensitive",
		"worker_ips = [\n  \"192.0.2.1\",\n]":                                                                            "stdin: it looks like Terraform's own syntax",

		k0s + "  - {role: hunter2, ssh: {address: 192.0.2.1}}":                  "stdin:5: this host has no role that k0sctl knows",
		k0s + "  - {role: worker, ssh: {address: '${hunter2}'}}":                "stdin:5: this is no host name or address",
		"nodes:\n- address: a1\n  role: [etcd]\n  address: b1\n  role: [etcd]":  "stdin:4: this key is given twice",
		"nodes:\n- {address: a1, role: [etcd]}\n- {address: a1, role: [etcd]}":  "stdin:3: a1 is already at stdin:2",
		"nodes:\n- {address: a1, role: [master]}":                               "stdin:2: this is no role that RKE knows",
		"clusterName: c\nnodes:\n- {ipAddress: a1, controlPlane: '${hunter2}'}": "stdin:3: controlPlane must be true or false",

		"NAME STATUS ROLES AGE VERSION INTERNAL-IP EXTERNAL-IP\na1 Ready <none> 1d v1.30.1 192.0.2.1\n7 <none>": "stdin:2: this is no whole row of kubectl's table",
	} {
		if _, err := loadText(text); err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestAFolderOfMachineConfigurations(t *testing.T) {
	writeFiles(t, "talos/a1.yaml", "machine: {type: controlplane, network: {hostname: a1}}",
		"talos/b1.yaml", "machine: {type: worker, network: {hostname: b1}}", "talos/secrets.yaml", "secrets: {token: hunter2}")
	l, err := Load([]string{"talos"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, describeDeployment(l), []string{
		"a1 roles=control-plane", "b1 roles=worker", "talos: read a1.yaml and b1.yaml, and passed over secrets.yaml",
		"profile talos-base from talos/a1.yaml:1", "profile talos from Talos's default",
	})
}

func TestAFolderWithK0sctlsFile(t *testing.T) {
	writeFiles(t, "k0s/k0sctl.yaml", "apiVersion: k0sctl.k0sproject.io/v1beta1\nkind: Cluster\nspec: {hosts: [{role: worker, ssh: {address: b1}}]}")
	l, err := Load([]string{"k0s"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, []string{usualRolesOf(l), l.Deployment.Installer.Profile}, []string{"b1=worker", "k0s-base"})
}

func TestAddressesInAnOutputsProseAreRemarkedOn(t *testing.T) {
	l := mustLoad(t, outputs("master_ip", `"192.0.2.1"`, "workers", `"b1 at 192.0.2.2"`))
	if said := strings.Join(l.Remarks, "\n"); !strings.Contains(said, "passed over addresses in workers") {
		t.Errorf("got %s", said)
	}
}
