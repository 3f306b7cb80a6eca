package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/probemesh/probemesh/internal/base/each"
)

// parseJSON takes valid JSON, of which the YAML parser refuses \/ and an escaped emoji.
func parseJSON(file string, text []byte) ([]Value, error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	// read has the values whose list or mapping is still open, and open where each of those begins in it.
	var read []node
	var open []int
	for line := int32(1); ; {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil { // The text has ended.
			return each.Where([]Value{{file, &read[0]}}, Value.Present), nil
		}
		line += int32(bytes.Count(text[start:decoder.InputOffset()], []byte("\n")))
		if token == json.Delim('}') || token == json.Delim(']') {
			last := open[len(open)-1]
			read[last].content = slices.Clone(read[last+1:])
			read, open = read[:last+1], open[:len(open)-1]
			continue
		}
		if len(open) >= deepest {
			return nil, tooDeep(file, int(line))
		}
		n := nodeOf(token, line)
		if n.kind != yaml.ScalarNode {
			open = append(open, len(read))
		}
		read = append(read, n)
	}
}

func nodeOf(token json.Token, line int32) node {
	switch token {
	case json.Delim('{'):
		return node{kind: yaml.MappingNode, line: line, tag: "!!map"}
	case json.Delim('['):
		return node{kind: yaml.SequenceNode, line: line, tag: "!!seq"}
	case nil:
		return node{kind: yaml.ScalarNode, line: line, tag: "!!null"}
	default:
		return node{kind: yaml.ScalarNode, line: line, tag: "!!str", value: fmt.Sprint(token)}
	}
}
