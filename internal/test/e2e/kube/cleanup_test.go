package kube

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

// holdAt keeps the client waiting for the answer to its first new object of a resource, until release is called.
func (c cluster) holdAt(resource string) (reached <-chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(held) })
	c.api.OnCreate(func(created string) {
		if created == resource {
			announce()
			<-released
		}
	})
	release = sync.OnceFunc(func() { close(released) })
	c.t.Cleanup(release)
	return held, release
}

func (c cluster) await(what string, done <-chan struct{}) {
	c.t.Helper()
	c.Await(what, func() bool {
		select {
		case <-done:
			return true
		default:
			return false
		}
	})
}

// hasAgent reports whether a guest runs on a host's network.
func hasAgent(h *lab.Host) bool {
	network := strings.TrimSpace(h.Must("readlink", "/proc/self/ns/net"))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes { // One that has ended has neither.
		command, _ := os.ReadFile(process + "/cmdline")
		if own, _ := os.Readlink(process + "/ns/net"); own == network && strings.Contains(string(command), "probemesh-agent") {
			return true
		}
	}
	return false
}

func TestNothingRemainsAfterCtrlCHoweverOften(t *testing.T) {
	for _, resource := range []string{"jobs", "pods", "services"} {
		t.Run("while it creates "+resource, func(t *testing.T) {
			c := newCluster(t, 1)
			reached, release := c.holdAt(resource)
			ctl := c.api.Ctl().Start("check")
			c.await("a new object", reached)
			for range 100 { // Signals that come at once count as one.
				ctl.Signal(os.Interrupt)
			}
			release()
			ctl.Wait().WantComplaint(3, "interrupted")
			c.wantNothingLeft()
		})
	}
}

func TestAfterAKillTheAgentsEndAndTheRestHasAnOwnerThatExpires(t *testing.T) {
	c := newCluster(t, 1)
	reached, _ := c.holdAt("services")
	ctl := c.api.Ctl().Start("check")
	c.await("the Service", reached)
	if !hasAgent(c.Node(1)) || !hasAgent(c.nodes[1].Pod) {
		t.Fatal("the agents have not started")
	}
	ctl.Kill()
	c.Await("the agents to end", func() bool { return !hasAgent(c.Node(1)) && !hasAgent(c.nodes[1].Pod) })
	created := c.api.Created()
	if !strings.Contains(created[0], `"parallelism":0,"activeDeadlineSeconds":60,"ttlSecondsAfterFinished":0`) {
		t.Errorf("the first object does not expire: %s", created[0])
	}
	for _, object := range created[1:] {
		if !strings.Contains(object, `"ownerReferences":[{"apiVersion":"batch/v1","kind":"Job"`) {
			t.Errorf("it would outlast the Job: %s", object)
		}
	}
}

func TestTwoRunsAtOnceLeaveEachOtherAlone(t *testing.T) {
	c := newCluster(t, 1, 2).withoutServices()
	c.api.Deny("create jobs", "watch events") // Neither is needed.
	first, second := c.api.Ctl().Start("check", "-o", "json"), c.api.Ctl().Start("check", "-o", "json")
	first.Wait().Report().WantPass()
	second.Wait().Report().WantPass()
	c.wantNothingLeft()
}

func TestTheNodePortIsNoneThatAHostListensOn(t *testing.T) {
	c := newCluster(t, 1)
	nodePort := func() uint32 {
		// The lab has no proxy, so the run's own verdict is of no interest.
		report := c.report("matrix", "--timeout", "1s").MayWarn(lab.Finding{})
		return report.GetRequest().GetCluster().GetOwn().GetPorts()[0].GetNodePort()
	}
	if got := nodePort(); got != kubeapi.NodePort {
		t.Errorf("the NodePort is %d, and the cluster allows only %d", got, kubeapi.NodePort)
	}
	c.Node(1).ServeUDP(kubeapi.NodePort)
	if got := nodePort(); got != 0 {
		t.Errorf("the NodePort %d takes a service's clients", got)
	}
}
