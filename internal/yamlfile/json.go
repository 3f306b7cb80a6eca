package yamlfile

import (
	"encoding/json"
	"regexp"
)

// An escaped backslash is matched too, so that what follows it is not taken for an escape.
var jsonEscape = regexp.MustCompile(`\\(?:[\\/]|u[dD][89abAB]..\\u[dD][c-fC-F]..)`)

// withoutJSONEscapes writes out the two escapes that JSON has and the YAML parser refuses: that of
// a slash, and the surrogate pair of a character such as an emoji.
func withoutJSONEscapes(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil || character == `\` {
			return escape
		}
		return []byte(character)
	})
}
