//go:build kubernetes

package kubelets

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	pluginFolder = "/usr/lib/cni"
	deployFolder = "../../../../deploy/kubernetes"
	// The contexts of the kubeconfig. The user has the rights in rights.yaml, and the stranger none.
	admin, user, stranger = "admin", "user", "stranger"
)

var nodeNumbers = []int{1, 2, 3}

func needPrograms(t *testing.T) {
	t.Helper()
	lab.Need(t, "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl", "coredns",
		"containerd", "ctr", "runc", "iptables", "conntrack", "busybox", "openssl", pluginFolder+"/bridge")
}

// cluster has three nodes with a bridge and VXLAN. Its control plane is on the operator's workstation,
// and is no Node. Nothing lifts the taint with which a Node begins, so every Node is tainted.
type cluster struct {
	*lab.Lab
	t *testing.T
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func startCluster(t *testing.T, l *lab.Lab) *cluster {
	c := &cluster{l, t}
	c.must(os.CopyFS(filepath.Join(l.Dir, "deploy"), os.DirFS(deployFolder)))
	l.Operator.Must("modprobe", "br_netfilter")
	l.Operator.Must("sh", "-c", "mkdir -p /dev/pts /dev/shm")
	l.Operator.Plug("eth0", l.Data, lab.Data(254)+"/24")
	l.Plain(nodeNumbers...)
	l.PodTunnels(nodeNumbers...)

	for _, k := range nodeNumbers {
		c.startRuntime(k)
	}
	c.loadStockImage()
	c.startAPIServer()
	c.until("get", "--raw", "/readyz")
	c.daemon(l.Operator, "kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--root-ca-file=certs/apiserver.crt",
		"--flex-volume-plugin-dir=/run/volumes", "--controllers=garbagecollector,job,ttl-after-finished,endpointslice,serviceaccount,daemonset,deployment,replicaset")
	for _, k := range nodeNumbers {
		c.startNode(k)
	}
	c.apply(dnsManifests, filepath.Dir(c.find("coredns")), kubeapi.StockImage, kubeapi.DNSClusterIP, kubeapi.APIClusterIP)
	c.kubectl("apply", "-f", "deploy/rights.yaml").WantStatus(0)
	c.kubectl("create", "clusterrolebinding", "read", "--clusterrole=probemesh-read", "--user="+user).WantStatus(0)
	c.kubectl("create", "rolebinding", "run", "--clusterrole=probemesh-run", "--user="+user).WantStatus(0)
	c.until("wait", "--for=condition=Ready", "--timeout=1m", "nodes", "--all")
	for _, k := range nodeNumbers {
		c.slowly("cluster DNS to answer a node", func() bool {
			return l.Node(k).Run("busybox", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local", kubeapi.DNSClusterIP).Status == 0
		})
	}
	return c
}

// daemon keeps a program's process ID and its log in files, since the whole log would bury a failure.
func (c *cluster) daemon(h *lab.Host, program string, args ...string) {
	name := h.Name + "-" + program
	c.t.Cleanup(func() {
		if c.t.Failed() {
			text := c.read(filepath.Join(c.Dir, name+".log"))
			c.t.Logf("the end of the log of %s:\n%s", name, text[max(0, len(text)-1500):])
		}
	})
	h.Start("sh", slices.Concat([]string{"-c", `echo $$ >"$0.pid"; exec "$@" >"$0.log" 2>&1`, name, program}, args)...)
}

func (c *cluster) startAPIServer() {
	var tokens, users, contexts strings.Builder
	for name, group := range map[string]string{admin: "system:masters", user: "people", stranger: "people"} {
		token := rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%[2]s,%s\n", token, name, group)
		fmt.Fprintf(&users, "- {name: %s, user: {token: %s}}\n", name, token)
		fmt.Fprintf(&contexts, "- {name: %s, context: {cluster: lab, user: %[1]s}}\n", name)
	}
	c.WriteFile("kubeconfig", fmt.Sprintf("clusters: [{name: lab, cluster: {server: 'https://%s:6443', certificate-authority: certs/apiserver.crt}}]\n"+
		"users:\n%scontexts:\n%scurrent-context: %s\n", lab.Data(254), &users, &contexts, admin))
	c.Operator.Must("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "accounts.key")
	c.daemon(c.Operator, "etcd", "--data-dir=/run/etcd", "--unsafe-no-fsync")
	c.daemon(c.Operator, "kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--cert-dir=certs", "--advertise-address="+lab.Data(254),
		"--service-cluster-ip-range="+kubeapi.ServiceNetwork, "--token-auth-file="+c.WriteFile("tokens.csv", tokens.String()), "--authorization-mode=RBAC",
		"--service-account-issuer=https://lab.test", "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false", "--watch-cache=false", "--profiling=false")
}

// furnish gives a node the folders that it would not share with the others.
const furnish = `set -e
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs tmpfs /var/log
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
mkdir /var/lib/networks
iptables -t nat -A POSTROUTING -s "$0" ! -d "$0" -j MASQUERADE
`

const runtimeSettings = `version = 2
state = "/var/lib/containerd-state"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs", "io.containerd.snapshotter.v1.zfs"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = "/var/lib/networks"
`

const networkSettings = `{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": %q, "mtu": 1450,
"isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q}}`

func (c *cluster) startRuntime(k int) {
	node := c.Node(k)
	node.Sysctl("net.ipv4.ip_forward", "1")
	node.SetRoute(lab.Route{To: "0.0.0.0/0", Via: lab.Data(254)})
	node.Must("sh", "-c", furnish, lab.PodNetwork)
	node.Must("cp", c.WriteFile(node.Name+".conf", fmt.Sprintf(networkSettings, lab.PodBridge, lab.PodRange(k))), "/var/lib/networks/pods.conf")
	c.daemon(node, "containerd", "--config", c.WriteFile("containerd.toml", fmt.Sprintf(runtimeSettings, kubeapi.StockImage, pluginFolder)))
}

// The kubelets share one tree of cgroups, so none may manage it.
const kubeletSettings = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
clusterDomain: cluster.local
clusterDNS: [%s]
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
localStorageCapacityIsolation: false
volumePluginDir: /var/lib/volumes
`

func (c *cluster) startNode(k int) {
	node := c.Node(k)
	c.apply("{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {podCIDR: %s}}", node.Name, lab.PodRange(k))
	settings := c.WriteFile(node.Name+".yaml", fmt.Sprintf(kubeletSettings, kubeapi.DNSClusterIP))
	c.daemon(node, "kubelet", "--kubeconfig=kubeconfig", "--config="+settings, "--node-ip="+lab.Data(k))
	c.daemon(node, "kube-proxy", "--kubeconfig=kubeconfig", "--cluster-cidr="+lab.PodNetwork, "--conntrack-max-per-core=0")
}

const dnsManifests = `apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: dns, namespace: kube-system}, automountServiceAccountToken: false}
  - apiVersion: v1
    kind: Pod
    metadata: {name: dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
    spec:
      nodeName: n1
      serviceAccountName: dns
      volumes: [{name: programs, hostPath: {path: %q}}]
      containers:
        - name: dns
          image: %s
          volumeMounts: [{name: programs, mountPath: /programs}]
          command: [sh, -c, 'printf "$0" >Corefile && exec /programs/coredns', '. {\nhosts {\n%[4]s kubernetes.default.svc.cluster.local\n}\n}\n']
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns, namespace: kube-system}
    spec:
      clusterIP: %[3]s
      selector: {k8s-app: kube-dns}
      ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53}]
`

func (c *cluster) kubectl(args ...string) lab.Result {
	c.t.Helper()
	return c.Operator.Run("kubectl", append([]string{"--kubeconfig=kubeconfig"}, args...)...)
}

func (c *cluster) apply(format string, args ...any) {
	c.t.Helper()
	c.kubectl("create", "--validate=false", "-f", c.WriteFile("object.yaml", fmt.Sprintf(format, args...))).WantStatus(0)
}

// until repeats a kubectl command until it succeeds.
func (c *cluster) until(args ...string) {
	c.t.Helper()
	c.slowly("kubectl "+strings.Join(args, " "), func() bool { return c.kubectl(args...).Status == 0 })
}

// slowly is Await for a condition whose every test takes the processor from what it waits for.
func (c *cluster) slowly(what string, condition func() bool) {
	c.t.Helper()
	var next time.Time
	c.Await(what, func() bool {
		if time.Now().Before(next) {
			return false
		}
		defer func() { next = time.Now().Add(5 * time.Second) }()
		return condition()
	})
}
