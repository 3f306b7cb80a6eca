// Package guest runs programs under the distribution's kernel in QEMU, for the drivers that the
// running kernel lacks.
//
// The guest has no network card. It sees the machine's files as they were when it booted, programs
// included, and what it writes is lost with it.
//
// It needs amd64, apt, qemu-system-x86 and kmod, and downloads the kernel once into the user's cache
// folder. It is emulated unless PROBEMESH_LAB_KVM=1, since some virtual machines offer a KVM that does
// not work.
package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab/guest/job"
	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// ErrUnavailable means that this machine lacks something that a guest needs.
var ErrUnavailable = errors.New("no QEMU guest can run here")

// KVMVariable asks for hardware acceleration. It is not the default because in some virtual
// machines /dev/kvm opens, and a guest under it never boots.
const KVMVariable = "PROBEMESH_LAB_KVM"

const (
	emulator    = "qemu-system-x86_64"
	bootTimeout = 3 * time.Minute
)

// Guest is a running virtual machine.
type Guest struct {
	qemu    *exec.Cmd
	console bytes.Buffer // to be read only once qemu has ended
	ended   chan struct{}
	client  *rpc.Client
	turn    *os.File
}

// Check returns an ErrUnavailable if it is plain, without trying, that Boot would.
func Check() error {
	if runtime.GOARCH != "amd64" {
		return fmt.Errorf("%w: it is made only for amd64", ErrUnavailable)
	}
	for _, need := range [][2]string{{emulator, "qemu-system-x86"}, {"modprobe", "kmod"}} {
		if _, err := sandbox.LookPath(need[0]); err != nil {
			return fmt.Errorf("%w: %w (Debian's package %s)", ErrUnavailable, err, need[1])
		}
	}
	return nil
}

// Boot starts a guest, keeping its boot files in scratch. It must be called from inside the module.
//
// An emulated guest takes all of a small machine, so Boot waits until the user has no other.
func Boot(ctx context.Context, scratch string) (g *Guest, err error) {
	if err := Check(); err != nil {
		return nil, err
	}
	cache, err := cacheFolder()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	turn, err := awaitTurn(ctx, filepath.Join(cache, "guest.lock"))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			turn.Close()
		}
	}()
	k, err := cachedKernel(ctx, filepath.Join(cache, "kernel"))
	if err != nil {
		return nil, fmt.Errorf("%w: fetching the distribution's kernel: %w", ErrUnavailable, err)
	}
	initrd, err := writeInitrd(ctx, k, scratch)
	if err != nil {
		return nil, err
	}
	g = &Guest{qemu: exec.CommandContext(ctx, emulator, arguments(k.image, initrd)...), ended: make(chan struct{}), turn: turn}
	if err := g.start(); err != nil {
		return nil, err
	}
	return g, nil
}

func arguments(image, initrd string) []string {
	// An emulator is slow at these features. With the first two, memory is copied a byte at a time.
	accelerator, processor := "tcg", "max,erms=off,fsrm=off,la57=off,avx=off,avx2=off,pku=off,smap=off"
	if os.Getenv(KVMVariable) != "" {
		accelerator, processor = "kvm", "max"
	}
	return []string{
		"-machine", "pc,accel=" + accelerator, "-cpu", processor, "-smp", strconv.Itoa(min(runtime.NumCPU(), 4)), "-m", "6G",
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", image, "-initrd", initrd,
		// A busy machine can fail the kernel's test of its timer, and checking ciphers takes seconds.
		// Unless it trusts the processor's clock, each reading of the time is a call to an emulated device.
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable cryptomgr.notests bonding.max_bonds=0",
		"-virtfs", "local,path=/,readonly=on,security_model=none,multidevs=remap,mount_tag=" + job.RootTag,
		"-chardev", "socket,id=jobs,fd=3", "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=jobs",
	}
}

func (g *Guest) start() error {
	line, far, err := sandbox.Line()
	if err != nil {
		return err
	}
	g.qemu.ExtraFiles = []*os.File{far}
	g.qemu.Stdout, g.qemu.Stderr = &g.console, &g.console
	g.qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}
	err = g.qemu.Start()
	far.Close()
	if err != nil {
		return errors.Join(err, line.Close())
	}
	go func() {
		_ = g.qemu.Wait() // The console says more than the status.
		close(g.ended)
	}()
	if err := awaitGreeting(line); err != nil {
		line.Close()
		return g.abandon(fmt.Errorf("the guest did not boot: %w", err))
	}
	g.client = rpc.NewClient(line)
	return nil
}

func awaitGreeting(line net.Conn) error {
	if err := line.SetReadDeadline(time.Now().Add(bootTimeout)); err != nil {
		return err
	}
	if _, err := line.Read(make([]byte, 1)); err != nil {
		return err
	}
	return line.SetReadDeadline(time.Time{})
}

// Run runs a job in a sandbox of its own. Several may run at once.
func (g *Guest) Run(j job.Job) (job.Result, error) {
	result := new(job.Result)
	select {
	case call := <-g.client.Go(job.RunMethod, j, result, nil).Done:
		if _, refused := errors.AsType[rpc.ServerError](call.Error); call.Error != nil && !refused {
			return job.Result{}, g.abandon(fmt.Errorf("the guest has stopped: %w", call.Error))
		}
		return *result, call.Error
	case <-time.After(j.Timeout + time.Minute):
		return job.Result{}, g.abandon(errors.New("the guest hangs"))
	}
}

// Close ends the guest. It has no disk, so it needs no warning.
func (g *Guest) Close() {
	g.kill()
	g.client.Close()
	g.turn.Close()
}

func (g *Guest) kill() {
	_ = g.qemu.Process.Kill() // It may have ended already.
	<-g.ended
}

func (g *Guest) abandon(cause error) error {
	g.kill()
	return fmt.Errorf("%w; its console:\n%s", cause, g.console.Bytes())
}
