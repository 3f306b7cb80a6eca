package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// dynamicUser is the first that systemd hands out.
const dynamicUser = 61184

// rootlessLab returns a lab whose folder has the programs, the tokens and a state folder for dynamicUser.
func rootlessLab(t *testing.T) *lab.Lab {
	t.Helper()
	lab.Need(t, "setpriv")
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2, 3)
	must(t, os.Chmod(l.Dir, 0o711))
	must(t, os.Mkdir(filepath.Join(l.Dir, "state"), 0o700))
	for _, name := range []string{trust.AgentFile, trust.OperatorFile, "state"} {
		if err := os.Chown(filepath.Join(l.Dir, name), dynamicUser, dynamicUser); err != nil {
			t.Skipf("a second user takes real root: %v", err)
		}
	}
	for _, program := range []string{l.AgentPath(), l.ServerPath()} {
		l.Operator.Must("install", "-m", "755", program, ".")
	}
	return l
}

// startUnit runs a unit's command as dynamicUser, with its capabilities but for one.
func startUnit(t *testing.T, host *lab.Host, unit, without string, flags ...string) {
	t.Helper()
	capabilities := capabilitiesOf(t, unit, "AmbientCapabilities")
	if bounds := capabilitiesOf(t, unit, "CapabilityBoundingSet"); !slices.Equal(bounds, capabilities) {
		t.Fatalf("%s grants %v within %v", unit, capabilities, bounds)
	}
	inLab := strings.NewReplacer("/usr/bin", ".", "/run/probemesh-agent", ".", "/run/probemesh-server", ".", "/var/lib/probemesh", "state")
	startConfined(host, dynamicUser, slices.DeleteFunc(capabilities, func(name string) bool { return name == without }),
		append(each.Map(setting(t, unit, "ExecStart"), inLab.Replace), flags...))
}

func startAgentUnits(t *testing.T, l *lab.Lab, without string) lab.Ctl {
	t.Helper()
	for _, node := range l.Nodes() {
		startUnit(t, node, agentUnit, without, "--join", l.Seed)
	}
	l.Ctl().AwaitNodes(len(l.Nodes()))
	return l.Ctl()
}

func found(report lab.Report, want lab.Finding) bool {
	return slices.ContainsFunc(report.GetFindings(), want.Matches)
}

// The unit's capabilities are enough, and none of them is spare.
func TestAgentWithTheUnitsCapabilities(t *testing.T) {
	t.Parallel()
	for _, without := range append(capabilitiesOf(t, agentUnit, "AmbientCapabilities"), "nothing") {
		if without == "CAP_NET_BIND_SERVICE" { // It serves only where the kernel cannot steer.
			continue
		}
		t.Run("without "+without, func(t *testing.T) {
			if without == "CAP_PERFMON" {
				lab.NeedBPF(t)
			}
			l := rootlessLab(t)
			l.Node(2).Nft("table inet site {\nchain guard {\ntype filter hook input priority 0\ntcp dport 6443 drop\n}\n}")
			l.Node(3).Port("eth0").FromHost().Drop(lab.TCP(2380))
			report := startAgentUnits(t, l, without).Report("matrix", "--network", lab.DataNetwork, "--port", "179,2380,6443")

			namesRule := found(report, lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress, Text: "tcp dport 6443 drop"})
			placesLoss := found(report, lab.Finding{Code: "network-block", Node: "n3", Direction: lab.Egress, Port: "2380/tcp"})
			holdsLowPort := slices.ContainsFunc(report.Node("n1").GetPorts(), func(p *pb.PortState) bool {
				return p.GetStandIn() && p.GetPort().GetNumber() == 179
			})
			asksKernel := found(report, lab.Finding{Node: "n2", Text: "NETFILTER_DROP"}) || !lab.HasBPF()
			if (namesRule && placesLoss && holdsLowPort && asksKernel) != (without == "nothing") {
				t.Errorf("names the rule: %t; places the loss: %t; holds port 179: %t; asks the kernel: %t\n%s",
					namesRule, placesLoss, holdsLowPort, asksKernel, report)
			}
		})
	}
}

func TestAgentWithoutRootReadsLegacyRulesOnceTheyAreListed(t *testing.T) {
	lab.Need(t, "iptables-legacy")
	l := rootlessLab(t)
	if tried := l.Node(2).Run("iptables-legacy", "-A", "INPUT", "-p", "tcp", "--dport", "6443", "-j", "DROP"); tried.Status != 0 {
		t.Skipf("this kernel has no legacy iptables: %s", tried.Stderr)
	}
	ctl := startAgentUnits(t, l, "")
	ctl.Report("matrix", "--port", "6443").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: "only root can see whether iptables-legacy has tables"})

	l.Node(2).Must("chmod", "o+r", "/proc/net/ip_tables_names")
	ctl.Report("matrix", "--port", "6443").
		WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: "iptables-legacy table filter, chain INPUT"})
}

func TestServerWithoutRoot(t *testing.T) {
	l := rootlessLab(t)
	l.StartMesh()
	startUnit(t, l.Operator, serverUnit, "", "--mesh", l.Seed)
	ctl := l.Operator.Ctl("--server", "127.0.0.1")
	ctl.Report("matrix", "--port", "6443").WantPass()
	ctl.Report("show", "latest").WantPass()
}
