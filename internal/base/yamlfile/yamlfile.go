// Package yamlfile reads YAML and JSON as a tree whose every value knows its file and line.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/MakeNowJust/heredoc"
	"go.yaml.in/yaml/v3"

	"github.com/probemesh/probemesh/internal/base/memory"
)

// largeText is the size from which a text can take hundreds of megabytes to parse.
const largeText = 4 << 20

// Parse returns the documents of a text that are not empty. Its errors begin with the file's name.
func Parse(file string, text []byte) ([]Value, error) {
	if len(text) >= largeText {
		memory.CollectSooner()
	}
	isJSON := json.Valid(text)
	if isTooLarge(text, isJSON) {
		return nil, fmt.Errorf("%s: %w", file, ErrTooManyValues)
	}
	if isJSON {
		return parseJSON(file, text)
	}
	limits, trees := &checker{file: file, anchored: map[*yaml.Node]extent{}}, compactor{map[*yaml.Node]node{}}
	var documents []Value
	if first, _ := utf8.DecodeRune(text); unicode.IsSpace(first) { // YAML takes an indented "---" for text.
		text = []byte(heredoc.Doc("\n" + string(text)))
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, syntaxError(file, text, err)
		}
		if _, err := limits.check(&document, 0); err != nil {
			return nil, err
		}
		if root := (Value{file, new(trees.compact(document.Content[0]))}); root.Present() {
			documents = append(documents, root)
		}
	}
}

var lineOfError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func syntaxError(file string, text []byte, err error) error {
	message := err.Error()
	if match := lineOfError.FindStringSubmatch(message); match != nil {
		if message = message[len(match[0]):]; match[1] != "" {
			file += ":" + match[1]
		}
	}
	if strings.HasPrefix(message, "unknown anchor") { // The name that it quotes may be a password.
		message = "a value that begins with * names no anchor"
	}
	if strings.Contains(message, "cannot start any token") && bytes.Contains(text, []byte("\n\t")) {
		message += " (YAML is indented with spaces, and the file has tabs)"
	}
	return fmt.Errorf("%s: not valid YAML or JSON: %s; check the indentation, quotes and brackets near there", file, message)
}
