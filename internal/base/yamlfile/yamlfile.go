// Package yamlfile reads YAML and JSON as a tree whose every value knows its file and line.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/MakeNowJust/heredoc"
	"go.yaml.in/yaml/v3"
)

// MostAliased bounds the values that a document's aliases may stand for.
const MostAliased = 1_000_000

// Parse returns the documents of a text that are not empty. Its errors begin with the file's name.
func Parse(file string, text []byte) ([]Value, error) {
	if root := (Value{file, jsonTree(text)}); root.Present() {
		return []Value{root}, nil
	}
	var documents []Value
	flush := heredoc.Doc("\n" + string(text)) // YAML takes an indented "---" for text.
	for decoder := yaml.NewDecoder(strings.NewReader(flush)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, syntaxError(file, flush, err)
		}
		root := Value{file, &document}.child(document.Content[0])
		if _, err := (&checker{file: file, sizes: map[*yaml.Node]int{}}).check(&document); err != nil {
			return nil, err
		}
		if root.Present() {
			documents = append(documents, root)
		}
	}
}

var lineOfError = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)

func syntaxError(file, text string, err error) error {
	message := err.Error()
	if match := lineOfError.FindStringSubmatch(message); match != nil {
		if message = message[len(match[0]):]; match[1] != "" {
			file += ":" + match[1]
		}
	}
	if strings.HasPrefix(message, "unknown anchor") { // The name that it quotes may be a password.
		message = "a value that begins with * names no anchor"
	}
	if strings.Contains(message, "cannot start any token") && strings.Contains(text, "\n\t") {
		message += " (YAML is indented with spaces, and the file has tabs)"
	}
	return fmt.Errorf("%s: not valid YAML or JSON: %s; check the indentation, quotes and brackets near there", file, message)
}

// checker refuses aliases that expand without bound.
type checker struct {
	file    string
	sizes   map[*yaml.Node]int // of the anchored nodes that are complete
	aliased int
}

// check returns how many values a node stands for.
func (c *checker) check(node *yaml.Node) (size int, err error) {
	if node.Kind == yaml.AliasNode {
		size, complete := c.sizes[node.Alias]
		if c.aliased += size; !complete || c.aliased > MostAliased {
			return 0, Value{c.file, node}.Errorf("its aliases stand for more than the limit of %d values; write them out", MostAliased)
		}
		return size, nil
	}
	for _, child := range node.Content {
		within, err := c.check(child)
		if err != nil {
			return 0, err
		}
		size += within
	}
	if node.Anchor != "" {
		c.sizes[node] = size + 1
	}
	return size + 1, nil
}
