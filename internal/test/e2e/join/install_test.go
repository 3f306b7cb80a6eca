package join

import (
	"fmt"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// What holds the port speaks no TLS, which is no second fault.
func TestLeftoversOnACandidate(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(2).ServeTCP(10250)
	l.Node(3).Must("ip", "link", "add", "old0", "up", "mtu", "1450", "type", "vxlan", "id", "1", "dstport", "8472")
	spec := l.WriteFile("spec.yaml", "version: 1\nprofiles: [kubeadm, cilium]\nnodes: [{name: n1, roles: [control-plane]}]")
	l.StartMesh("--state", "candidate").Report("check", "-f", spec, "--network", lab.DataNetwork).WantErrors(
		lab.Finding{Code: "port-taken", Node: "n2", Text: "10250"},
		lab.Finding{Code: "port-taken", Node: "n3", Interface: "old0"})
}

// The lab's hosts all see one machine-id, as containers may.
func TestClonesAndAClosedManagementNetwork(t *testing.T) {
	l := lab.NewPlain(t, 3)
	for k, n := range l.Nodes() {
		n.Firewall(lab.Input).Drop(lab.On("mgmt0"), lab.TCP(10250))
		n.SetEtc("hosts", "127.0.0.1 localhost", fmt.Sprintf("127.0.1.1 n%d", k+1))
	}
	inventory := l.WriteFile("hosts.ini", fmt.Sprintf("[masters]\nn1 ip=%s\n[workers]\nn2 ip=%s\nn3\n", lab.Data(1), lab.Data(2)))
	ctl, flags := l.StartMesh(), []string{"--profile", "k3s", "-i", inventory}
	if report := ctl.Report("check", flags...).WantPass(); len(report.GetFindings()) > 0 {
		t.Errorf("want no warning:\n%s", report)
	}

	l.Node(3).Must("hostname", "n2")
	ctl.Report("check", flags...).WantErrors(lab.Finding{Code: "name-conflict", Peer: "n3", Text: "hostname n2"})
}

func TestABalancerWithoutABackend(t *testing.T) {
	l := lab.NewPlain(t, 2)
	balancer := l.Node(1).Listen(lab.Data(1), 8443)
	go func() {
		for conn, err := balancer.Accept(); err == nil; conn, err = balancer.Accept() {
			conn.Close()
		}
	}()
	inventory := l.WriteFile("kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: "+lab.Data(1)+":8443\n")
	ctl, flags := l.StartMesh(), []string{"-i", inventory, "--port", "22", "--network", lab.MgmtNetwork}
	ctl.Report("check", flags...).WantPass() // Before the install it can have none.

	joined := l.WriteFile("joined.yaml", "version: 1\nnodes: [{name: n1, state: joined}]\n")
	ctl.Report("check", append(flags, "-f", joined)...).WantErrors(lab.Finding{Code: "service-stalled", Text: ":8443"})
}
