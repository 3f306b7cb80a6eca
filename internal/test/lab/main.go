package lab

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// Threads that enter a lab host are thrown away afterwards, which the main thread cannot be.
func init() { runtime.LockOSThread() }

// Main is the TestMain of every package that uses labs. It runs the tests again in a sandbox,
// and stays outside to do for them what needs the network: see Broker.
func Main(m *testing.M) {
	if sandbox.Inside() {
		_ = ready() // Each test that needs a lab reports it.
		os.Exit(m.Run())
	}
	status, err := runInSandbox()
	if err != nil {
		ready = func() error { return noNamespaces(err) }
		status = m.Run()
	}
	os.Exit(status)
}

var errNoMain = errors.New("labs need a sandbox: add `func TestMain(m *testing.M) { lab.Main(m) }` to the package")

// ready returns why this process can have no labs, if it cannot.
var ready = sync.OnceValue(func() error {
	if !sandbox.Inside() {
		return errNoMain
	}
	unix.CloseOnExec(brokerDescriptor)
	if err := sandbox.Furnish(); err != nil {
		return noNamespaces(err)
	}
	return nil
})

func noNamespaces(cause error) error {
	return fmt.Errorf("cannot make network namespaces (%w); run as root, or allow unprivileged user namespaces", cause)
}

// runInSandbox returns the exit status of a copy of this program, or why it could not start.
func runInSandbox() (int, error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	broker, err := newBroker(ctx)
	if err != nil {
		return 0, err
	}
	defer broker.close()
	server := rpc.NewServer()
	if err := server.Register(broker); err != nil {
		return 0, err
	}
	line, far, err := sandbox.Line()
	if err != nil {
		return 0, err
	}
	defer line.Close()
	defer far.Close()
	go server.ServeConn(line)

	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stdin, os.Stdout, os.Stderr, []*os.File{far}
	sandbox.Confine(cmd)
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	if err := cmd.Wait(); err != nil {
		return max(cmd.ProcessState.ExitCode(), 1), nil
	}
	return 0, nil
}
