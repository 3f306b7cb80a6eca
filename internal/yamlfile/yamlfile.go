// Package yamlfile reads YAML and JSON as a tree whose every value knows its file and line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MostAliased bounds the values that a document's aliases may stand for.
const MostAliased = 1_000_000

// Parse returns the documents of a text that are not empty. Its errors begin with the file's name.
func Parse(file string, text []byte) ([]Value, error) {
	var documents []Value
	for decoder := yaml.NewDecoder(bytes.NewReader(dedent(withoutJSONEscapes(text)))); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, syntaxError(file, err)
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

func syntaxError(file string, err error) error {
	message := err.Error()
	if match := lineOfError.FindStringSubmatch(message); match != nil {
		if message = message[len(match[0]):]; match[1] != "" {
			file += ":" + match[1]
		}
	}
	if strings.HasPrefix(message, "unknown anchor") { // The name that it quotes may be a password.
		message = "a value that begins with * names no anchor"
	}
	return fmt.Errorf("%s: not valid YAML or JSON: %s; check the indentation, quotes and brackets near there", file, message)
}

// dedent removes the indentation that all lines share, which would hide the "---" between documents.
func dedent(text []byte) []byte {
	var shared []byte
	first := true
	for line := range bytes.Lines(text) {
		content := bytes.TrimLeft(line, " \t")
		if len(bytes.TrimSpace(content)) == 0 || content[0] == '#' {
			continue
		}
		if first {
			shared, first = line[:len(line)-len(content)], false
		}
		for !bytes.HasPrefix(line, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	if len(shared) == 0 {
		return text
	}
	var flush []byte
	for line := range bytes.Lines(text) {
		flush = append(flush, bytes.TrimPrefix(line, shared)...)
	}
	return flush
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
