package render

import "strings"

// Tokens names the token that an agent uses, and the spare that it accepts too, by their fingerprints.
func Tokens(fingerprints []string) string {
	if len(fingerprints) == 1 {
		return "token " + fingerprints[0] + " only"
	}
	return "token " + strings.Join(fingerprints, " then ")
}
