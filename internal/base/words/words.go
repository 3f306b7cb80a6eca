// Package words helps to write sentences for operators, and keeps text from hosts harmless.
package words

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// Clean replaces what could steer a terminal or break an encoder (control and formatting
// characters, invalid UTF-8) with visible escapes.
func Clean(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			clean.WriteRune(r)
		} else {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return clean.String()
}

// Count returns "1 path" or "2 paths".
func Count[N ~int | ~uint32](n N, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	default:
		return fmt.Sprintf("%d %ss", n, noun)
	}
}

// longestList is how many items a sentence can hold and stay readable.
const longestList = 6

// Agree returns the form of a word that goes with a number of things, such as "is" or "are".
func Agree(n int, one, several string) string {
	if n == 1 {
		return one
	}
	return several
}

// List returns "a, b and c", and counts the tail of a long list.
func List(items []string) string {
	switch n := len(items); {
	case n <= 1:
		return strings.Join(items, "")
	case n > longestList:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:longestList-1], ", "), n-longestList+1)
	default:
		return strings.Join(items[:n-1], ", ") + " and " + items[n-1]
	}
}

// CompareNames orders names as people do: node2 comes before node10.
func CompareNames(a, b string) int {
	for restA, restB := a, b; restA != "" && restB != ""; {
		var partA, partB string
		partA, restA = cutPart(restA)
		partB, restB = cutPart(restB)
		if isDigit(partA[0]) && isDigit(partB[0]) && len(partA) != len(partB) {
			return len(partA) - len(partB)
		}
		if partA != partB {
			return strings.Compare(partA, partB)
		}
	}
	return len(a) - len(b)
}

// cutPart splits off a leading run of digits, or else one byte.
func cutPart(text string) (part, rest string) {
	end := 1
	for isDigit(text[0]) && end < len(text) && isDigit(text[end]) {
		end++
	}
	return text[:end], text[end:]
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }
