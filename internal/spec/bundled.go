package spec

import (
	"slices"
	"strings"
)

// bundles is the network plug-ins that a platform sets up otherwise than their own projects do.
var bundles = []struct{ platform, plugIn, profile string }{
	{"kubespray", "calico", "calico-vxlan"},
	{"k0s", "calico", "calico-vxlan"},
	{"rke2", "calico", "rke2-calico"},
	{"rke2", "flannel", "rke2-flannel"},
	{"talos", "flannel", "talos"},
}

// asBundled returns the profile that a name stands for beside some others.
func asBundled(name string, others []string) string {
	for _, bundle := range bundles {
		ofPlatform := func(other string) bool { return strings.HasPrefix(other, bundle.platform) }
		if name == bundle.plugIn && slices.ContainsFunc(others, ofPlatform) {
			return bundle.profile
		}
	}
	return name
}
