package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/ansible"
	"github.com/probemesh/probemesh/ctl/internal/inventory/kube"
	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

var (
	// unread matches what Ansible ignores in an inventory's folder, and what Kubespray keeps there.
	unread = regexp.MustCompile(`^\.|~$|\.(pyc|pyo|swp|bak|rpm|md|txt|rst|orig|cfg|retry)$|^(group_vars|host_vars|vars_plugins|credentials|artifacts|patches)$`)
	// usualFile matches the names under which a bare list of hosts is an inventory, and not a password.
	usualFile = regexp.MustCompile(`(?i)^(hosts|inventory)$|\.ini$`)
)

// readFolder reads the Ansible inventories of a directory as one, in the order of their names.
func readFolder(dir string) (listing.Listing, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return listing.Listing{}, err
	}
	folder, found := ansible.NewFolder(), false
	var passedOver []string
	for _, entry := range entries {
		if unread.MatchString(entry.Name()) {
			continue
		}
		added, err := addFile(folder, filepath.Join(dir, entry.Name()))
		if err != nil {
			return listing.Listing{}, err
		}
		if found = found || added; !added {
			passedOver = append(passedOver, entry.Name())
		}
	}

	if !found {
		if files := installerFiles(dir, passedOver); files != nil {
			return readInstallerFolder(dir, files, passedOver)
		}
	}

	whole := source{name: dir}
	switch {
	case !found && passedOver == nil:
		return whole.refuse("the folder holds no Ansible inventory; name the file that lists the hosts")
	case !found:
		return whole.refuse("the folder holds no Ansible inventory, only " + words.List(passedOver) + "; name the file or the folder that lists the hosts")
	}
	l, err := folder.List(dir)
	if passedOver != nil {
		l.Remark(dir, "passed over %s, as no Ansible inventory file that can be read; give one that lists nodes its own --inventory", words.List(passedOver))
	}
	return whole.withHosts(l, err)
}

// addFile reports whether a file is an inventory. It refuses one whose hosts only Ansible can list.
func addFile(folder ansible.Folder, path string) (added bool, err error) {
	extension, usual := strings.ToLower(filepath.Ext(path)), usualFile.MatchString(filepath.Base(path))
	isYAML := slices.Contains([]string{".yml", ".yaml", ".json"}, extension)
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if !info.Mode().IsRegular() || extension == ".sh" || info.Size() > MostBytes && !usual && !isYAML {
		return false, nil
	}
	s, err := open(path, nil)
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	switch first := firstLine(s.text); {
	case bytes.HasPrefix(s.text, []byte("#!")) && (usual || info.Mode()&0o111 != 0):
		return false, fmt.Errorf("%s: it is a program, and probemesh runs no inventory script; name the inventory file, or %s", path, pipeFromAnsible)
	case ansible.IsVault(s.text):
		return false, nil
	case first == "":
		return true, nil
	case isYAML, yamlStart.MatchString(first):
		return addYAML(folder, s, isYAML || usual)
	case usual, ansible.HasSections(s.text), extension == "" && ansible.HasHostVariables([]byte(first)):
		if err := s.checkLines(); err != nil {
			return false, err
		}
		return true, folder.AddINI(path, s.text)
	}
	return false, nil
}

func addYAML(folder ansible.Folder, s source, meant bool) (added bool, err error) {
	switch documents, err := s.parseYAML(); {
	case err != nil && (meant || filepath.Ext(s.name) == "" && errors.Is(err, yamlfile.ErrTooManyValues)): // Ansible would read it.
		return false, err
	case kube.IsInstallerFile(documents): // k0sctl's spec.hosts looks like a group.
	case ansible.Recognises(documents):
		return true, folder.Add(documents)
	case len(documents) > 0 && documents[0].Get("plugin").IsScalar():
		return false, fmt.Errorf("%s: it configures an inventory plugin, which only Ansible can run; %s", s.name, pipeFromAnsible)
	}
	return false, nil
}
