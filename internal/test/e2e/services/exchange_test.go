package services

import (
	"crypto/tls"
	"errors"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var tomorrow = time.Now().Add(24 * time.Hour)

func TestStandInsAndServicesAnswer(t *testing.T) {
	l := threeNodes(t)
	config, _ := certify(t, lab.Data(1), tomorrow)
	serve(t, l.Node(1), 6443, config)
	serve(t, l.Node(1), 8080, nil)
	// So does a kubelet whose certificate has not been approved.
	serve(t, l.Node(2), 6443, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, errors.New("none yet") }})
	ctl := l.StartMesh()

	report := ctl.Report("matrix", "--port", "6443/tls,8080/http").WantPass().WantPaths(lab.Paths{Passed: 24})
	wantNote(t, report, "6443/tls on n2 answers with a TLS alert")
	if len(report.GetServices()) != 12 {
		t.Fatalf("want a record for each port of each address:\n%s", report)
	}
	for _, service := range report.GetServices() {
		node, sample := report.GetEndpoints()[service.GetEndpoint()].GetNode(), service.GetSample()
		if node == "n3" && (sample.GetSegmentSize() < 1400 || sample.GetBytesReceived() < 3*sample.GetSegmentSize()) {
			t.Errorf("a stand-in's reply is not of several full segments: %v", sample)
		}
	}
	ctl.Run("probe", "n3", "n1", "--port", "6443/tls,8080/http").WantStatus(0).WantOutput("TLS 1.3 at", "status 404", "status 503", `"CN=api"`)

	report = ctl.Report("matrix", "--port", "8080/http", "--no-stand-in").WantPass()
	wantNote(t, report, "No exchange was made with 8080/http on n2 and n3")
	ctl.Report("matrix", "--port", "8080/tls").WantErrors(lab.Finding{Code: "service-absent", Node: "n1", Port: "8080/tls", Text: "answers in HTTP"})
}

func TestAddressTranslationAndBlockPages(t *testing.T) {
	l := threeNodes(t)
	l.Node(3).Nft("table ip nat { chain out { type nat hook postrouting priority 0; oifname eth0 masquerade fully-random; }; }")
	// Only the exchange is diverted, as by a proxy that lets handshakes through.
	serve(t, l.Node(2), 3128, nil)
	l.Node(2).Nft("table ip nat { chain out { type nat hook output priority 0; ip daddr " + lab.Data(1) +
		" tcp dport 8080 tcp sport 20000-29002 redirect to :3128; }; }")
	l.StartMesh().Report("matrix", "--port", "8080/http").
		WantErrors(lab.Finding{Code: "network-block", Node: "n1", Peer: "n2", Text: "HTTP status 404"}).WantPaths(lab.Paths{Passed: 11, Failed: 1})
}

func TestStalledServiceBesideStandIns(t *testing.T) {
	l := threeNodes(t)
	l.Node(1).ServeTCP(6443)
	run := l.StartMesh().Start("matrix", "--port", "6443/tls", "-o", "json")

	run.Wait().Report().WantErrors(lab.Finding{Code: "service-stalled", Node: "n1", Port: "6443/tls"}).WantPaths(lab.Paths{Passed: 8, Failed: 4})
}

func TestBlackHoleIsOneFindingAndNoStall(t *testing.T) {
	l := threeNodes(t)
	config, _ := certify(t, lab.Data(1), tomorrow)
	serve(t, l.Node(1), 6443, config)
	l.Node(1).Link("eth0").NoOffload()
	hole := l.Node(1).Port("eth0").FromHost().Drop(lab.LongerThan(1300))
	ctl := l.StartMesh()
	ctl.Report("matrix", "--port", "6443/tls,8080/http").WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n1", Text: "succeed with small ones"})

	// Size probes go towards a port, so only an exchange meets this one.
	hole.Remove()
	l.Node(1).Port("eth0").FromHost().Drop(lab.TCPReply(6443), lab.LongerThan(1300))
	ctl.Report("matrix", "--port", "6443/tls").WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n1", Direction: lab.Egress, Port: "6443/tls"})
}

func TestFirewallThatReadsTheData(t *testing.T) {
	l := threeNodes(t)
	config, _ := certify(t, lab.Data(1), tomorrow)
	serve(t, l.Node(1), 6443, config)
	// The data follows a TCP header of 32 bytes: a TLS record, or "GE".
	l.Node(1).Nft("table ip deep { chain in { type filter hook input priority 0; tcp dport 6443 @th,256,16 0x1603 reject with tcp reset; }; }")
	l.Node(2).Nft("table ip deep { chain in { type filter hook input priority 0; tcp dport 8080 @th,256,16 0x4745 drop; }; }")
	l.StartMesh().Report("matrix", "--port", "6443/tls,8080/http").WantErrors(
		lab.Finding{Code: "network-block", Node: "n1", Direction: lab.Ingress, Text: "reset once they carry TLS"},
		lab.Finding{Code: "network-block", Node: "n2", Direction: lab.Ingress, Text: "dropped once they carry HTTP"},
	).WantPaths(lab.Paths{Passed: 16, Failed: 8})
}

func TestCertificatesAreVerifiedWhereThereIsACA(t *testing.T) {
	l := threeNodes(t)
	good, goodPEM := certify(t, lab.Data(1), tomorrow)
	expired, expiredPEM := certify(t, lab.Data(1), time.Now().Add(-time.Hour))
	stranger, _ := certify(t, lab.Data(2), tomorrow)
	serve(t, l.Node(1), 6443, good)
	serve(t, l.Node(2), 6443, good)
	serve(t, l.Node(1), 2379, expired)
	serve(t, l.Node(2), 2379, stranger)
	ca := l.WriteFile("ca.pem", goodPEM+expiredPEM)
	spec := l.WriteFile("spec.yaml", "version: 1\nrules:\n  - {from: all, to: all, network: "+lab.Data(0)+"/24, ports: [6443/tls, 2379/tls], ca: "+ca+"}\n")
	report := l.StartMesh().Report("check", "-f", spec).WantErrors(
		lab.Finding{Code: "tls-invalid", Node: "n2", Port: "6443/tls", Text: "for other names"},
		lab.Finding{Code: "tls-invalid", Node: "n1", Port: "2379/tls", Text: "has expired"},
		lab.Finding{Code: "tls-invalid", Node: "n2", Port: "2379/tls", Text: "not signed by"},
	).WantPaths(lab.Paths{Passed: 6, Failed: 6})
	wantNote(t, report, "No certificate was verified for 6443/tls and 2379/tls on n3")
}
