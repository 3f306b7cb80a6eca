package ssh

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
)

func TestMain(m *testing.M) { lab.Main(m) }

// site is a lab whose operator has an SSH configuration, and no token.
type site struct {
	*lab.Lab
	t *testing.T
}

const knownHosts = "UserKnownHostsFile " + lab.KnownHosts + "\nGlobalKnownHostsFile /dev/null\nIdentitiesOnly yes\n"

// newSite has nodes 1 to count. config comes first in the SSH configuration.
func newSite(t *testing.T, count int, config string) site {
	t.Helper()
	t.Parallel()
	s := site{lab.New(t), t}
	for k := range count {
		s.Plain(k + 1)
	}
	s.WriteFile("config", config+"\nHost *\nUser "+lab.Admin+"\nIdentityFile "+lab.SSHKey+"\n"+knownHosts)
	return s
}

// serve starts sshd on a node, and shuts the mesh's ports. It takes gzip away, since compressing is
// slow under the race detector.
func (s site) serve(k int, port uint16, setup ...string) {
	s.t.Helper()
	for _, shut := range []lab.Match{lab.TCP(rpc.GossipPort), lab.UDP(rpc.GossipPort), lab.TCP(rpc.AgentPort)} {
		s.Node(k).Firewall(lab.Input).Drop(shut)
	}
	s.Node(k).StartSSHD(port, append([]string{"mount --bind /dev/null /bin/gzip"}, setup...)...)
}

func (s site) start(args ...string) *lab.Process {
	s.t.Helper()
	return s.Operator.Start(s.CtlPath(), slices.Concat(args[:1], []string{"--ssh-config", "config"}, args[1:])...)
}

// report also demands that the run has left nothing by the time that it returns.
func (s site) report(args ...string) lab.Report {
	s.t.Helper()
	report := s.start(append(args, "-o", "json")...).Wait().Report()
	for _, node := range s.Nodes() {
		if left := slices.Concat(files(node), guests(node)); len(left) > 0 {
			s.t.Errorf("left on %s: %q", node.Name, left)
		}
	}
	return report
}

// files lists what guests have on a host's disk.
func files(h *lab.Host) []string {
	return strings.Fields(h.Run("find", lab.SSHDisk, "-name", "*probemesh*").Stdout)
}

// guests lists the command lines of the guest agents on a host, and of the sudo above them.
func guests(h *lab.Host) (commands []string) {
	network := strings.TrimSpace(h.Must("readlink", "/proc/self/ns/net"))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes { // One that has ended has neither.
		command, _ := os.ReadFile(process + "/cmdline")
		if own, _ := os.Readlink(process + "/ns/net"); own == network && strings.Contains(string(command), stdioconn.FolderPrefix) {
			commands = append(commands, strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return commands
}

func wantNote(t *testing.T, report lab.Report, texts ...string) {
	t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(note, text) })
	}) {
		t.Errorf("no note has %q: %q", texts, report.GetNotes())
	}
}
