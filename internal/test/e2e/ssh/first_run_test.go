package ssh

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestCheckPasteAndCheckAgain(t *testing.T) {
	lab.Need(t, "ufw")
	s := newSite(t, 3, "")
	for _, node := range s.Nodes() {
		// sshd's /etc is made of /run/etc.
		node.Must("sh", "-ec", `mkdir -p /run/etc/default; cp -a /etc/ufw /etc/protocols /run/etc
			sed 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw >/run/etc/default/ufw
			sed -i 's/^LOGLEVEL=.*/LOGLEVEL=off/' /run/etc/ufw/ufw.conf`)
		node.StartSSHD(22, "mount --bind /dev/null /bin/gzip", "ufw limit 22/tcp", "ufw --force enable")
	}
	s.Operator.Must("mkdir", "-p", "prod/group_vars/k8s_cluster")
	s.WriteFile("prod/inventory.ini", `[kube_control_plane]
cp1 ansible_host=192.0.2.1 ip=198.51.100.1
[etcd:children]
kube_control_plane
[kube_node]
w1 ansible_host=192.0.2.2 ip=198.51.100.2
w2 ansible_host=192.0.2.3 ip=198.51.100.3
`)
	s.WriteFile("prod/group_vars/k8s_cluster/k8s-cluster.yml", "kube_network_plugin: calico\nkube_apiserver_port: 8443\n")

	first := s.start("check", "--ssh", "--inventory", "prod", "-o", "text", "-o", "script=mend.sh").Wait().WantStatus(1).
		WantOutput("1 cause on 3 nodes", "8443")
	for k := 1; k <= 3; k++ {
		s.Operator.Must("sh", "-c", `ssh -F config "$0" sudo sh <mend.sh`, lab.Mgmt(k))
	}
	second := s.start("check", "--ssh", "--inventory", "prod").Wait().WantStatus(0).WantOutput("PASS")
	t.Logf("%s\n%s", first.Stdout, second.Stdout)
}
