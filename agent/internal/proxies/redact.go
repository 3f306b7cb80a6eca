package proxies

import (
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
)

// hidden stands for a proxy whose address cannot be told from its credentials.
const hidden = "redacted"

var (
	plainProxy     = regexp.MustCompile(`^(?i)(https?://|socks5h?://)?([^/?#]*@)?((?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?)/?$`)
	plainException = regexp.MustCompile(`^[\pL\pN_.*:\[\]-]+(/[0-9]{1,3})?$`)
)

// redactProxy keeps the scheme, host and port of a plain URL, and nothing of any other. An "@" that
// is on the line and not in the value may mean that the value was cut short within its password.
func redactProxy(value, line string) string {
	parts := plainProxy.FindStringSubmatch(value)
	switch {
	case value == "":
		return ""
	case parts == nil, strayAt(line):
		return hidden
	case parts[2] != "":
		return parts[1] + hidden + "@" + parts[3]
	case strings.Contains(line, "@"):
		return hidden
	default:
		return parts[1] + parts[3]
	}
}

// strayAt reports whether an "@" stands after a space or a "#", and outside any proxy variable.
func strayAt(line string) bool {
	return slices.ContainsFunc(strings.Fields(strings.ReplaceAll(line, "#", " ")), func(word string) bool {
		before, _, found := strings.Cut(word, "@")
		return found && !strings.Contains(strings.ToLower(before), "_proxy=")
	})
}

// redactExceptions keeps the entries of NO_PROXY that can match a host. A URL that was pasted
// there may have commas in its password, so all from its first ":" to the last "@" goes.
func redactExceptions(value string) string {
	if last := strings.LastIndex(value, "@"); last >= 0 {
		start := strings.LastIndex(value[:strings.IndexAny(value, ":@")], ",") + 1
		_, rest, _ := strings.Cut(value[last:], ",")
		value = value[:start] + rest
	}
	return strings.Join(each.Where(each.Map(strings.Split(value, ","), strings.TrimSpace), plainException.MatchString), ",")
}
