package e2e

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// kubespray lists n1 and n2 as the control plane, and n3 and n4 as workers.
var kubespray = fmt.Sprintf(`[kube_control_plane]
n1 ip=%s
n2.cluster.example ip=%s

[kube_node]
n[3:4]
`, lab.Data(1), lab.Data(2))

func wantNote(t *testing.T, report lab.Report, texts ...string) {
	t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(note, text) })
	}) {
		t.Errorf("no note has %q:\n%s", texts, report)
	}
}

func serveTLS(t *testing.T, host *lab.Host, address string, port uint16) {
	t.Helper()
	server := &httptest.Server{Listener: host.Listen(address, port), Config: &http.Server{
		Handler: http.NotFoundHandler(), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS()
	t.Cleanup(server.Close)
}

func TestGateAsksEachRoleForItsOwnPorts(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(2379))
	l.Node(3).ServeTCPAt("127.0.0.1", 6443) // a worker's local balancer
	ctl := l.StartMesh()
	flags := []string{"--profile", "kubeadm", "-i", l.WriteFile("hosts.ini", kubespray), "--network", lab.DataNetwork}
	wantNote(t, ctl.Report("check", flags...).WantPass(), "pod traffic")

	l.Node(4).Firewall(lab.Input).Drop(lab.TCP(10250))
	kubelet := lab.Finding{Code: "firewall-block", Node: "n4", Direction: lab.Ingress, Port: "10250/tls"}
	report := ctl.Report("check", flags...).WantErrors(kubelet)
	for _, result := range report.GetRuleResults() {
		if failing := result.GetRule().GetPurpose() == "kubelet" && result.GetPassed() > 0; failing != (result.GetFailed() == 2) {
			t.Errorf("the rule's counts are wrong: %v", result)
		}
	}

	_, served := startServer(l)
	served.Report("check", flags...).WantErrors(kubelet).WantPaths(report.Paths())
	l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("saved.json", report.Run.Stdout), "-o", "json").Report().
		WantErrors(kubelet).WantPaths(report.Paths())
}

func TestJoinedNodesMustServe(t *testing.T) {
	l := lab.NewPlain(t, 3)
	serveTLS(t, l.Node(1), lab.Data(1), 6443)
	for _, n := range l.Nodes() {
		serveTLS(t, n, "", 10250)
	}
	spec := l.WriteFile("spec.yaml", `version: 1
profiles: [kubeadm]
nodes:
  - {name: n1, roles: [control-plane], state: joined}
  - {name: n2, roles: [control-plane], state: joined}
  - {name: n3, roles: [worker]}`)
	l.StartMesh().Report("check", "-f", spec).WantErrors(lab.Finding{Code: "service-absent", Node: "n2", Port: "6443/tls"})
}

func TestOnlySkipsTheOtherPairs(t *testing.T) {
	l := lab.NewPlain(t, 4)
	between := l.Node(2).Firewall(lab.Input).Drop(lab.From(lab.Data(1)), lab.TCP(2380))
	inventory := strings.Replace(kubespray, "n1 ip="+lab.Data(1), "n1 ip="+lab.Data(1)+" ip6="+lab.Data6(1), 1)
	flags := []string{"--profile", "etcd", "-i", l.WriteFile("hosts.ini", inventory+"[etcd]\nn1\nn2.cluster.example\nn4\n"), "--only", "n4"}
	ctl := l.StartMesh()

	ctl.Report("check", flags...).WantErrors(lab.Finding{Code: "address-missing", Node: "n1", Text: lab.Data6(1)})
	l.DualStack(1)
	ctl.Report("check", flags...).WantPass()
	if between.Packets() > 0 {
		t.Error("n1 probed n2")
	}
	ctl.Run("check", append(flags, "--only", "n44")...).WantComplaint(badUsage, "n44", "no node or role")
}

const mustBeBlocked = `version: 1
networks: [` + lab.DataNetwork + `]
rules:
  - {from: [n2, n3], to: n1, ports: [22623, 22624/udp], expect: blocked}`

func TestBlockedPaths(t *testing.T) {
	block := func(l *lab.Lab) {
		l.Node(2).Firewall(lab.Output).Reject(lab.TCP(22623))
		l.Node(1).Firewall(lab.Input).Drop(lab.UDP(22624))
	}
	check := func(l *lab.Lab, flags ...string) lab.Report {
		return l.StartMesh(flags...).Report("check", "-f", l.WriteFile("spec.yaml", mustBeBlocked))
	}
	t.Run("by either host or the network", func(t *testing.T) {
		l := lab.NewPlain(t, 3)
		block(l)
		l.Node(3).Port("eth0").FromHost().Drop(lab.TCP(22623))
		report := check(l).WantPass().WantPaths(lab.Paths{Passed: 4})
		wantNote(t, report, "22623/tcp from n2 to n1 is rejected on n2", "chain output")
	})
	t.Run("a closed port is no block", func(t *testing.T) {
		l := lab.NewPlain(t, 3)
		block(l)
		check(l, "--state", "joined").WantPaths(lab.Paths{Passed: 3, Failed: 1}).
			WantErrors(lab.Finding{Code: "unexpected-open", Node: "n3", Peer: "n1", Port: "22623/tcp"})
	})
	t.Run("nor is a dead switch port", func(t *testing.T) {
		l := lab.NewPlain(t, 3)
		l.Node(1).Port("eth0").Leave()
		check(l).WantPaths(lab.Paths{Unchecked: 4}).Run.WantStatus(inconclusive)
	})
	t.Run("nor a port that is forwarded", func(t *testing.T) {
		l := lab.NewPlain(t, 3)
		l.Node(1).Firewall(lab.Input).Drop(lab.TCP(22623))
		l.Node(1).Nft("table ip nat { chain in { type nat hook prerouting priority -100; udp dport 22624 dnat to 203.0.113.9; }; }")
		check(l).WantPaths(lab.Paths{Passed: 2, Unchecked: 2}).Run.WantStatus(inconclusive)
	})
	t.Run("nor silence that nobody listened to", func(t *testing.T) {
		l := lab.NewPlain(t, 3)
		l.Node(1).Withhold(lab.NetRaw)
		check(l, "--state", "joined").WantPaths(lab.Paths{Unchecked: 4}).Run.WantStatus(inconclusive)
	})
}

func TestOpenShiftShowsItsExpectedReject(t *testing.T) {
	l := lab.NewPlain(t, 3)
	l.Node(2).Firewall(lab.Output).Reject(lab.TCP(22623))
	serveTLS(t, l.Node(2), "", 10250)
	spec := l.WriteFile("spec.yaml", `version: 1
profiles: [openshift]
nodes: [{name: n1, roles: [control-plane], state: candidate}, {name: n2, roles: [worker], state: joined}, {name: n3, roles: [worker]}]`)
	ctl := l.StartMesh()
	wantNote(t, ctl.Report("check", "-f", spec).WantPass(), "22623/tcp from n2 to n1 is rejected on n2", "chain output")

	l.Node(3).Firewall(lab.Output).Reject(lab.TCP(22623))
	ctl.Report("check", "-f", spec).WantErrors(lab.Finding{Code: "firewall-block", Node: "n3", Direction: lab.Egress, Port: "22623/tcp"})
}

func TestRangesAreSampledOnUnusedPorts(t *testing.T) {
	l := lab.NewPlain(t, 2)
	service := l.Node(1).ServeTCP(30000)
	l.Node(2).Firewall(lab.Input).Drop(lab.TCP(30007))
	ctl, flags := l.StartMesh(), []string{"--port", "30000-32767", "--network", lab.DataNetwork}
	wantNote(t, ctl.Report("check", flags...).WantPass().WantPaths(lab.Paths{Passed: 32}), "16 unused ones")
	if len(service.Clients()) > 0 {
		t.Errorf("the sample took a port that is in use")
	}
	ctl.Report("check", append(flags, "--whole-ranges")...).WantPaths(lab.Paths{Passed: 2*2768 - 1, Failed: 1}).
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Port: "30007/tcp"})
}

func TestABlockedRangeIsTriedWhereSomethingListens(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).ServeTCP(30080)
	l.Node(1).Nft("table inet site { chain input { type filter hook input priority 0; tcp dport 30080 accept; tcp dport 30000-32767 drop; }; }")
	spec := l.WriteFile("spec.yaml", "version: 1\nrules: [{from: n2, to: n1, ports: [30000-32767], expect: blocked}]")
	l.StartMesh().Report("check", "-f", spec).WantErrors(lab.Finding{Code: "unexpected-open", Node: "n2", Port: "30080/tcp"})
}

func TestMachineThatNeverCameUp(t *testing.T) {
	l := lab.NewPlain(t, 2)
	machine := func(name, status string) string {
		return fmt.Sprintf("---\n{apiVersion: cluster.x-k8s.io/v1beta1, kind: Machine, metadata: {name: %s}, status: %s}\n", name, status)
	}
	flags := []string{"--port", "10250", "--wait", "0s", "-i", l.WriteFile("machines.yaml",
		machine("a", "{phase: Running, nodeRef: {name: n1}}")+
			machine("b", "{phase: Provisioned, addresses: [{type: InternalIP, address: "+lab.Data(2)+"}]}")+
			machine("c", `{phase: Provisioning, conditions: [{type: InfrastructureReady, status: "False", severity: Error, reason: InstanceProvisionFailed}]}`))}
	failed := lab.Finding{Code: "node-missing", Node: "c", Text: "InstanceProvisionFailed"}

	wantNote(t, l.Ctl().Report("check", flags...).WantErrors(failed), "b and n1 took no part", "no mesh")
	l.StartMesh().Report("check", flags...).WantErrors(failed).WantPaths(lab.Paths{Passed: 2})
}

func TestCheckWaitsForARecordsAgent(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(1).StartAgent()
	check := l.Ctl().Start("check", "--port", "10250", "-o", "json", "-i", l.WriteFile("hosts", lab.Data(1)+"\n"+lab.Data(2)+"\n"))
	l.Node(2).StartAgent()
	check.Wait().Report().WantPass()
}

func TestPlanIsExactAndSendsNothing(t *testing.T) {
	l := lab.NewPlain(t, 4)
	l.Node(1).Link("eth0").AddAddress(lab.Data(101) + "/24")
	sent := l.Node(3).Firewall(lab.Output).Count(lab.On("eth0"), lab.IPv4, lab.TCP(6443))
	l.Node(4).Withhold(lab.NetAdmin) // It cannot steer.
	ctl, flags := l.StartMesh("--state", "candidate"), []string{"--profile", "kubeadm", "-i", l.WriteFile("hosts.ini", kubespray)}
	_, served := startServer(l)

	plan := new(pb.Plan)
	if err := protojson.Unmarshal([]byte(served.Run("plan", append(flags, "-o", "json")...).WantStatus(pass).Stdout), plan); err != nil {
		t.Fatal(err)
	}
	ctl.Run("plan", flags...).WantStatus(pass).WantOutput("n1 eth0 "+lab.Data(101)+"/24", "the node is declared", "n4: 10250/tcp")
	if sent.Packets() > 0 {
		t.Error("plan sent a probe")
	}
	ctl.Report("check", flags...).WantPaths(lab.Paths{Passed: plan.GetPaths()})
	if sent.Packets() == 0 {
		t.Error("the counter does not see probes")
	}
}

func TestAnotherNetworkDoesNotPassForTheDeclaredOne(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.Node(2).Link("eth0").RemoveAddress(lab.Data(2) + "/24")
	l.Node(2).Link("eth0").AddAddress("203.0.113.2/24")
	l.Node(1).ServeTCPAt(lab.Mgmt(1), 6443)
	spec := l.WriteFile("spec.yaml", fmt.Sprintf(`version: 1
nodes: [{name: n1, address: %s}, {name: n2, address: 203.0.113.2}]
rules: [{from: n2, to: n1, ports: [6443], expect: serving}]`, lab.Data(1)))
	l.StartMesh().Report("check", "-f", spec).WantErrors(
		lab.Finding{Code: "route-conflict", Node: "n2"}, lab.Finding{Code: "service-misbound", Node: "n1", Text: lab.Mgmt(1)})
}
