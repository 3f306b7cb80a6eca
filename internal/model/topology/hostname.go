package topology

import (
	"regexp"
	"strings"
)

// Underscores are against RFC 1123, and resolvers take them.
var hostName = regexp.MustCompile(`^\w[\w-]{0,62}(\.\w[\w-]{0,62})*\.?$`)

// IsHostName reports whether text is a name that a resolver would look up, and not read as an address.
func IsHostName(text string) bool {
	const longest = 254
	return len(text) <= longest && hostName.MatchString(text) && strings.Trim(text, "0123456789.") != ""
}
