package history

import (
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func wantFates(t *testing.T, result lab.Result, want ...string) {
	t.Helper()
	got := each.Map(decode(t, result, new(pb.Diff)).GetFindings(), func(c *pb.FindingChange) string {
		return fmt.Sprint(c.GetFate(), " ", c.GetFinding().GetCode(), " ", c.GetFinding().GetNode())
	})
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q\n%s", got, want, result)
	}
}

func TestDiffSaysWhatANightsChangesBroke(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2, 3, 4)
	host.StartServer()
	matrix := func(more ...string) lab.Result {
		return ctl.Run("matrix", append([]string{"--port", "6443,10250", "--network", lab.DataNetwork}, more...)...)
	}
	evening := matrix("-o", "json,json=evening.json").Report().WantPass().GetId()
	matrix().WantStatus(pass)
	ctl.Run("diff").WantStatus(pass).WantOutput("none in either run", "no change")

	hole := lab.Route{To: lab.Data(4) + "/32", Type: unix.RTN_BLACKHOLE}
	l.Node(1).SetRoute(hole)
	l.Node(2).Link("eth0").SetMTU(1400)
	rule := l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443))
	ctl.Run("nodes").WantStatus(pass)
	night := matrix("-o", "json,json=night.json").WantStatus(fail).Report().GetId()
	ctl.Run("probe", "n1", "n2", "--network", lab.MgmtNetwork).WantStatus(pass)

	ctl.Run("diff").WantStatus(fail).WantOutput(night, "eth0 mtu 1500 → 1400", "blackhole "+hole.To)
	appeared := []string{"FATE_APPEARED firewall-block n3", "FATE_APPEARED mtu-mismatch n2", "FATE_APPEARED route-conflict n1"}
	wantFates(t, ctl.Run("diff", "-o", "json"), appeared...)
	wantFates(t, ctl.Run("diff", "evening.json", night, "-o", "json"), appeared...)
	wantFates(t, l.Operator.Run("sh", "-c", `"$0" diff evening.json - -o json < night.json`, l.CtlPath()).WantStatus(fail), appeared...)
	ctl.Run("diff", night, "latest").WantStatus(pass).WantOutput("3 not shown to be gone")

	matrix().WantStatus(fail)
	ctl.Run("diff").WantStatus(pass).WantOutput("3 still there", "no change")

	l.Node(1).RemoveRoute(hole)
	l.Node(2).Link("eth0").SetMTU(1500)
	rule.Remove()
	morning := matrix("-o", "json").Report().WantPass().GetId()
	ctl.Run("diff", night).WantStatus(pass).WantOutput("3 cleared", "1400 → 1500")
	if got := storedIDs(t, ctl, "--changes"); len(got) != 5 || got[0] != morning || got[2] != night || got[4] != evening {
		t.Errorf("the runs that are not like the one before are %v", got)
	}
	ctl.Run("runs").WantOutput(night+" *", "11/24", "firewall-block")
}

func TestAFindingThatSpreadsToAnotherNetworkHasChanged(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2)
	host.StartServer()
	input := l.Node(2).Firewall(lab.Input)
	narrow := input.Reject(lab.TCP(6443), lab.On("eth0"))
	ctl.Run("matrix", "--port", "6443").WantStatus(fail)
	narrow.Remove()
	input.Reject(lab.TCP(6443))
	ctl.Run("matrix", "--port", "6443").WantStatus(fail)
	ctl.Run("diff").WantStatus(fail).WantOutput("1 changed", "now also fails 1 path that passed")
	ctl.Run("runs").WantOutput(" *  ")
}

func TestDiffAgainstAnInconclusiveRunIsInconclusive(t *testing.T) {
	l, _, _ := newLab(t)
	l.Plain(1, 2)
	ctl := l.StartMesh("--allow-port", "6443")
	ctl.Run("matrix", "--port", "6443", "-o", "json=before.json").WantStatus(pass)
	ctl.Run("matrix", "--port", "6443,10250", "-o", "json=after.json").WantStatus(inconclusive)
	l.Operator.Run(l.CtlPath(), "diff", "before.json", "after.json").WantStatus(inconclusive).WantOutput("unchecked")
	l.Operator.Run(l.CtlPath(), "diff", "after.json", "before.json").WantStatus(pass).WantOutput("time runs backwards")
}

func TestAMendedBlackHoleIsCleared(t *testing.T) {
	l, host, ctl := newLab(t, 1, 2, 3)
	host.StartServer()
	fault := l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443), lab.LongerThan(1400))
	ctl.Run("matrix", "--port", "6443").WantStatus(fail).WantOutput("mtu-blackhole")
	fault.Remove()
	ctl.Run("matrix", "--port", "6443").WantStatus(pass)
	ctl.Run("diff").WantStatus(pass).WantOutput("CLEARED", "mtu-blackhole")
}
