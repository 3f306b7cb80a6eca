package yamlfile

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const (
	// MostValues bounds the keys and values of a text, each of which takes about 200 bytes while YAML is parsed.
	MostValues = 5_000_000
	// MostAliased bounds the values that a text's aliases may stand for.
	MostAliased = 1_000_000
	// mostAliasedBytes bounds the text of those values, which each reader goes through again.
	mostAliasedBytes = 256 << 20
	deepest          = 200
)

// ErrTooManyValues is for a text that exceeds MostValues. Its reader knows best what to leave out.
var ErrTooManyValues = fmt.Errorf("it has more keys and values, or more lines, than the limit of %d", MostValues)

// isTooLarge goes by punctuation, since the parser cannot be stopped within a document. For JSON and
// for YAML as programs write it, that is close to the number of values.
func isTooLarge(text []byte, isJSON bool) bool {
	count := func(marks ...string) (n int) {
		for _, mark := range marks {
			n += bytes.Count(text, []byte(mark))
		}
		return n
	}
	items := count(",", "[", "{", "- ", "-\n", "? ", "?\n")
	if !isJSON { // In {a, b}, each item is a key and a null.
		items += count(",", "{", "? ", "?\n")
	}
	quotedKeys := count(`":`) // In JSON, their values are among the items.
	plainKeys := count(": ", ":\n", ":\t", ":\r") - count(`": `, "\":\n", "\":\t", "\":\r")
	return max(items+quotedKeys+2*plainKeys, count("\n")) > MostValues
}

func tooDeep(file string, line int) error {
	return fmt.Errorf("%s:%d: it is nested deeper than the limit of %d levels; check the brackets and the indentation", file, line, deepest)
}

// extent is what a node stands for, with its aliases written out.
type extent struct{ values, bytes int }

func (e *extent) add(other extent) {
	e.values += other.values
	e.bytes += other.bytes
}

// checker refuses aliases that expand without bound, and nesting that no real file has.
type checker struct {
	file     string
	anchored map[*yaml.Node]extent // those that are complete
	aliased  extent
}

func (c *checker) check(node *yaml.Node, depth int) (extent, error) {
	if depth > deepest {
		return extent{}, tooDeep(c.file, node.Line)
	}
	if node.Kind == yaml.AliasNode {
		whole, complete := c.anchored[node.Alias]
		c.aliased.add(whole)
		switch {
		case !complete || c.aliased.values > MostAliased:
			return extent{}, fmt.Errorf("%s:%d: its aliases stand for more than the limit of %d values; write them out", c.file, node.Line, MostAliased)
		case c.aliased.bytes > mostAliasedBytes:
			return extent{}, fmt.Errorf("%s:%d: its aliases stand for more than the limit of %d bytes; repeat less", c.file, node.Line, mostAliasedBytes)
		}
		return whole, nil
	}
	whole := extent{1, len(node.Value)}
	for _, child := range node.Content {
		within, err := c.check(child, depth+1)
		if err != nil {
			return extent{}, err
		}
		whole.add(within)
	}
	if node.Anchor != "" {
		c.anchored[node] = whole
	}
	return whole, nil
}
