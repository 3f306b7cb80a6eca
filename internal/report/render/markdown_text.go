package render

import (
	"regexp"
	"strings"
)

// longestProse is the most bytes of one text, so that no single host fills a summary.
const longestProse = 1000

var (
	// A token is a command in backquotes, with the punctuation after it, or else a word.
	proseToken = regexp.MustCompile("`([^`]+)`(\\)?[.,;:]?)(?: |$)|[^ ]+")
	// Between letters or digits, none of these signs is markup. A flag or a path may begin a word.
	plainWord = regexp.MustCompile(`^[("]*(?:--?|/)?[\pL\pN]+(?:(?:[-./,'_+=:]|="|/\.|=/)[\pL\pN]+)*[%)",.;:/]*$|^[{}][,.;]?$`)
	// The punctuation around a word is the sentence's, and stays outside its code span.
	punctuated = regexp.MustCompile(`^(\(?)([^()]+?)(\)?[,.;]?)$`)
	listMarker = regexp.MustCompile(`^\d+[.)]$`)
)

// prose returns text as Markdown that shows it and does nothing else. A word that could be markup
// goes in a code span, since a backslash stops neither GitHub's mentions nor its emoji.
func prose(text string) string {
	if text = inert(text); len(text) > longestProse {
		text = strings.ToValidUTF8(text[:longestProse], "") + "…"
	}
	var parts []string
	for i, token := range proseToken.FindAllStringSubmatch(text, -1) {
		switch word, command, punctuation := token[0], token[1], token[2]; {
		case command != "":
			parts = append(parts, codeSpan(command)+punctuation)
		case i == 0 && listMarker.MatchString(word):
			parts = append(parts, codeSpan(word))
		case couldBeMarkup(word):
			parts = append(parts, spanWithin(word))
		default:
			parts = append(parts, word)
		}
	}
	return strings.Join(parts, " ")
}

// couldBeMarkup counts colons because two of them may enclose the name of an emoji.
func couldBeMarkup(word string) bool {
	return !plainWord.MatchString(word) || strings.Count(word, ":") > 1 || strings.Contains(strings.ToLower(word), "www.")
}

func spanWithin(word string) string {
	if parts := punctuated.FindStringSubmatch(word); parts != nil {
		return parts[1] + codeSpan(parts[2]) + parts[3]
	}
	return codeSpan(word)
}

func codeSpan(text string) string {
	fence := fenceFor(text, "`")
	if len(fence) > 1 {
		text = " " + text + " "
	}
	return fence + text + fence
}

func codeBlock(lines string) string {
	fence := fenceFor(lines, "```")
	return fence + "text\n" + lines + fence + "\n"
}

// fenceFor lengthens a fence until the text cannot close it.
func fenceFor(text, fence string) string {
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence
}
