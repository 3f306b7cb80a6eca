package lab

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// Container is as much of one as a host can play: mounts of its own, and few capabilities.
type Container struct {
	// Volumes has, for each path under /run, the host's file to put there, or "" for an empty folder.
	Volumes      map[string]string
	Capabilities []Capability
}

// StartIn starts cmd in a container on the host. The caller ends it. Unlike the host's other
// methods, it may be called from any goroutine.
func (h *Host) StartIn(c Container, cmd *exec.Cmd) error {
	cmd.Dir = h.lab.Dir
	return h.namespaces.inhabit(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			return err
		}
		for path, source := range c.Volumes {
			if err := mountVolume(path, source); err != nil {
				return err
			}
		}
		for capability := range Capability(unix.CAP_LAST_CAP + 1) {
			if !slices.Contains(c.Capabilities, capability) || slices.Contains(h.withheld, capability) {
				_ = unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0) // An older kernel has fewer.
			}
		}
		return cmd.Start()
	})
}

func mountVolume(path, source string) error {
	if source == "" {
		return errors.Join(os.MkdirAll(path, 0o755), unix.Mount("tmpfs", path, "tmpfs", 0, ""))
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, nil, 0o644), unix.Mount(source, path, "", unix.MS_BIND, ""))
}
