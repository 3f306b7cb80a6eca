// Package shell writes commands for operators to paste, in which names from hosts and files stay data.
//
// A shell's own quoting is not enough for that. The command stands between backquotes in a sentence,
// is escaped for terminals and CI logs, and goes into an interactive shell, which also expands "!".
package shell

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/probemesh/probemesh/internal/base/each"
)

// Command is a program and its arguments.
type Command []string

// Operands adds the last arguments, so that none can pass for an option.
func (c Command) Operands(operands ...string) Command {
	if slices.ContainsFunc(operands, IsOption) {
		return slices.Concat(c, []string{"--"}, operands)
	}
	return slices.Concat(c, operands)
}

// IsOption reports whether a program could take a word for an option.
func IsOption(word string) bool { return strings.HasPrefix(word, "-") }

// String returns the command in backquotes, as a sentence holds it.
func (c Command) String() string { return "`" + strings.Join(each.Map(c, Quote), " ") + "`" }

var (
	plain = regexp.MustCompile(`^[\w@%+:,./-][\w@%+:,./=-]*$`)
	// fragile matches what would not last within single quotes: the end of the command in a sentence,
	// what is escaped for CI logs, spaces that a page collapses, and the backslashes that fish reads.
	fragile = regexp.MustCompile("`|##|\\[\\[|  |\\\\(\\W|$)")
)

// Quote returns a text as one word of a shell.
func Quote(text string) string {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }
	switch {
	case plain.MatchString(text):
		return text
	case fragile.MatchString(text), strings.ContainsFunc(text, unprintable):
		return `"$(printf '` + inOctal(text) + `')"`
	default:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
}

func inOctal(text string) string {
	var format strings.Builder
	for _, b := range []byte(text) {
		if r := rune(b); r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
			format.WriteByte(b)
		} else {
			fmt.Fprintf(&format, `\%03o`, b)
		}
	}
	return format.String()
}
