package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// jsonTree returns nil unless the text is JSON, of which the YAML parser refuses \/ and an escaped emoji.
func jsonTree(text []byte) *yaml.Node {
	if !json.Valid(text) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	open, line := []*yaml.Node{{Kind: yaml.DocumentNode}}, 1
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil { // The text has ended.
			return open[0].Content[0]
		}
		line += bytes.Count(text[start:decoder.InputOffset()], []byte("\n"))
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		parent, node := open[len(open)-1], &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Line: line}
		switch token {
		case json.Delim('{'):
			node.Kind, node.Tag, open = yaml.MappingNode, "!!map", append(open, node)
		case json.Delim('['):
			node.Kind, node.Tag, open = yaml.SequenceNode, "!!seq", append(open, node)
		case nil:
			node.Tag = "!!null"
		default:
			node.Value = fmt.Sprint(token)
		}
		parent.Content = append(parent.Content, node)
	}
}
