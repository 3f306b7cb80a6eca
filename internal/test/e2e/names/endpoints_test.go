package names

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// balancer adds a host that runs no agent, at Data(100).
func balancer(l *lab.Lab) *lab.Host {
	lb := l.NewHost("lb")
	lb.Plug("eth0", l.Data, lab.Data(100)+"/24")
	return lb
}

func TestWhatStopsAnEndpoint(t *testing.T) {
	l := newLab(t, 1, 2, 3, 4, 5)
	lb := balancer(l)
	lb.ServeTCP(6443)
	l.Node(2).Firewall(lab.Output).Drop(lab.TCP(6443))
	l.Node(3).AddBridge("docker0", "198.51.100.97/28")
	lb.Firewall(lab.Input).Drop(lab.From(lab.Data(4)), lab.TCP(6443))
	ctl := l.StartMesh("--allow-port", "5000-7000")

	report := ctl.Report("check", append(endpoints(l, "tcp://"+lab.Data(100)+":6443", "{url: 'tcp://"+lab.Data(1)+":5000', from: [n1, n5]}",
		"{url: 'tcp://"+lab.Data(200)+":5000', from: [n1, n5]}", "{url: 'tcp://"+lab.Data(100)+":22', from: n5}"), "--probe-timeout", "500ms")...).
		WantPaths(lab.Paths{Passed: 2, Failed: 7, Unchecked: 1}).
		WantErrors(
			lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Egress, Port: "6443/tcp", Text: "chain output"},
			lab.Finding{Code: "route-conflict", Node: "n3", Interface: "docker0"},
			lab.Finding{Code: "network-block", Node: "n4", Text: "n1 and n5 did connect"},
			lab.Finding{Code: "service-absent", Node: "n1", Text: "refuses"},
			lab.Finding{Code: "service-absent", Text: "no machine answers"})
	wantText(t, shown(l, report, "text"), "--allow-port", "7 of 10 paths affected")
	wantText(t, shown(l, report, "junit"), `<testsuite name="probemesh.endpoints" tests="4" failures="0" errors="1" time="0.000" skipped="3"`)
	wantText(t, shown(l, report, "csv"), "endpoint,n2,,,tcp://198.51.100.100:6443,,198.51.100.100,6443/tcp,serving,failed,firewall-block")
}

func TestCertificatesAndStalls(t *testing.T) {
	l := newLab(t, 1, 2)
	lb := balancer(l)
	server := &httptest.Server{Listener: lb.Listen("", 443), Config: &http.Server{Handler: http.NotFoundHandler(), ErrorLog: log.New(io.Discard, "", 0)}}
	server.StartTLS() // Its certificate is for example.com.
	t.Cleanup(server.Close)
	lb.Listen("", 8443)
	l.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	for _, n := range l.Nodes() {
		n.SetEtc("hosts", lab.Data(100)+" example.com other.test")
	}
	ctl := l.StartMesh()

	report := ctl.Report("check", endpoints(l, "{url: 'https://example.com/readyz', ca: ca.pem}", "https://other.test")...).WantPass()
	wantText(t, shown(l, report, "text"), "TLS 1.3, verified, HTTP 404", "It is not for other.test.")

	report = ctl.Report("check", append(endpoints(l, "{url: 'https://other.test', ca: ca.pem}", "tls://example.com:8443"), "--probe-timeout", "400ms")...).
		WantErrors(lab.Finding{Code: "tls-invalid", Port: "443/tcp", Text: "example.com"}, lab.Finding{Code: "service-stalled", Port: "8443/tcp"})
	wantText(t, shown(l, report, "text"), "4 of 4 paths affected, 2 causes")
}

func TestVirtualAddressLoopsBack(t *testing.T) {
	lab.Need(t, "nft")
	l := newLab(t, 1, 2, 3)
	balancer(l).ServeTCP(6443)
	l.Node(2).Link("lo").AddAddress(lab.Data(100) + "/32")
	l.Node(2).Sysctl("net.ipv4.conf.all.arp_ignore", "1")
	l.Node(2).ServeTCP(6443)
	l.Node(3).Nft("table ip nat { chain out { type nat hook output priority -100; tcp dport 6443 redirect to :7443; }; }")
	l.Node(3).ServeTCP(7443)

	report := l.StartMesh().Report("check", endpoints(l, "tcp://"+lab.Data(100)+":6443")...).WantPass().
		WantWarnings(lab.Finding{Code: "endpoint-local", Text: "on n2 and n3"})
	wantText(t, shown(l, report, "text"), "on its own lo", "redirect to :7443", "n1 198.51.100.100 connected", "n2 and n3 198.51.100.100 (itself)")
}

func TestEndpointOfTheCluster(t *testing.T) {
	l := newLab(t, 1, 2)
	inventory := l.WriteFile("kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: "+lab.Data(1)+":6443\n")
	ctl := l.StartMesh()

	// The stand-in on the endpoint's port is not taken for the service.
	report := ctl.Report("check", "-i", inventory, "--port", "6443", "--network", lab.MgmtNetwork).WantPass().WantPaths(lab.Paths{Passed: 2})
	wantText(t, shown(l, report, "text"), "need not answer while no node has joined")

	joined := l.WriteFile("joined.yaml", "version: 1\nnodes: [{name: n1, state: joined}]\n")
	ctl.Report("check", "-i", inventory, "-f", joined).WantErrors(lab.Finding{Code: "service-absent", Node: "n1", Port: "6443/tcp"})
}

func TestOlderReportStaysInconclusive(t *testing.T) {
	l := newLab(t, 1, 2)
	l.Node(1).ServeTCP(6443)
	ctl := l.StartMesh()
	withEndpoint := ctl.Report("check", endpoints(l, "tcp://"+lab.Data(1)+":6443")...).WantPass()

	// Such a release checked the control port instead.
	old := ctl.Report("check", "-f", l.WriteFile("nodes.yaml", "version: 1\nnodes: [{name: n1}]\n")).WantPass().Report
	old.Request.Spec.Endpoints, old.Format, old.Names = withEndpoint.GetRequest().GetSpec().GetEndpoints(), 2, nil
	result := l.Operator.Run(l.CtlPath(), "explain", l.WriteFile("old.json", protojson.Format(old)))
	if result.Status != command.StatusInconclusive {
		t.Errorf("want it inconclusive:\n%s", result)
	}
	wantText(t, result.Stdout, "is not checked")
}

func TestFirewallOfTheNodeThatIsTheEndpoint(t *testing.T) {
	lab.Need(t, "nft")
	l := newLab(t, 1, 2, 3, 4)
	l.Node(1).ServeTCP(6443)
	l.Node(1).Firewall(lab.Input).Drop(lab.From(lab.Data(2)), lab.TCP(6443))
	l.Node(1).Nft("table inet guard { chain in { type filter hook input priority 5; ip saddr " + lab.Data(3) + " tcp dport 6443 reject; }; }")
	ctl, spec := l.StartMesh(), append(endpoints(l, "tcp://"+lab.Data(1)+":6443"), "--probe-timeout", "500ms")

	for _, flags := range [][]string{spec, append([]string{"--port", "6443"}, spec...)} {
		report := ctl.Report("check", flags...)
		for _, f := range report.GetFindings() {
			if f.GetCode() != "firewall-block" || f.GetNode() != "n1" {
				t.Errorf("want only the firewall of n1:\n%s", report)
			}
		}
		wantText(t, shown(l, report, "text"), "chain input", "table inet guard")
		if len(report.GetFindings()) == 0 || len(report.GetFindings()) > 2 {
			t.Errorf("want at most one finding for each rule:\n%s", report)
		}
	}
}

func TestLinkThatIsDownIsOneCause(t *testing.T) {
	l := newLab(t, 1, 2, 3)
	balancer(l).ServeTCP(6443)
	l.Node(3).Link("eth0").Down()
	ctl, spec := l.StartMesh(), append(endpoints(l, "tcp://"+lab.Data(100)+":6443"), "--probe-timeout", "400ms")

	for _, flags := range [][]string{spec, append([]string{"--port", "7000"}, spec...)} {
		ctl.Report("check", flags...).WantErrors(lab.Finding{Code: "link-down", Node: "n3", Interface: "eth0", Text: "administratively"})
	}
}
