package lab

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// namespaces are what makes a host. They have no names, and last while they are open or in use.
type namespaces struct{ network, mounts, hostname netns.NsHandle }

// onSpareThread runs f on a thread that ends with it, so that f may change the thread for good.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

func newNamespaces(hostname string) (n namespaces, err error) {
	err = onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS); err != nil {
			return fmt.Errorf("unshare: %w", err)
		}
		if err := unix.Sethostname([]byte(hostname)); err != nil {
			return fmt.Errorf("setting the host name: %w", err)
		}
		// /sys shows the devices of whoever mounted it. A /run of its own keeps the host's programs
		// away from the machine's daemons, and from those of other hosts.
		const plain = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
		if err := unix.Mount("sysfs", "/sys", "sysfs", plain|unix.MS_RDONLY, ""); err != nil {
			return fmt.Errorf("mounting /sys: %w", err)
		}
		if err := unix.Mount("tmpfs", "/run", "tmpfs", plain, "mode=755"); err != nil {
			return fmt.Errorf("mounting /run: %w", err)
		}
		if err := hideProxySettings(); err != nil {
			return fmt.Errorf("hiding the machine's proxy settings: %w", err)
		}
		if err := ownNameFiles(); err != nil {
			return err
		}
		var errs [3]error
		n.network, errs[0] = netns.GetFromPath("/proc/thread-self/ns/net")
		n.mounts, errs[1] = netns.GetFromPath("/proc/thread-self/ns/mnt")
		n.hostname, errs[2] = netns.GetFromPath("/proc/thread-self/ns/uts")
		return errors.Join(errs[:]...)
	})
	return n, err
}

// hideProxySettings covers the files in which an agent would find the machine's own proxies.
func hideProxySettings() error {
	for _, err := range []error{
		unix.Mount("/dev/null", "/etc/environment", "", unix.MS_BIND, ""),
		unix.Mount("tmpfs", "/etc/systemd", "tmpfs", unix.MS_RDONLY, ""),
		unix.Mount("tmpfs", "/usr/lib/systemd/system", "tmpfs", unix.MS_RDONLY, ""),
	} {
		if err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

func (n namespaces) close() {
	n.network.Close()
	n.mounts.Close()
	n.hostname.Close()
}

// inhabit runs f on a spare thread in all of the namespaces. Programs that it starts are in them too.
func (n namespaces) inhabit(f func() error) error {
	return onSpareThread(func() error {
		err := errors.Join(
			unix.Unshare(unix.CLONE_FS), // Threads that share a root cannot change their mounts.
			unix.Setns(int(n.network), unix.CLONE_NEWNET),
			unix.Setns(int(n.mounts), unix.CLONE_NEWNS),
			unix.Setns(int(n.hostname), unix.CLONE_NEWUTS),
		)
		if err != nil {
			return fmt.Errorf("entering namespaces: %w", err)
		}
		return f()
	})
}

// visit runs f on the calling goroutine in the network namespace, so f may end the test.
func (n namespaces) visit(f func()) error {
	runtime.LockOSThread()
	home, err := netns.GetFromPath("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer func() {
		if netns.Set(home) == nil { // A thread that cannot return stays locked, and ends with its goroutine.
			runtime.UnlockOSThread()
		}
		home.Close()
	}()
	if err := netns.Set(n.network); err != nil {
		return err
	}
	f()
	return nil
}
