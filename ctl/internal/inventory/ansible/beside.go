package ansible

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	mostVariableBytes = 8 << 20
	deepestDirectory  = 4 // which also ends a loop of symbolic links
)

var variableExtensions = []string{"", ".yml", ".yaml", ".json"}

// IsVault reports whether ansible-vault encrypted a text.
func IsVault(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("$ANSIBLE_VAULT;"))
}

// readBeside reads the group_vars and host_vars in a directory.
func (inv *inventory) readBeside(dir string) error {
	var groups, hosts []*member
	for _, g := range inv.sortedGroups() {
		groups = append(groups, &g.member)
	}
	for _, h := range inv.order {
		hosts = append(hosts, &h.member)
	}
	if err := inv.readVariablesOf(groups, filepath.Join(dir, "group_vars")); err != nil {
		return err
	}
	return inv.readVariablesOf(hosts, filepath.Join(dir, "host_vars"))
}

func (inv *inventory) readVariablesOf(members []*member, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	names := map[string]string{}
	for _, entry := range entries {
		names[strings.ToLower(entry.Name())] = entry.Name()
	}
	for _, m := range members {
		for _, extension := range variableExtensions {
			if name, found := names[strings.ToLower(m.name)+extension]; found {
				if err := inv.readVariables(m.beside, filepath.Join(dir, name), 0); err != nil {
					return err
				}
				break // Ansible too reads only the first.
			}
		}
	}
	return nil
}

// readVariables reads a file, or the files of a directory in order.
func (inv *inventory) readVariables(into variables, path string, depth int) error {
	switch info, err := os.Stat(path); {
	case err != nil:
		return err
	case info.Mode().IsRegular():
		return inv.readVariableFile(into, path)
	case !info.IsDir() || depth == deepestDirectory:
		inv.result.Remark(path, "passed over, as no plain file within %d directories", deepestDirectory)
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := entry.Name()
		if name[0] == '.' || strings.HasSuffix(name, "~") || !slices.Contains(variableExtensions, filepath.Ext(name)) {
			continue
		}
		if err := inv.readVariables(into, filepath.Join(path, name), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (inv *inventory) readVariableFile(into variables, path string) error {
	text, err := textfile.Read(path, mostVariableBytes)
	if errors.Is(err, textfile.ErrTooLarge) {
		err = fmt.Errorf("%w; split it into several in a folder of its name", err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if IsVault(text) {
		inv.sealed = true
		inv.result.Remark(path, "passed over, as ansible-vault encrypted it")
		return nil
	}
	documents, err := yamlfile.Parse(path, text)
	for _, document := range documents {
		if !document.IsMapping() {
			return document.Errorf("variables must be written as \"name: value\"; correct the file")
		}
		if err := inv.assign(into, variablesIn(document), path); err != nil {
			return err
		}
	}
	return err
}
