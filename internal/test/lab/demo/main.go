// Command demo plants faults in a lab of real agents, and shows what probemeshctl makes of them.
// Run it with `make demo`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/guest"
	"github.com/probemesh/probemesh/internal/test/lab/guest/job"
	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// The arguments with which the demo runs itself in a sandbox.
const (
	withBond    = "with-bond"
	withoutBond = "without-bond"
)

// statusNoBonding is how a run withBond says that its kernel has no such driver.
const statusNoBonding = 3

func main() {
	if sandbox.Inside() {
		os.Exit(inside(os.Args[1] == withBond))
	}
	if err := outside(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

// outside finds the best kernel at hand.
func outside() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if os.Getenv(lab.BinariesVariable) == "" {
		return fmt.Errorf("run `make demo`, or name the folder of the programs in %s", lab.BinariesVariable)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "probemesh-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	err = runHere(ctx, scratch, self, withBond)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != statusNoBonding {
		return err
	}
	if err = runInGuest(ctx, scratch, self); !errors.Is(err, guest.ErrUnavailable) {
		return err
	}
	fmt.Printf("The dead LACP slave is left out: this kernel has no bonding driver, and %v.\n\n", err)
	return runHere(ctx, scratch, self, withoutBond)
}

func runHere(ctx context.Context, scratch, self, mode string) error {
	cmd := exec.CommandContext(ctx, self, mode)
	cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdout, os.Stderr, append(os.Environ(), "TMPDIR="+scratch)
	sandbox.Confine(cmd)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make network namespaces (%w); run as root, or allow unprivileged user namespaces", err)
	}
	return cmd.Wait()
}

func runInGuest(ctx context.Context, scratch, self string) error {
	if err := guest.Check(); err != nil {
		return err
	}
	fmt.Print("This kernel has no bonding driver, so the lab runs in QEMU under the distribution's kernel.\n" +
		"That takes about a minute, and the first time it downloads the kernel into your cache folder.\n\n")
	booted, err := guest.Boot(ctx, scratch)
	if err != nil {
		return err
	}
	defer booted.Close()
	result, err := booted.Run(job.Job{Command: []string{self, withBond}, Env: os.Environ(), Dir: scratch, Timeout: 10 * time.Minute})
	fmt.Print(result.Output)
	if err == nil && result.Status != 0 {
		return fmt.Errorf("exit status %d in the guest", result.Status)
	}
	return err
}
