package reports

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

var printedCommand = regexp.MustCompile("`([^`\n]+)`")

// paste runs a command in sh, where each program only prints its name and arguments.
func paste(t *testing.T, command string) []string {
	t.Helper()
	stubs := t.TempDir()
	for _, program := range []string{"id", "ip", "iptables", "nft", "probemeshctl", "ssh", "sysctl"} {
		// On standard error, which a substitution does not swallow.
		stub := "#!/bin/sh\nprintf '%s\\n' " + program + ` "$@" >&2` + "\n"
		if err := os.WriteFile(filepath.Join(stubs, program), []byte(stub), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	sh := exec.CommandContext(t.Context(), "sh", "-c", command)
	sh.Dir, sh.Env = stubs, []string{"PATH=" + stubs}
	calls, err := sh.CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v\n%s", command, err, calls)
	}
	return strings.Split(strings.TrimSpace(string(calls)), "\n")
}

// wantCommand pastes the commands of a report, and wants one in each format to make just this call.
func wantCommand(t *testing.T, l *lab.Lab, report lab.Report, want ...string) {
	t.Helper()
	saved := l.WriteFile("report.json", report.Run.Stdout)
	for _, format := range []string{"text", "markdown"} {
		shown := l.Operator.Run(l.CtlPath(), "explain", saved, "-o", format).Stdout
		if !slices.ContainsFunc(printedCommand.FindAllStringSubmatch(shown, -1), func(match []string) bool {
			return strings.HasPrefix(match[1], want[0]+" ") && slices.Equal(paste(t, match[1]), want)
		}) {
			t.Errorf("no command makes the call %q:\n%s", want, shown)
		}
	}
}

// The tests of this file do not run in parallel: a stub that is open for writing during a fork cannot be run.
func newLab(t *testing.T, nodes ...int) *lab.Lab {
	t.Helper()
	l := lab.New(t)
	l.Plain(nodes...)
	return l
}

func matrix(l *lab.Lab) lab.Report {
	return l.Ctl().Report("matrix", "--port", "6443", "--network", lab.DataNetwork, "--probe-timeout", "200ms")
}

func TestInterfaceNamesStayData(t *testing.T) {
	for _, name := range []string{"eth0", "e$(id)", "e`id`", "e';id;'", "-e"} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, 1)
			l.Managed(2).Plug(name, l.Data, lab.Data(2)+"/24").SetNeighbor(lab.Data(1), "02:00:00:00:00:99")
			l.StartMesh()
			wantCommand(t, l, matrix(l), "ip", "neigh", "del", lab.Data(1), "dev", name)
		})
	}
}

func TestSysctlNamesTheInterface(t *testing.T) {
	l := newLab(t, 1, 3)
	n2 := l.Managed(2)
	n2.Plug("e$(id).7", l.Data, lab.Data(2)+"/24")
	n2.SetRoute(lab.Route{To: lab.Data(1) + "/32", Via: lab.Mgmt(1)})
	n2.Sysctl("net.ipv4.conf.all.rp_filter", "1")
	l.StartMesh()
	wantCommand(t, l, matrix(l), "sysctl", "-w", "net.ipv4.conf.e$(id)/7.rp_filter=2")
}

func TestChainNamesStayData(t *testing.T) {
	for _, c := range []struct {
		table, chain string
		want         []string
	}{
		{"site", "k8s-in_1.a", []string{"nft", "-a", "list", "chain", "ip", "site", "k8s-in_1.a"}},
		{"site", "a; flush ruleset", []string{"nft", "-a", "list", "ruleset"}},
		{"t$(id)", "in", []string{"nft", "-a", "list", "ruleset"}},
		{"filter", "c$(id) `id`", []string{"iptables", "-t", "filter", "-S", "c$(id) `id`"}},
		{"filter", "-F", []string{"iptables", "-t", "filter", "-S"}},
	} {
		t.Run(c.table+" "+c.chain, func(t *testing.T) {
			l := newLab(t, 1, 2)
			// Only nft's JSON takes such names.
			l.Node(2).Must("nft", "-j", "-f", l.WriteFile("rules.json", fmt.Sprintf(`{"nftables": [
				{"table": {"family": "ip", "name": %[1]q}},
				{"chain": {"family": "ip", "table": %[1]q, "name": %[2]q}},
				{"chain": {"family": "ip", "table": %[1]q, "name": "INPUT", "type": "filter", "hook": "input", "prio": 0}},
				{"rule": {"family": "ip", "table": %[1]q, "chain": "INPUT", "expr": [{"jump": {"target": %[2]q}}]}},
				{"rule": {"family": "ip", "table": %[1]q, "chain": %[2]q, "expr": [
					{"match": {"op": "==", "left": {"payload": {"protocol": "tcp", "field": "dport"}}, "right": 6443}}, {"drop": null}]}}]}`, c.table, c.chain)))
			l.StartMesh()
			wantCommand(t, l, matrix(l), c.want...)
			if listed := l.Node(2).Must("nft", "list", "ruleset"); !strings.Contains(listed, c.chain) {
				t.Errorf("the chain has another name:\n%s", listed)
			}
		})
	}
}

func TestNodeNamesStayData(t *testing.T) {
	l := newLab(t, 1, 2)
	l.Node(1).StartAgent("--name", "-n$(id)")
	l.Node(2).StartAgent("--name", "n;id")
	l.Ctl().AwaitNodes(2)
	l.Node(2).Port("eth0").ToHost().Drop(lab.TCP(6443))
	spec := l.WriteFile("spec.yaml", "{version: 1, endpoints: [{url: 'tcp://"+lab.Data(2)+":6443', from: '-n$(id)'}]}")
	wantCommand(t, l, l.Ctl().Report("check", "-f", spec, "--probe-timeout", "200ms"), "probemeshctl", "probe", "--port", "6443", "--", "-n$(id)", "n;id")
}

func TestFolderNamesStayData(t *testing.T) {
	l := newLab(t)
	said := l.Operator.Must(l.CtlPath(), "init", "my $(id)")
	_, next, _ := strings.Cut(said, "Then, from here:\n")
	if got := paste(t, strings.TrimLeft(next, " ")); !slices.Contains(got, "my $(id)/operator.token") || got[0] != "probemeshctl" {
		t.Errorf("got %q of:\n%s", got, said)
	}
}

func TestLoginsStayData(t *testing.T) {
	lab.Need(t, "ssh")
	l := newLab(t)
	config := l.WriteFile("ssh_config", "ProxyCommand false\n")
	report := l.Operator.Ctl("--ssh", `CORP\ann@[2001:db8::1]:22`, "--ssh-config", config).Report("nodes")
	wantCommand(t, l, report, "ssh", "-v", `ssh://CORP\ann@[2001:db8::1]:22`)
}
