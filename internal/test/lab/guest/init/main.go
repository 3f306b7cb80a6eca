// Command init is the guest's first process. It makes the machine's files its root, and runs jobs
// until the machine hangs up.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/rpc"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab/guest/job"
)

func main() {
	// Anywhere else, what follows would rearrange and then switch off a real machine.
	if os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, "init: this program is only for the lab's guest")
		os.Exit(2)
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "init:", err)
	}
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF) // Failing that, the kernel panics and QEMU ends.
}

func run() error {
	var config job.Config
	text, err := os.ReadFile(job.ConfigFile)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	if err := loadBootModules(); err != nil {
		return err
	}
	if err := switchRoot(config.Modules); err != nil {
		return err
	}
	// From here on the kernel loads any other driver when it is first used.
	if err := os.WriteFile("/proc/sys/kernel/modprobe", []byte(config.Modprobe), 0); err != nil {
		return err
	}
	return serve()
}

func loadBootModules() error {
	files, err := filepath.Glob(job.BootModules + "/*")
	if err != nil {
		return err
	}
	for _, name := range files {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		flags := 0
		if filepath.Ext(name) != ".ko" {
			flags = unix.MODULE_INIT_COMPRESSED_FILE
		}
		err = unix.FinitModule(int(file.Fd()), "", flags)
		file.Close()
		if err != nil {
			return fmt.Errorf("loading %s: %w", name, err)
		}
	}
	return nil
}

// switchRoot lays memory over the machine's read-only files, so that the guest may write anywhere.
func switchRoot(modules string) error {
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
		options              string
	}{
		{job.RootTag, "/machine", "9p", unix.MS_RDONLY, "trans=virtio,version=9p2000.L,cache=loose,msize=262144"},
		{"tmpfs", "/memory", "tmpfs", 0, ""},
		{target: "/memory/changes"},
		{target: "/memory/scratch"},
		{"overlay", "/next", "overlay", 0, "lowerdir=/machine,upperdir=/memory/changes,workdir=/memory/scratch"},
		{"proc", "/next/proc", "proc", 0, ""},
		{"sysfs", "/next/sys", "sysfs", 0, ""},
		{"devtmpfs", "/next/dev", "devtmpfs", 0, ""},
		{"tmpfs", "/next/run", "tmpfs", 0, ""},
		{"/machine" + modules, "/next/lib/modules", "", unix.MS_BIND, ""},
	} {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if m.source == "" {
			continue
		}
		if err := unix.Mount(m.source, m.target, m.kind, m.flags, m.options); err != nil {
			return fmt.Errorf("mounting %s: %w", m.target, err)
		}
	}
	if err := os.Chdir("/next"); err != nil {
		return err
	}
	return errors.Join(unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Symlink("/proc/self/fd", "/dev/fd"))
}

func serve() error {
	var ports []string
	for len(ports) == 0 { // The driver announces its port a moment after it loads.
		time.Sleep(10 * time.Millisecond)
		ports, _ = filepath.Glob("/dev/vport*")
	}
	line, err := os.OpenFile(ports[0], os.O_RDWR, 0)
	if err != nil {
		return err
	}
	// This greeting waits for the other end. A read would take its absence for a hang-up.
	if _, err := line.WriteString("\n"); err != nil {
		return err
	}
	if err := rpc.Register(job.Runner{}); err != nil {
		return err
	}
	rpc.ServeConn(line)
	return nil
}
