package spec

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

var (
	hostsGroup  = regexp.MustCompile(`(?m)^[ \t]*(\[[\w.-]+(?::vars|:children)?\])[ \t\r]*$`)
	versionLine = regexp.MustCompile(`(?i)\bversion["']?\s*:`)
)

func notASpec(kind string) string {
	return fmt.Sprintf("this looks like %s, not a spec; give it with --inventory", kind)
}

// recognize refuses what is not a spec of this version, and says what it seems to be instead.
func recognize(root yamlfile.Value) error {
	isGroup := func(f yamlfile.Field) bool {
		return f.Value.Get("hosts").Present() || f.Value.Get("children").Present()
	}
	switch fields := root.Fields(); {
	case !root.IsMapping():
		return root.Errorf("a spec is a mapping that begins with `version: %d`; give a list of hosts with --inventory", version)
	case root.Get("version").Present():
		return checkVersion(root.Get("version"))
	case root.Get("apiVersion").Present() && !root.Get("rules").Present():
		return root.Errorf("%s", notASpec("a Kubernetes manifest"))
	case slices.ContainsFunc(fields, isGroup):
		return root.Errorf("%s", notASpec("an Ansible inventory"))
	default:
		return root.Errorf("the spec has no version; add `version: %d` at the top", version)
	}
}
