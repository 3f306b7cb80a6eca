package names

import (
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestSharedName(t *testing.T) {
	l := newLab(t, 1, 2, 3)
	l.Operator.ServeDNS(lab.Mgmt(254), lab.Zone{"api.site.test": {lab.Data(1)}, "pool.site.test": {lab.Data(1), lab.Data(2), lab.Data6(1)}}, true)
	for _, n := range l.Nodes() {
		n.SetEtc("resolv.conf", "search other.test site.test", "nameserver "+lab.Mgmt(254))
		n.ServeTCP(6443)
	}
	ctl := l.StartMesh()

	report := ctl.Report("check", endpoints(l, "tcp://api:6443", "tcp://pool.site.test:6443")...).WantPass()
	wantText(t, shown(l, report, "text"), "n1, n2 and n3 198.51.100.1 (n1) connected; name from DNS server 192.0.2.254 as api.site.test", "the node has no IPv6")

	l.Node(3).SetEtc("hosts", "127.0.0.1 localhost", lab.Data(2)+" API # the old master")
	report = ctl.Report("check", endpoints(l, "tcp://api:6443")...).
		WantErrors(lab.Finding{Code: "dns-mismatch", Node: "n3", Port: "6443/tcp", Text: "198.51.100.2 (n2), from /etc/hosts:2"})
	wantText(t, shown(l, report, "text"), "✓ n1 and n2 198.51.100.1 (n1)", "✗ n3 198.51.100.2 (n2)")
	wantText(t, shown(l, report, "markdown"), "### Endpoints", "/etc/hosts:2")

	l.Node(3).SetEtc("nsswitch.conf", "hosts: dns files")
	ctl.Report("check", endpoints(l, "tcp://api:6443")...).WantPass().WantPaths(lab.Paths{Passed: 3})

	ctl.Report("check", endpoints(l, "tcp://typo.site.test:6443")...).WantPaths(lab.Paths{Failed: 3}).
		WantErrors(lab.Finding{Code: "dns-failure", Text: "unknown to DNS server 192.0.2.254"})
}

func TestNodeNames(t *testing.T) {
	l := newLab(t, 1, 2, 3)
	ctl := l.StartMesh()
	matrix := func() lab.Report { return ctl.Report("matrix", "--network", lab.DataNetwork) }
	hosts := func(k int, n1, n2, n3 string) { l.Node(k).SetEtc("hosts", n1+" n1", n2+" n2", n3+" n3") }
	everywhere := func(n1, n2, n3 string) {
		for k := range 3 {
			hosts(k+1, n1, n2, n3)
		}
	}
	matrix().WantPass()

	everywhere(lab.Data(1), lab.Data(2), lab.Data(3))
	matrix().WantPass()

	hosts(3, lab.Data(2), lab.Data(1), lab.Data(3))
	report := matrix().WantErrors(lab.Finding{Code: "dns-mismatch", Node: "n3", Text: "n1 is 198.51.100.2 (n2)"})
	wantText(t, shown(l, report, "text"), "Correct /etc/hosts on n3.")

	everywhere(lab.Data(1), lab.Data(99), lab.Data(3))
	matrix().WantPass().WantWarnings(lab.Finding{Code: "dns-mismatch", Node: "n2", Text: "which no node holds"})

	everywhere(lab.Data(1), lab.Mgmt(2), lab.Data(3))
	hosts(1, "127.0.1.1", lab.Mgmt(2), "#")
	report = matrix().WantPass().WantWarnings(
		lab.Finding{Code: "dns-mismatch", Node: "n1", Text: "loopback"},
		lab.Finding{Code: "dns-mismatch", Node: "n2", Text: "outside the cluster's network"},
		lab.Finding{Code: "dns-failure", Node: "n1", Text: "cannot resolve n3"})
	wantText(t, shown(l, report, "text"), "3 warnings")
}

func TestSilentNameServer(t *testing.T) {
	l := newLab(t, 1, 2)
	l.Node(1).ServeDNS(lab.Data(1), lab.Zone{"api.test": {lab.Data(1)}}, false)
	l.Node(1).ServeTCP(6443)
	l.Operator.Firewall(lab.Input).Drop(lab.UDP(53))
	for _, n := range l.Nodes() {
		n.SetEtc("resolv.conf", "nameserver "+lab.Mgmt(254))
	}
	ctl := l.StartMesh()

	// Were the server waited for, it would be reported as silent.
	report := ctl.Report("matrix", "--probe-timeout", "20s").WantPass()
	wantText(t, report.String(), "the run did not wait for DNS")

	report = ctl.Report("check", append(endpoints(l, "tcp://api.test:6443", "tcp://registry.test:5000"), "--probe-timeout", "300ms")...).
		WantErrors(lab.Finding{Code: "dns-failure", Text: "DNS server 192.0.2.254 does not answer"})
	wantText(t, shown(l, report, "text"), "cannot resolve api.test and registry.test")

	for _, n := range l.Nodes() {
		n.SetEtc("resolv.conf", "nameserver "+lab.Mgmt(254), "nameserver "+lab.Data(1))
	}
	ctl.Report("check", endpoints(l, "tcp://api.test:6443")...).WantPass().WantWarnings(lab.Finding{Code: "dns-failure", Text: "every look-up waits"})
}

func TestSourceOfTheCLibrary(t *testing.T) {
	lab.Need(t, "getent")
	l := newLab(t, 1)
	l.Node(1).ServeTCP(6443)
	l.Node(1).SetEtc("hosts", lab.Data(1)+" api.test")
	l.Node(1).SetEtc("nsswitch.conf", "hosts: absent [!UNAVAIL=return] files")
	report := l.StartMesh().Report("check", endpoints(l, "tcp://api.test:6443")...).WantPass().WantPaths(lab.Paths{Passed: 1})
	wantText(t, shown(l, report, "text"), "by getent")
}

func TestHarmlessNames(t *testing.T) {
	l := newLab(t, 1, 2, 3)
	l.Node(1).ServeTCP(6443)
	l.Node(2).SetEtc("hosts", lab.Data(1)+" n1 api.test")
	l.Node(3).SetEtc("hosts", lab.Mgmt(1)+" n1 api.test\n"+lab.Data(77)+" n2")
	ctl := l.StartMesh()

	// n1 is known by both of its addresses, and the stale line for n2 leads to no node.
	stale := lab.Finding{Code: "dns-mismatch", Node: "n3", Text: "the name n2"}
	unknown := lab.Finding{Code: "dns-failure", Text: "n1 and n2 cannot resolve n2 and n3"}
	ctl.Report("matrix", "--port", "7000").WantPass().WantWarnings(stale, unknown)
	ctl.Report("check", endpoints(l, "{url: 'tcp://api.test:6443', from: [n2, n3]}")...).WantErrors(stale).WantWarnings(unknown)
}
