package spec

import (
	"fmt"
	"strings"

	"github.com/probemesh/probemesh/internal/base/words"
)

// suggest says what to write in place of an unknown word.
func suggest(word string, known []string) string {
	if meant, near := words.Nearest(word, known); near {
		return fmt.Sprintf("did you mean %s?", meant)
	}
	return "use one of " + strings.Join(known, ", ")
}
