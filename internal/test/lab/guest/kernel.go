package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// kernel is the distribution's kernel packages, unpacked under root.
type kernel struct{ root, release, image string }

func (k kernel) modules() string { return filepath.Join(k.root, "lib", "modules") }

func findKernel(root string) (kernel, error) {
	images, _ := filepath.Glob(filepath.Join(root, "boot", "vmlinuz-*"))
	if len(images) == 0 {
		return kernel{}, fmt.Errorf("no kernel image in %s", root)
	}
	return kernel{root, strings.TrimPrefix(filepath.Base(images[0]), "vmlinuz-"), images[0]}, nil
}

// cachedKernel fetches the kernel unless root has it. It installs nothing and needs no privileges.
func cachedKernel(ctx context.Context, root string) (kernel, error) {
	if k, err := findKernel(root); err == nil {
		return k, nil
	}
	partial := root + ".partial"
	if err := errors.Join(os.RemoveAll(root), os.RemoveAll(partial),
		os.MkdirAll(filepath.Join(partial, "lists", "partial"), 0o755)); err != nil {
		return kernel{}, err
	}
	defer os.RemoveAll(partial)
	if err := download(ctx, partial); err != nil {
		return kernel{}, err
	}
	unpacked := filepath.Join(partial, "root")
	if err := unpack(ctx, partial, unpacked); err != nil {
		return kernel{}, err
	}
	if err := os.Rename(unpacked, root); err != nil {
		return kernel{}, err
	}
	return findKernel(root)
}

// stockKernels are Debian's and Ubuntu's names for their current kernel.
var stockKernels = []string{"linux-image-amd64", "linux-image-virtual"}

var kernelDependency = regexp.MustCompile(`(?m)^\s*Depends: (linux-(?:image|binary|modules)-\S+)$`)

func download(ctx context.Context, folder string) error {
	// The machine's own package lists may name a kernel that has been withdrawn, and only root can
	// refresh those.
	apt := func(program string, args ...string) (string, error) {
		own := []string{"-q", "-o", "Dir::State::Lists=" + filepath.Join(folder, "lists"), "-o", "Dir::Cache=" + folder}
		return output(ctx, folder, program, append(own, args...)...)
	}
	_, updateErr := apt("apt-get", "update") // One broken source need not be the kernel's.

	var packages []string
	for queue := slices.Clone(stockKernels); len(queue) > 0; queue = queue[1:] {
		described, _ := apt("apt-cache", "depends", queue[0]) // It fails for the other distribution's name.
		for _, match := range kernelDependency.FindAllStringSubmatch(described, -1) {
			if name := match[1]; !slices.Contains(packages, name) {
				packages, queue = append(packages, name), append(queue, name)
			}
		}
	}
	if len(packages) == 0 && updateErr != nil {
		return updateErr
	}
	if len(packages) == 0 {
		return fmt.Errorf("apt offers none of %s", strings.Join(stockKernels, ", "))
	}
	_, err := apt("apt-get", append([]string{"download"}, packages...)...)
	return err
}

func unpack(ctx context.Context, folder, root string) error {
	archives, _ := filepath.Glob(filepath.Join(folder, "*.deb"))
	for _, archive := range archives {
		if _, err := output(ctx, folder, "dpkg-deb", "--extract", archive, root); err != nil {
			return err
		}
	}
	k, err := findKernel(root)
	if err != nil {
		return err
	}
	if _, err := os.Stat(k.modules()); err != nil { // Newer packages count on a merged /usr.
		if err := os.Symlink("usr/lib", filepath.Join(root, "lib")); err != nil {
			return err
		}
	}
	_, err = output(ctx, folder, "depmod", "--basedir", root, k.release)
	return err
}

// output runs a program in a folder, and returns what it printed in the C locale.
func output(ctx context.Context, folder, program string, args ...string) (string, error) {
	path, err := sandbox.LookPath(program)
	if err != nil {
		return "", err
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = folder, &complaints, append(os.Environ(), "LC_ALL=C")
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(complaints.Bytes()))
	}
	return string(printed), nil
}
