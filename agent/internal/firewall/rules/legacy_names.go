package rules

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// LegacyNames returns the tables that iptables-legacy has loaded for an IP version. The kernel shows
// their list to root alone, whatever the capabilities.
func LegacyNames(version Family) ([]string, error) {
	file := "/proc/thread-self/net/ip_tables_names"
	if version == IPv6 {
		file = "/proc/thread-self/net/ip6_tables_names"
	}
	list, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) { // There is no file without the module.
		return nil, nil
	}
	return strings.Fields(string(list)), err
}
