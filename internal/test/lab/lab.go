// Package lab builds hosts, switches and faults in network namespaces, and runs the real programs
// on them. It needs no program but Go, and no privileges where user namespaces are allowed.
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
//	func TestBlockedPort(t *testing.T) {
//		t.Parallel()
//		l := lab.New(t)
//		l.Plain(1, 2, 3)
//		l.Node(2).Firewall(lab.Input).Drop(lab.TCP(6443))
//		l.StartMesh().Report("matrix", "--port", "6443").
//			WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Direction: lab.Ingress})
//	}
//
// A test that needs a bond, or another driver that some kernels lack, begins with [With] instead of
// [New]. Labs share nothing, so tests may run in parallel; each is to be built from one goroutine.
// A step that fails ends the test.
package lab

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"
)

// T is the part of *testing.T that a lab uses.
type T interface {
	Name() string
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Lab is a network with no way out.
type Lab struct {
	// Mgmt and Data are the two switches that every lab has.
	Mgmt, Data *Switch
	// Operator is the workstation where probemeshctl runs. It is on Mgmt, at Mgmt(254).
	Operator *Host
	// Fabric holds every switch and switch port.
	Fabric *Host
	// Seed is the address that agents join and probemeshctl asks: Mgmt(1), unless the test changes it.
	Seed string
	// Dir is where programs run. It has operator.token and agent.token.
	Dir string

	t        T
	patience time.Duration
	nodes    []*Host
	router   *Host
	serial   int // numbers switch ports and MACs
}

// New returns a lab with two switches and the operator's workstation. It ends with the test.
func New(t T) *Lab {
	t.Helper()
	requireSandbox(t)
	l := &Lab{t: t, patience: patience, Seed: Mgmt(1)}
	var err error
	l.Dir, err = os.MkdirTemp("", "probemesh-lab-")
	l.check(err, "making the lab's folder")
	t.Cleanup(func() { _ = os.RemoveAll(l.Dir) })
	l.writeTokens()

	l.Fabric = l.NewHost("fabric")
	l.Fabric.Sysctl("net.ipv6.conf.default.disable_ipv6", "1") // Switches say nothing of their own.
	l.Mgmt, l.Data = l.NewSwitch("mgmt"), l.NewSwitch("data")
	l.Operator = l.NewHost("operator")
	l.Operator.Plug("mgmt0", l.Mgmt, Mgmt(254)+"/24")
	return l
}

func requireSandbox(t T) {
	t.Helper()
	if err := ready(); errors.Is(err, errNoMain) {
		t.Fatalf("%v", err)
	} else if err != nil {
		t.Skipf("%v", err)
	}
}

// patience bounds every wait. Only a failing test reaches it, so it allows for a busy emulator.
const patience = 2 * time.Minute

// Await returns once condition holds. what completes "waiting for".
func (l *Lab) Await(what string, condition func() bool) {
	l.t.Helper()
	deadline := time.Now().Add(l.patience)
	for pause := time.Millisecond; !condition(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			l.t.Fatalf("gave up waiting for %s after %v", what, l.patience)
		}
		time.Sleep(pause)
	}
}

func (l *Lab) check(err error, doing string, args ...any) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("%s: %v", fmt.Sprintf(doing, args...), err)
	}
}

func (l *Lab) nextSerial() int {
	l.serial++
	return l.serial
}

// nextMAC is not random, so that a hash of MACs picks the same slave in every run.
func (l *Lab) nextMAC() net.HardwareAddr {
	n := l.nextSerial()
	return net.HardwareAddr{0x02, 0x00, 0x5e, 0x10, byte(n >> 8), byte(n)}
}

// WriteFile puts a file where programs run, and returns its name.
func (l *Lab) WriteFile(name, text string) string {
	l.t.Helper()
	if err := os.WriteFile(filepath.Join(l.Dir, name), []byte(text), 0o644); err != nil {
		l.t.Fatalf("%v", err)
	}
	return name
}

// Cleanup has f called when the test ends.
func (l *Lab) Cleanup(f func()) { l.t.Cleanup(f) }
