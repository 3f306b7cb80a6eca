//go:build kubernetes

package kubelets

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
	"github.com/probemesh/probemesh/internal/test/lab/sandbox"
)

// ownImage has no shell, like that of `make dist`, and the name that the manifests give it.
const ownImage = "localhost/probemesh:local"

func (c *cluster) loadBusyboxImages() {
	links := map[string]string{}
	for applet := range strings.FieldsSeq(c.Operator.Must("busybox", "--list")) {
		links["bin/"+applet] = "busybox"
	}
	delete(links, "bin/busybox")
	programs := map[string][]byte{"bin/busybox": c.read(c.find("busybox"))}
	c.load(kubeapi.StockImage, c.archive(programs, links))
	programs["bin/probemesh-agent"] = c.read(c.AgentPath())
	c.load(kubeapi.AgentImage, c.archive(programs, links))
}

func (c *cluster) loadOwnImage() {
	programs := map[string][]byte{}
	for _, program := range []string{c.AgentPath(), c.ServerPath()} {
		programs["bin/"+filepath.Base(program)] = c.read(program)
	}
	c.load(ownImage, c.archive(programs, nil))
}

// load gives every node an image of one layer, as `docker save` writes it. Nodes can pull none.
// Its command suits a pod's sandbox.
func (c *cluster) load(name string, layer []byte) {
	config := fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))
	manifest := fmt.Sprintf(`[{"RepoTags": [%q], "Config": "config", "Layers": ["layer"]}]`, name)
	image := c.WriteFile("image.tar", string(c.archive(map[string][]byte{"layer": layer, "config": []byte(config), "manifest.json": []byte(manifest)}, nil)))
	for _, node := range c.Nodes() {
		c.slowly("containerd to take an image", func() bool { return node.Run("ctr", "--namespace=k8s.io", "images", "import", image).Status == 0 })
	}
}

func (c *cluster) archive(files map[string][]byte, links map[string]string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c.must(w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}))
		_, err := w.Write(files[name])
		c.must(err)
	}
	for name, target := range links {
		c.must(w.WriteHeader(&tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}))
	}
	c.must(w.Close())
	return packed.Bytes()
}

func (c *cluster) find(program string) string {
	path, err := sandbox.LookPath(program)
	c.must(err)
	return path
}

func (c *cluster) read(path string) []byte {
	content, err := os.ReadFile(path)
	c.must(err)
	return content
}
