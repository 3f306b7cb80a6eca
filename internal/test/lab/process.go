package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// Capability is a privilege of root.
type Capability uintptr

// The capabilities that the agent can do without.
const (
	NetRaw   Capability = unix.CAP_NET_RAW
	NetAdmin Capability = unix.CAP_NET_ADMIN
	BPF      Capability = unix.CAP_BPF
	SysAdmin Capability = unix.CAP_SYS_ADMIN // It includes BPF.
)

// Withhold denies capabilities to the programs that start on the host from now on.
func (h *Host) Withhold(capabilities ...Capability) { h.withheld = append(h.withheld, capabilities...) }

// Need skips the test unless the programs are installed. Starting a program does so too, but
// only once the lab has been built.
func Need(t T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := sandbox.LookPath(program); err != nil {
			t.Skipf("%v", err)
		}
	}
}

// Process is a program on a host. It is killed when the test ends, and if the test has failed,
// what it printed is shown.
type Process struct {
	host           *Host
	cmd            *exec.Cmd
	stdout, stderr *os.File
	ended          chan struct{}
	awaited        bool // the test has had its Result
	daemon         bool // its log explains a failure even so
}

// Start starts a program on the host, in the lab's folder and with a bare environment.
func (h *Host) Start(program string, args ...string) *Process {
	h.lab.t.Helper()
	return h.start(nil, program, args...)
}

// Run runs a program to its end, whatever its status.
func (h *Host) Run(program string, args ...string) Result {
	h.lab.t.Helper()
	return h.Start(program, args...).Wait()
}

// Must runs a program that has to succeed, and returns its output.
func (h *Host) Must(program string, args ...string) string {
	h.lab.t.Helper()
	return h.Run(program, args...).mustSucceed()
}

func (h *Host) start(input io.Reader, program string, args ...string) *Process {
	t := h.lab.t
	t.Helper()
	if !filepath.IsAbs(program) {
		Need(t, program)
		program, _ = sandbox.LookPath(program)
	}
	// Files, unlike pipes, need no reader, and a daemon that keeps them open holds nothing up.
	p := &Process{host: h, cmd: exec.Command(program, args...), stdout: h.logFile(), stderr: h.logFile(), ended: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = h.lab.Dir, input, p.stdout, p.stderr
	p.cmd.Env = []string{"PATH=" + sandbox.Path(), "HOME=" + h.lab.Dir, "LANG=C.UTF-8", "GORACE=atexit_sleep_ms=0"}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // The user's terminal is not its own.
	h.check(h.namespaces.inhabit(func() error {
		for _, capability := range h.withheld {
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0); err != nil {
				return fmt.Errorf("dropping a capability: %w", err)
			}
		}
		return p.cmd.Start()
	}), "starting %s", program)
	go func() {
		_ = p.cmd.Wait() // Its status is in ProcessState.
		close(p.ended)
	}()
	t.Cleanup(p.finish)
	return p
}

func (h *Host) logFile() *os.File {
	h.lab.t.Helper()
	fd, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC)
	h.check(err, "making a log file")
	return os.NewFile(uintptr(fd), "log")
}

// crash is how the Go runtime and the race detector begin their reports.
var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|msg="panic in a call"`)

func (p *Process) finish() {
	t := p.host.lab.t
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.ended
	result := p.result()
	p.stdout.Close()
	p.stderr.Close()
	switch {
	case crash.MatchString(result.Stderr):
		t.Errorf("a program crashed or raced:\n%s", result)
	case !p.awaited && result.Status > 0:
		t.Errorf("a program failed by itself:\n%s", result)
	case t.Failed() && (p.daemon || !p.awaited):
		t.Logf("%s", result)
	}
}

// Running reports whether the program has yet to end.
func (p *Process) Running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Log returns what the program has written to standard error so far.
func (p *Process) Log() string { return contents(p.stderr) }

// AwaitLog waits until the program has written text to standard error.
func (p *Process) AwaitLog(text string) {
	l := p.host.lab
	l.t.Helper()
	l.Await(fmt.Sprintf("%s to log %q", p, text), func() bool { return !p.Running() || strings.Contains(p.Log(), text) })
	if !strings.Contains(p.Log(), text) {
		l.t.Fatalf("%s ended without logging %q", p, text)
	}
}

// Wait waits for the program to end.
func (p *Process) Wait() Result {
	t := p.host.lab.t
	t.Helper()
	select {
	case <-p.ended:
	case <-time.After(p.host.lab.patience):
		p.Signal(unix.SIGQUIT) // A Go program then says where it is stuck.
		select {
		case <-p.ended:
		case <-time.After(5 * time.Second):
		}
		t.Fatalf("%s still ran after %v", p, p.host.lab.patience)
	}
	p.awaited = true
	return p.result()
}

// Signal sends a signal to the program.
func (p *Process) Signal(signal os.Signal) {
	p.host.lab.t.Helper()
	p.host.lab.check(p.cmd.Process.Signal(signal), "signalling %s", p)
}

// Stop sends SIGTERM and waits.
func (p *Process) Stop() Result {
	p.host.lab.t.Helper()
	p.Signal(unix.SIGTERM)
	return p.Wait()
}

// Kill sends SIGKILL and waits.
func (p *Process) Kill() Result {
	p.host.lab.t.Helper()
	p.Signal(unix.SIGKILL)
	return p.Wait()
}

func (p *Process) String() string {
	return p.host.Name + "$ " + strings.Join(append([]string{filepath.Base(p.cmd.Path)}, p.cmd.Args[1:]...), " ")
}

func (p *Process) result() Result {
	return Result{Status: p.cmd.ProcessState.ExitCode(), Stdout: contents(p.stdout), Stderr: p.Log(), t: p.host.lab.t, command: p.String()}
}

// contents leaves the file's offset alone, since the program writes there.
func contents(file *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<62))
	return string(text)
}
