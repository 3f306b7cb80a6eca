// Package version names the release that a binary was built from.
package version

import "runtime/debug"

// stamped is set by the linker in `make build`.
var stamped string

// String returns the release, or "devel" for a build that has none.
func String() string {
	if stamped != "" {
		return stamped
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
