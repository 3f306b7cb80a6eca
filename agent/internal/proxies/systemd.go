package proxies

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// configFolders are where systemd looks, the one that overrides the others first.
var configFolders = []string{"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd", "/usr/lib/systemd", "/lib/systemd"}

// files returns a configuration file and its drop-ins, in the order in which they apply. Of those
// with one name, only the first found counts.
func (r *reader) files(main string, dropInFolders ...string) (paths []string) {
	dropIns := map[string]string{}
	for _, base := range configFolders {
		if _, err := fs.Stat(r.root, relative(path.Join(base, main))); err == nil && paths == nil {
			paths = []string{path.Join(base, main)}
		}
		for _, folder := range dropInFolders {
			folder = path.Join(base, folder)
			entries, err := fs.ReadDir(r.root, relative(folder))
			r.note(folder, err)
			for _, entry := range entries {
				if name := entry.Name(); strings.HasSuffix(name, ".conf") && dropIns[name] == "" {
					dropIns[name] = path.Join(folder, name)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		paths = append(paths, dropIns[name])
	}
	return paths
}

func (r *reader) systemdDefaults() environment {
	env := environment{}
	for _, file := range r.files("system.conf", "system.conf.d") {
		for key, value := range settings(r.text(file), "Manager") {
			if key == "DefaultEnvironment" {
				env.apply(file, value)
			}
		}
	}
	return env
}

// apply takes a list of assignments. An empty one undoes those before it.
func (e environment) apply(file, list string) {
	if list == "" {
		clear(e)
	}
	e.set(file, listedAssignments(list))
}

// unitEnvironment follows systemd.exec(5): files override Environment=, which overrides the
// defaults, and UnsetEnvironment= comes last.
func (r *reader) unitEnvironment(unit string, defaults environment) environment {
	service := "system/" + unit + ".service"
	if len(r.files(service, service+".d")) == 0 {
		return defaults
	}
	specifiers := strings.NewReplacer("%%", "%", "%n", unit+".service", "%N", unit, "%p", unit, "%E", "/etc")
	listed := environment{}
	var patterns, unset []string
	for _, file := range r.files(service, service+".d", "system/service.d") {
		for key, value := range settings(r.text(file), "Service") {
			switch {
			case key == "Environment":
				listed.apply(file, value)
			case key == "EnvironmentFile" && value == "":
				patterns = nil
			case key == "EnvironmentFile":
				patterns = append(patterns, path.Clean(specifiers.Replace(strings.TrimPrefix(value, "-"))))
			case key == "UnsetEnvironment" && value == "":
				unset = nil
			case key == "UnsetEnvironment":
				unset = append(unset, strings.Fields(value)...)
			}
		}
	}

	env := maps.Clone(defaults)
	maps.Copy(env, listed)
	for _, pattern := range patterns {
		files, _ := fs.Glob(r.root, relative(pattern)) // A bad pattern matches nothing for systemd either.
		for _, file := range files {
			env.set("/"+file, fileAssignments(r.text("/"+file)))
		}
	}
	for _, name := range unset {
		delete(env, unquote(name))
	}
	return env
}
