package inventory

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	// MostBytes bounds the size of one inventory. kubectl's JSON of 5,000 Nodes needs half of it.
	MostBytes = 256 << 20
	// These bound the formats that are read line by line.
	mostLines   = 1_000_000
	longestLine = 1 << 20
)

const giveLess = "give only the cluster's nodes, or a shorter form of them such as `kubectl get nodes -o wide` or CSV"

// withAdvice adds the next step to the error of a file that is too large.
func withAdvice(err error) error {
	if errors.Is(err, textfile.ErrTooLarge) || errors.Is(err, yamlfile.ErrTooManyValues) {
		return fmt.Errorf("%w; %s", err, giveLess)
	}
	return err
}

func (s source) parseYAML() ([]yamlfile.Value, error) {
	documents, err := yamlfile.Parse(s.name, s.text)
	return documents, withAdvice(err)
}

func (s source) checkLines() error {
	number := 0
	for line := range bytes.Lines(s.text) {
		number++
		switch {
		case number > mostLines:
			return fmt.Errorf("%s: it has more lines than the limit of %d; give only the cluster's nodes", s.name, mostLines)
		case len(line) > longestLine:
			return fmt.Errorf("%s:%d: the line is longer than the limit of %d bytes; put each host on a line of its own", s.name, number, longestLine)
		}
	}
	return nil
}
