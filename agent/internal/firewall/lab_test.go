package firewall

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
)

// TestMain runs the tests in a network namespace of their own, so that not even a mistake in them
// can reach the machine's ruleset.
func TestMain(m *testing.M) {
	const marker = "PROBEMESH_FIREWALL_TEST_ISOLATED"
	if os.Getenv(marker) != "" {
		os.Exit(m.Run())
	}
	tests := exec.Command("/proc/self/exe", os.Args[1:]...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.Env = append(os.Environ(), marker+"=1", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	tests.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if os.Geteuid() != 0 {
		tests.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		tests.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		tests.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	if err := tests.Run(); err != nil {
		if _, failed := errors.AsType[*exec.ExitError](err); !failed {
			fmt.Fprintln(os.Stderr, "these tests need root or unprivileged user namespaces:", err)
		}
		os.Exit(1)
	}
}

// namespace is a network namespace, held by a thread that ends with the test.
type namespace struct {
	t        testing.TB
	thread   int
	work     chan func()
	lockFile string // For iptables-legacy, whose own only root can open.
}

func newNamespace(t testing.TB) *namespace {
	t.Helper()
	n := &namespace{t: t, work: make(chan func()), lockFile: t.TempDir() + "/xtables.lock"}
	go func() {
		runtime.LockOSThread() // Never unlocked, so that no other goroutine inherits the namespace.
		for f := range n.work {
			f()
		}
	}()
	t.Cleanup(func() { close(n.work) })
	n.must(func() error {
		n.thread = unix.Gettid()
		return unix.Unshare(unix.CLONE_NEWNET)
	})
	return n
}

func (n *namespace) do(f func() error) error {
	done := make(chan error)
	n.work <- func() { done <- f() }
	return <-done
}

func (n *namespace) must(f func() error) {
	n.t.Helper()
	if err := n.do(f); err != nil {
		n.t.Fatal(err)
	}
}

// run feeds input to a command, and returns what it prints.
func (n *namespace) run(command, input string) string {
	n.t.Helper()
	args := strings.Fields(command)
	if _, err := exec.LookPath(args[0]); err != nil {
		n.t.Skipf("%s is not installed", args[0])
	}
	var output, complaints strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "XTABLES_LOCKFILE="+n.lockFile)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &output, &complaints
	if err := n.do(cmd.Run); err != nil {
		n.t.Fatalf("%s: %v\n%s\n%s", command, err, &complaints, input)
	}
	return output.String()
}

// The commands that load rules.
const (
	nft       = "nft -f -"
	iptables  = "iptables-nft-restore"
	ip6tables = "ip6tables-nft-restore"
	legacy    = "iptables-legacy-restore"
	legacy6   = "ip6tables-legacy-restore"
)

// lab is a host under test and its peer, with no way out.
//
//	host eth0 ---------- eth0 peer
//	192.0.2.1            192.0.2.2, 192.0.2.66, 198.51.100.2
//	2001:db8::1          2001:db8::2, 2001:db8:1::2
//
// The host has no route to the peer's last address in either family.
type lab struct {
	t          testing.TB
	host, peer *namespace
	lastPort   uint16
	cache      Cache
	legacy     bool // The counters of iptables-legacy are read too.
}

var eth0 = Device{Index: 7, Name: "eth0"}

func newLab(t testing.TB) *lab {
	t.Helper()
	l := &lab{t: t, host: newNamespace(t), peer: newNamespace(t), lastPort: 40000}
	l.host.run("ip -batch -", fmt.Sprintf(`
		link add eth0 index %d address 02:00:00:00:00:01 type veth peer name eth0 address 02:00:00:00:00:02 netns %d
		link set eth0 addrgenmode none
		link set eth0 up
		address add 192.0.2.1/24 dev eth0
		address add 2001:db8::1/64 dev eth0 nodad
	`, eth0.Index, l.peer.thread))
	l.peer.run("ip -batch -", `
		link set eth0 addrgenmode none
		link set eth0 up
		address add 192.0.2.2/24 dev eth0
		address add 192.0.2.66/24 dev eth0
		address add 198.51.100.2/24 dev eth0
		address add 2001:db8::2/64 dev eth0 nodad
		address add 2001:db8:1::2/64 dev eth0 nodad
		neighbor add 192.0.2.1 lladdr 02:00:00:00:00:01 dev eth0
		neighbor add 2001:db8::1 lladdr 02:00:00:00:00:01 dev eth0
	`)
	l.host.run("ip -batch -", `
		neighbor add 192.0.2.2 lladdr 02:00:00:00:00:02 dev eth0
		neighbor add 192.0.2.66 lladdr 02:00:00:00:00:02 dev eth0
		neighbor add 2001:db8::2 lladdr 02:00:00:00:00:02 dev eth0
	`)
	l.peer.run(nft, harness)
	l.await("the cable to come up", func() bool {
		return strings.Contains(l.host.run("ip link show eth0", ""), "state UP") && strings.Contains(l.peer.run("ip link show eth0", ""), "state UP")
	})
	return l
}

// snapshot adds the harness, and opens the host's ruleset without it.
func (l *lab) snapshot() *Ruleset {
	l.t.Helper()
	l.host.run(nft, harness)
	ruleset := l.open()
	ruleset.tables = slices.DeleteFunc(ruleset.tables, func(t *rules.Table) bool { return t.Name == "harness" })
	return ruleset
}

func (l *lab) open() (ruleset *Ruleset) {
	l.t.Helper()
	l.host.must(func() (err error) {
		ruleset, err = l.cache.Open()
		return err
	})
	l.t.Cleanup(ruleset.Close)
	return ruleset
}

func testdata(t testing.TB, name string) string {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
