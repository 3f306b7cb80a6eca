package yamlfile

import "go.yaml.in/yaml/v3"

// node is what readers need of a yaml.Node, in a third of its size.
type node struct {
	kind       yaml.Kind
	line       int32
	tag, value string
	content    []node // of a mapping, each key and then its value
}

// compactor turns the parser's trees into nodes, and lets go of them as it does. It takes only those
// that a checker has passed.
type compactor struct{ anchored map[*yaml.Node]node }

func (c compactor) compact(parsed *yaml.Node) node {
	if parsed.Kind == yaml.AliasNode {
		return c.anchored[parsed.Alias]
	}
	n := node{kind: parsed.Kind, line: int32(parsed.Line), tag: parsed.Tag, value: parsed.Value, content: make([]node, len(parsed.Content))}
	for i, child := range parsed.Content {
		n.content[i], parsed.Content[i] = c.compact(child), nil
	}
	if parsed.Anchor != "" {
		c.anchored[parsed] = n
	}
	return n
}
