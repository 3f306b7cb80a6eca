package ssh

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestKubespraysFolderIsEnough(t *testing.T) {
	s := newSite(t, 3, "")
	s.WriteFile("config", knownHosts+"IdentityFile none\n")
	s.serve(1, 22)
	s.serve(2, 22)
	s.serve(3, 2222)
	s.Node(2).Firewall(lab.Input).Drop(lab.UDP(8472))
	s.Operator.Must("mkdir", "-p", "prod/group_vars")
	s.Operator.Must("cp", lab.SSHKey, "prod/.it's a key")
	// The operator has a route to the bastion alone.
	s.WriteFile("prod/inventory.ini", `bastion ansible_host=192.0.2.3 ansible_port=2222
[kube_control_plane]
cp ip=198.51.100.1
[kube_node]
w ip=198.51.100.2
[all:vars]
ansible_user=admin
`)
	const settings = `ansible_host: "{{ ip }}"
ansible_ssh_private_key_file: "{{ inventory_dir }}/.it's a key"
kube_network_plugin: flannel
`
	s.WriteFile("prod/group_vars/k8s_cluster.yml", settings+"ansible_become: true")
	noRoute := lab.Finding{Code: "route-conflict", Text: "no route for the service range"}
	s.report("check", "--ssh", "--inventory", "prod", "--probe-timeout", "300ms").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "w", Port: "8472/vxlan"}).
		WantWarnings(noRoute, noRoute)

	s.WriteFile("prod/group_vars/k8s_cluster.yml", settings+"ansible_become: false\n"+
		`ansible_ssh_common_args: -tt -o ProxyCommand="ssh -F config -i `+lab.SSHKey+` -p 2222 -W %h:%p root@192.0.2.3"`)
	wantNote(t, s.report("nodes", "--ssh=cp,w", "--inventory", "prod"), "without root on cp and w", "ansible_become")
	s.start("plan", "--inventory", "prod").Wait().WantStatus(0).WantOutput("ProxyCommand", "prod/group_vars/k8s_cluster.yml:5")
}
