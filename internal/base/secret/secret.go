// Package secret takes credentials out of what must be shown all the same: URLs, and quoted text.
// Where a text need not be shown, leave it out instead, since no pattern knows every secret.
package secret

import "regexp"

const mark = "redacted"

// privateKey matches PEM, as it is or in base64, as a kubeconfig and many CI variables hold it.
var privateKey = regexp.MustCompile(`(?s)-----BEGIN[A-Z ]* PRIVATE KEY-----(?:.*?-----END[A-Z ]*-----|.*)|LS0tLS1CRUdJT[\w+/=\s]*`)

// HasKey reports whether a text that should name a file is a key's content instead.
func HasKey(text string) bool { return privateKey.MatchString(text) }

var patterns = []struct {
	secret *regexp.Regexp
	with   string
}{
	{privateKey, "[a private key]"},
	{regexp.MustCompile(`://\S*[?#]\S*@[^\s"']*`), "://" + mark}, // Either side of the "@" may be the secret.
	{regexp.MustCompile(`://\S*@`), "://" + mark + "@"},
	{regexp.MustCompile(`(://[^\s?#]*[?#])[^\s"']*[^\s"':;,.]`), "${1}" + mark},
	{regexp.MustCompile(`[\w.-]+:[^\s/]\S*@`), mark + "@"},
	{regexp.MustCompile(`(?i)((?:passw(?:or)?d|token|secret)=)[^\s"']+`), "${1}" + mark},
}

// HideInText is for an error or a comment, which may quote a URL, a login or a key.
func HideInText(text string) string {
	for _, pattern := range patterns {
		text = pattern.secret.ReplaceAllString(text, pattern.with)
	}
	return text
}
