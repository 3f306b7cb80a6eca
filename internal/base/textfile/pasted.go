package textfile

import (
	"bytes"
	"regexp"
)

var (
	// Only at the top can these be no part of a value.
	leadingMarks = regexp.MustCompile("\\A(\\s*(```|//).*\\n)+")
	closingFence = regexp.MustCompile("\\n[ \\t]*```\\s*\\z")
	colour       = regexp.MustCompile(`\x1b\[[0-9;]*m`)
	notNewline   = regexp.MustCompile(`[^\n]+`)
)

// Unpaste removes what a text gains when it is copied from a page, a chat or a terminal: a code fence,
// // comments at its top, colours and no-break spaces. Its lines keep their numbers.
func Unpaste(text []byte) []byte {
	if top := leadingMarks.Find(text); top != nil {
		text = append(notNewline.ReplaceAll(top, nil), text[len(top):]...)
		if bytes.Contains(top, []byte("```")) {
			text = closingFence.ReplaceAll(text, []byte("\n"))
		}
	}
	if bytes.IndexByte(text, '\x1b') >= 0 {
		text = colour.ReplaceAll(text, nil)
	}
	if bytes.ContainsRune(text, '\u00a0') { // Replacing copies the text even if it has none.
		text = bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" "))
	}
	return text
}
