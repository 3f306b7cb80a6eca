package manual

import (
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// site is a lab that has the names and addresses of the examples.
type site struct {
	*lab.Lab
	t       *testing.T
	hosts   []*lab.Host
	exports []string
	daemons map[string]*lab.Process // by host
}

// serverAddress is the workstation's too, since the examples reach the server both there and on loopback.
const serverAddress = "192.0.2.10"

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{Lab: lab.New(t), t: t, daemons: map[string]*lab.Process{}}
	s.export(fmt.Sprintf("PATH=%s/bin:%s:$PATH", s.Dir, filepath.Dir(s.CtlPath())))
	s.Operator.Link("mgmt0").AddAddress(serverAddress + "/24")
	s.Operator.Must("mount", "-t", "tmpfs", "tmpfs", "/var/lib")
	return s
}

func (s *site) export(variables string) { s.exports = append(s.exports, "export "+variables) }

func (s *site) shell(host *lab.Host, command string) *lab.Process {
	s.t.Helper()
	return host.Start("bash", "-e", "-o", "pipefail", "-c", strings.Join(append(slices.Clone(s.exports), command), "\n"))
}

// write makes the file's folders too.
func (s *site) write(name, text string) {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
		s.t.Fatal(err)
	}
}

// addHosts adds hosts from 192.0.2.1 on, and lists them in hosts.ini and in a Kubespray folder. Those
// whose names begin with cp are the control plane.
func (s *site) addHosts(names ...string) {
	var controlPlane, workers string
	for i, name := range names {
		host := s.NewHost(name)
		host.Plug("eth0", s.Mgmt, lab.Mgmt(i+1)+"/24")
		s.hosts = append(s.hosts, host)
		if line := fmt.Sprintf("%s ansible_host=%s\n", name, lab.Mgmt(i+1)); strings.HasPrefix(name, "cp") {
			controlPlane += line
		} else {
			workers += line
		}
	}
	s.write("hosts.ini", "[control_plane]\n"+controlPlane+"[workers]\n"+workers)
	s.write("inventory/prod/hosts.ini", "[kube_control_plane]\n"+controlPlane+"[etcd:children]\nkube_control_plane\n[kube_node]\n"+workers)
	s.write("inventory/prod/group_vars/k8s_cluster/k8s-cluster.yml", "kube_network_plugin: flannel\n")
}

func (s *site) host(name string) *lab.Host {
	return s.hosts[slices.IndexFunc(s.hosts, func(host *lab.Host) bool { return host.Name == name })]
}

// serveSSH has each host listen on 22 and 2222. It takes gzip away, which would take most of the time.
func (s *site) serveSSH() {
	for _, host := range s.hosts {
		host.StartSSHD(22, "mount --bind /dev/null /bin/gzip", "printf 'ListenAddress 0.0.0.0:%s\\n' 22 2222 >>/etc/ssh/sshd_config")
	}
	// ssh would read the real user's ~/.ssh/config, whatever HOME is.
	s.write("ssh_config", fmt.Sprintf("User %s\nIdentityFile %s\nIdentitiesOnly yes\nUserKnownHostsFile %s\nGlobalKnownHostsFile /dev/null\n",
		lab.Admin, lab.SSHKey, lab.KnownHosts))
	ssh, _ := sandbox.LookPath("ssh") // StartSSHD has found it.
	s.write("bin/ssh", "#!/bin/sh\nexec "+ssh+" -F ssh_config \"$@\"\n")
}

// startMesh runs an agent on each host.
func (s *site) startMesh() {
	for _, host := range s.hosts {
		s.daemons[host.Name] = host.StartAgent()
	}
	s.Ctl().AwaitNodes(len(s.hosts))
}

// addCluster adds the nodes nK with a pod network, and a kubeconfig that leads to them. The first is the control plane.
func (s *site) addCluster(ks ...int) {
	s.Plain(ks...)
	api := kubeapi.Start(s.Lab)
	nodes := api.AddPlainNodes(s.BridgedPods(ks...))
	nodes[ks[0]].Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
	api.Ctl() // It starts the cluster's Services.
	s.export("KUBECONFIG=" + kubeapi.Kubeconfig + " PROBEMESH_IMAGE=" + kubeapi.AgentImage)
}

// serveEndpoints adds a machine that is no node, with api.example.com and registry.example.com, and writes ca.pem.
func (s *site) serveEndpoints() {
	const address = "192.0.2.200"
	balancer := s.NewHost("balancer")
	balancer.Plug("eth0", s.Mgmt, address+"/24")
	balancer.ServeTCP(5000)
	ready := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	api := &httptest.Server{Listener: balancer.Listen(address, 6443), Config: &http.Server{Handler: ready, ErrorLog: log.New(io.Discard, "", 0)}}
	api.StartTLS() // Its certificate is for *.example.com.
	s.Cleanup(api.Close)
	s.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})))
	for _, host := range s.hosts {
		s.setHosts(host, address+" api.example.com registry.example.com")
	}
}

// setHosts writes the /etc/hosts that a host's SSH users see.
func (s *site) setHosts(host *lab.Host, line string) {
	host.Must("sh", "-c", `printf '%s\n' '127.0.0.1 localhost' "$0" >/run/etc/hosts`, line)
}

// awaitMetric waits for a line of the server's metrics that begins so.
func (s *site) awaitMetric(start string) {
	s.t.Helper()
	s.Await(start, func() bool {
		_, metrics := s.Operator.Get(lab.ServerURL + "/metrics")
		return strings.Contains(metrics, "\n"+start)
	})
}

// removeTokens leaves them to `probemeshctl init`.
func (s *site) removeTokens() { s.Operator.Must("rm", "operator.token", "agent.token") }

// copy puts a file of the repository where the commands run.
func (s *site) copy(name string) {
	s.t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		s.t.Fatal(err)
	}
	s.write(filepath.Base(name), string(text))
}
