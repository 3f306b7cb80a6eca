package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestListeningAgentHasGivenUpPerfmonAndSysAdmin(t *testing.T) {
	command := []string{"./probemesh-agent", "--token-file", "agent.token", "--bind", "127.0.0.1"}
	pod := objectsOf(t, read(t, deployFolder, "kubernetes/base/agent.yaml"), "DaemonSet")[0].Spec.Template.Spec.Containers[0]
	l := rootlessLab(t)
	root := l.Node(1).Start(l.AgentPath(), command[1:]...)
	root.AwaitLog("msg=started")
	sets := []string{"CapInh", "CapPrm", "CapEff", "CapAmb"}

	wantRenounced(t, root, append(sets, "CapBnd"))
	// Without CAP_SETPCAP the bounding set stays, and no_new_privs makes it harmless.
	wantRenounced(t, startConfined(l.Node(2), dynamicUser, capabilitiesOf(t, agentUnit, "AmbientCapabilities"), command), sets)
	must(t, os.Chown(filepath.Join(l.Dir, "agent.token"), 0, 0))
	wantRenounced(t, startConfined(l.Node(3), 0, pod.SecurityContext.Capabilities.Add, command), sets)
}

func wantRenounced(t *testing.T, agent *lab.Process, sets []string) {
	t.Helper()
	statuses := agent.ThreadStatuses()
	if len(statuses) < 2 {
		t.Fatalf("%s has %d threads", agent, len(statuses))
	}
	for _, status := range statuses {
		field := func(name string) (bits uint64) {
			_, rest, _ := strings.Cut(status, name+":")
			_, err := fmt.Sscanf(rest, "%x", &bits)
			must(t, err)
			return bits
		}
		for _, set := range sets {
			if field(set)&(1<<unix.CAP_PERFMON|1<<unix.CAP_SYS_ADMIN) != 0 {
				t.Errorf("a thread of %s has %s %016x", agent, set, field(set))
			}
		}
		if kept := uint64(1<<unix.CAP_NET_RAW | 1<<unix.CAP_NET_ADMIN | 1<<unix.CAP_BPF); field("CapEff")&kept != kept || field("NoNewPrivs") != 1 {
			t.Errorf("a thread of %s has lost what it needs, or may gain more:\n%s", agent, status)
		}
	}
}
