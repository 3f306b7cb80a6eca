package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab/build"
	"github.com/probemesh/probemesh/internal/test/lab/guest/job"
	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// bootDrivers are what it takes to reach the machine's files, where the other drivers are.
var bootDrivers = []string{"virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"}

// writeInitrd writes the guest's initial file system into folder, and returns its path.
func writeInitrd(ctx context.Context, k kernel, folder string) (string, error) {
	program := filepath.Join(folder, "init")
	if err := build.Program(ctx, build.Static, "internal/test/lab/guest/init", program); err != nil {
		return "", err
	}
	modprobe, err := sandbox.LookPath("modprobe")
	if err != nil {
		return "", err
	}
	config, err := json.Marshal(job.Config{Modules: k.modules(), Modprobe: modprobe})
	if err != nil {
		return "", err
	}
	modules, err := bootModules(ctx, k)
	if err != nil {
		return "", err
	}

	var archive cpio
	archive.add(job.ConfigFile, unix.S_IFREG|0o644, config)
	archive.add(job.BootModules, unix.S_IFDIR|0o755, nil)
	if err := archive.addFile("/init", program); err != nil {
		return "", err
	}
	for i, module := range modules {
		if err := archive.addFile(fmt.Sprintf("%s/%02d-%s", job.BootModules, i, filepath.Base(module)), module); err != nil {
			return "", err
		}
	}
	archive.add("TRAILER!!!", 0, nil)
	path := filepath.Join(folder, "initrd")
	return path, os.WriteFile(path, archive.Bytes(), 0o600)
}

// bootModules returns the files of bootDrivers, each after those that it depends on.
func bootModules(ctx context.Context, k kernel) ([]string, error) {
	options := []string{"--config", os.DevNull, "--dirname", k.root, "--set-version", k.release, "--show-depends", "--all"}
	plan, err := output(ctx, "", "modprobe", append(options, bootDrivers...)...)
	var files []string
	for line := range strings.Lines(plan) {
		if file, ok := strings.CutPrefix(strings.TrimSpace(line), "insmod "); ok && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files, err
}

// cpio is an archive in the format of the kernel's early-userspace/buffer-format.rst.
type cpio struct{ bytes.Buffer }

func (c *cpio) addFile(name, source string) error {
	content, err := os.ReadFile(source)
	c.add(name, unix.S_IFREG|0o755, content)
	return err
}

func (c *cpio) add(name string, mode int, content []byte) {
	name = strings.TrimPrefix(name, "/") + "\x00"
	c.WriteString("070701")
	// Inode, mode, owner, group, links, time, size, four device numbers, name size and checksum.
	for _, field := range []int{0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name), 0} {
		fmt.Fprintf(c, "%08x", field)
	}
	for _, part := range [][]byte{[]byte(name), content} {
		c.Write(part)
		c.Write(make([]byte, -c.Len()&3))
	}
}
