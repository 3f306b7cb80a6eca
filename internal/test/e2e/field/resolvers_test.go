package field

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// namedAPI returns three nodes that know n1 as api.site.test by DNS, and the check of that endpoint.
func namedAPI(t *testing.T) (*lab.Lab, func() lab.Report) {
	t.Helper()
	l := lab.NewPlain(t, 3)
	l.Operator.ServeDNS(lab.Mgmt(254), lab.Zone{"api.site.test": {lab.Data(1)}, "localhost.site.test": {lab.Data(1)}}, false)
	l.Node(1).ServeTCP(6443)
	for _, n := range l.Nodes() {
		n.SetEtc("resolv.conf", "search site.test", "nameserver "+lab.Mgmt(254))
	}
	ctl, spec := l.StartMesh(), l.WriteFile("spec.yaml", "version: 1\nendpoints: ['tcp://api.site.test:6443']\n")
	return l, func() lab.Report { return ctl.Report("check", "-f", spec, "--probe-timeout", "500ms") }
}

func wantFindingCount(t *testing.T, report lab.Report, count int) {
	t.Helper()
	if len(report.GetFindings()) != count {
		t.Errorf("want %d findings:\n%s", count, report)
	}
}

func TestHostsLineThatNeverGetsToTheName(t *testing.T) {
	l, check := namedAPI(t)
	for _, line := range []string{"hosts: files [NOTFOUND=return] dns", "hosts: files myhostname"} {
		l.Node(2).SetEtc("nsswitch.conf", line)
		wantFindingCount(t, check().WantErrors(lab.Finding{Code: "dns-failure", Node: "n2", Text: "nsswitch.conf never gets to DNS"}), 1)
	}

	l.Node(2).SetEtc("hosts", "127.0.0.1 localhost", lab.Data(1)+" api.site.test")
	wantFindingCount(t, check().WantPass(), 0)
}

func TestSilentFirstNameServer(t *testing.T) {
	l, check := namedAPI(t)
	l.Node(1).Firewall(lab.Input).Drop(lab.UDP(53))
	silent, sound := "nameserver "+lab.Data(1), "nameserver "+lab.Mgmt(254)
	// No look-up waits for a server that comes last, that refuses at once, or that has no route.
	l.Node(2).SetEtc("resolv.conf", "nameserver 127.0.0.1", "nameserver 2001:db8:53::1", sound)
	l.Node(3).SetEtc("resolv.conf", sound, silent)
	wantFindingCount(t, check().WantPass(), 0)

	l.Node(3).SetEtc("resolv.conf", silent, sound)
	wantFindingCount(t, check().WantPass().WantWarnings(lab.Finding{Code: "dns-failure", Node: "n3", Text: "waits for the name server " + lab.Data(1)}), 1)
}

func TestLocalhostThatIsNotLoopback(t *testing.T) {
	l, check := namedAPI(t)
	l.Node(2).SetEtc("hosts", "127.0.1.1 localhost", "::1 localhost", "fe80::1%lo localhost")
	wantFindingCount(t, check().WantPass(), 0)

	l.Node(2).SetEtc("hosts", lab.Data(2)+" n2 localhost")
	check().WantErrors(lab.Finding{Code: "dns-mismatch", Node: "n2", Text: "/etc/hosts:1"})

	l.Node(2).SetEtc("hosts", "# empty")
	check().WantErrors(lab.Finding{Code: "dns-mismatch", Node: "n2", Text: "as localhost.site.test"})
}
