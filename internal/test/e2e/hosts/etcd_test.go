package hosts

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func peerURL(address string) string { return "http://" + address + ":2380" }

// startEtcd starts member k of three, with its data in the host's own /run. flags override the usual ones.
func startEtcd(l *lab.Lab, k int, flags ...string) *lab.Process {
	client := "http://" + lab.Data(k) + ":2379"
	return l.Node(k).Start("etcd", append([]string{
		"--name", l.Node(k).Name, "--data-dir", "/run/etcd", "--heartbeat-interval", "50", "--election-timeout", "500",
		"--initial-cluster", fmt.Sprintf("n1=%s,n2=%s,n3=%s", peerURL(lab.Data(1)), peerURL(lab.Data(2)), peerURL(lab.Data(3))),
		"--listen-peer-urls", peerURL(lab.Data(k)), "--initial-advertise-peer-urls", peerURL(lab.Data(k)),
		"--listen-client-urls", client, "--advertise-client-urls", client,
	}, flags...)...)
}

// healthy asks member k, from its own host, for a read that needs the cluster's consent.
func healthy(l *lab.Lab, k int) bool {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DialContext: l.Node(k).Dial, DisableKeepAlives: true}}
	response, err := client.Get("http://" + lab.Data(k) + ":2379/health") //nolint:noctx // The client has a timeout.
	if err != nil {
		return false
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return strings.Contains(string(body), `"health":"true"`)
}

func awaitHealth(l *lab.Lab, members ...int) {
	for _, k := range members {
		l.Await(fmt.Sprintf("member %d to be healthy", k), func() bool { return healthy(l, k) })
	}
}

func checkEtcd(ctl lab.Ctl) lab.Report {
	return ctl.Report("check", "--profile", "etcd", "--network", lab.DataNetwork)
}

func TestEtcdFormsWhereTheCheckPasses(t *testing.T) {
	lab.Need(t, "etcd")
	l := plainLab(t, 1, 2, 3)
	ctl := l.StartMesh()
	checkEtcd(ctl).WantPass()
	for k := 1; k <= 3; k++ {
		startEtcd(l, k)
	}
	awaitHealth(l, 1, 2, 3)
	checkEtcd(ctl).WantPass()
	awaitHealth(l, 1, 2, 3)
	ctl.Run("probe", "n1", "n2", "--port", "2380", "--network", lab.DataNetwork).WantOutput("held by etcd (pid ")
}

// n3 joins as kubeadm has a member join: by asking those that run for the cluster. Members that are
// all started as new get by with connections in one direction, so these faults would not stop them.
func TestEtcdMemberFailsToJoin(t *testing.T) {
	lab.Need(t, "etcd")
	t.Parallel()
	ruleAmongTwo := func(l *lab.Lab, rule *lab.Rule) (mend func()) {
		startEtcd(l, 1)
		startEtcd(l, 2)
		awaitHealth(l, 1, 2)
		return rule.Remove
	}
	for name, c := range map[string]struct {
		plant func(*lab.Lab) (mend func())
		want  lab.Finding
	}{
		"a firewall rule": {
			func(l *lab.Lab) func() { return ruleAmongTwo(l, l.Node(3).Firewall(lab.Output).Drop(lab.TCP(2380))) },
			lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Egress, Port: "2380/tcp"},
		},
		"a one-way block": {
			func(l *lab.Lab) func() { return ruleAmongTwo(l, l.Node(3).Port("eth0").FromHost().Drop(lab.TCP(2380))) },
			lab.Finding{Code: "network-block", Node: "n3", Direction: lab.Egress, Port: "2380/tcp"},
		},
		"the first member on loopback": {
			func(l *lab.Lab) func() {
				first := startEtcd(l, 1, "--listen-peer-urls", peerURL("127.0.0.1"))
				l.Await("n1 to listen", func() bool { return l.Node(1).Listening("tcp", 2380) })
				return func() {
					first.Kill()
					startEtcd(l, 1)
					startEtcd(l, 2)
					awaitHealth(l, 1, 2)
				}
			},
			lab.Finding{Code: "service-misbound", Node: "n1", Port: "2380/tcp", Text: "held by etcd (pid "},
		},
	} {
		t.Run(name, func(t *testing.T) {
			l := plainLab(t, 1, 2, 3)
			ctl, mend := l.StartMesh(), c.plant(l)
			join := func() *lab.Process { return startEtcd(l, 3, "--initial-cluster-state", "existing") }
			if result := join().Wait(); !strings.Contains(result.Stderr, "cannot fetch cluster info") {
				t.Fatalf("n3 ended for another reason than the fault:\n%s", result)
			}
			checkEtcd(ctl).WantErrors(c.want)

			// Mending what the report names is all that it takes.
			mend()
			join()
			awaitHealth(l, 3)
		})
	}
}
