package inventory

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/kube"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// installerFiles returns those of a folder's names that are files of Talos, k0sctl or RKE1.
func installerFiles(dir string, names []string) []string {
	return each.Where(names, func(name string) bool {
		path := filepath.Join(dir, name)
		if extension := strings.ToLower(filepath.Ext(name)); extension != ".yaml" && extension != ".yml" || !isRegular(path) {
			return false
		}
		s, err := open(path, nil)
		if err != nil {
			return false
		}
		documents, err := yamlfile.Parse(s.name, s.text)
		return err == nil && kube.IsInstallerFile(documents)
	})
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// readInstallerFolder merges some of the files of a folder, and remarks on the rest of its names.
func readInstallerFolder(dir string, files, names []string) (listing.Listing, error) {
	l, err := Load(each.Map(files, func(name string) string { return filepath.Join(dir, name) }), nil)
	if others := each.Where(names, func(name string) bool { return !slices.Contains(files, name) }); len(others) > 0 {
		l.Remark(dir, "read %s, and passed over %s", words.List(files), words.List(others))
	}
	return l, err
}
