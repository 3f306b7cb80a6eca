package rules

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// LegacyNames returns the tables that iptables-legacy has loaded for an IP version, unless their list
// is hidden. The kernel shows it to root alone, whatever the capabilities.
func LegacyNames(version Family) (names []string, hidden bool) {
	file := "/proc/thread-self/net/ip_tables_names"
	if version == IPv6 {
		file = "/proc/thread-self/net/ip6_tables_names"
	}
	list, err := os.ReadFile(file) // There is no file without the module.
	return strings.Fields(string(list)), errors.Is(err, fs.ErrPermission)
}
