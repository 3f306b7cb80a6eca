package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/probemesh/probemesh/internal/base/textfile"
)

// The names of the files that Init writes.
const (
	OperatorFile = "operator.token"
	AgentFile    = "agent.token"
)

const largestTokenFile = 64 << 10

// A label follows the second token of a file, and tells how far a rotation has come.
type label string

const (
	unlabelled label = ""
	next       label = "next"
	previous   label = "previous"
)

// contents is what a token file holds: the token in use, and during a rotation a spare.
type contents[Credential any] struct {
	used  Credential
	spare *Credential
	label label
}

// LoadOperator reads operator.token.
func LoadOperator(path string) (Operator, error) {
	file, err := load(path, OperatorFile, ParseOperator)
	file.used.spare = file.spare
	return file.used, err
}

// LoadAgent reads agent.token.
func LoadAgent(path string) (Agent, error) {
	file, err := load(path, AgentFile, ParseAgent)
	file.used.spare = file.spare
	return file.used, err
}

func load[Credential any](path, usualName string, parse func(string) (Credential, error)) (file contents[Credential], err error) {
	advice := fmt.Sprintf("give --token-file the %s that `probemeshctl init` wrote", usualName)
	switch {
	case path == "":
		return file, errors.New("no token: " + advice)
	case strings.Contains(path, operatorPrefix) || strings.Contains(path, agentPrefix):
		return file, errors.New("--token-file takes the name of a file, not the token itself")
	}
	text, err := textfile.Read(path, largestTokenFile)
	if err != nil {
		return file, fmt.Errorf("token file %s: %w; %s", path, err, advice)
	}
	if file, err = parseFile(string(text), parse); err != nil {
		return file, fmt.Errorf("token file %s: %w", path, err)
	}
	return file, nil
}

var (
	errThirdToken = errors.New("a file holds one token, or two during a rotation; remove the others")
	errTrailer    = errors.New("something follows the token; give each token a line of its own")
)

func parseFile[Credential any](text string, parse func(string) (Credential, error)) (contents[Credential], error) {
	var file contents[Credential]
	count := 0
	for number, line := range tokenLines(text) {
		fields := strings.Fields(line)
		credential, err := parse(fields[0])
		trailer := label(strings.Join(fields[1:], " "))
		switch count++; {
		case err != nil:
		case trailer != unlabelled && trailer != next && trailer != previous:
			err = errTrailer
		case count == 1:
			file.used = credential
		case count == 2:
			file.spare, file.label = &credential, trailer
		default:
			err = errThirdToken
		}
		if err != nil {
			return contents[Credential]{}, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if count == 0 {
		return file, errNotToken
	}
	return file, nil
}

// tokenLines yields the lines that are neither blank nor comments, with their numbers.
func tokenLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
			line, _, _ = strings.Cut(line, "#")
			if line = strings.TrimSpace(line); line != "" && !yield(i+1, line) {
				return
			}
		}
	}
}

// Init writes the tokens of a new mesh into dir. It writes both or neither, and overwrites nothing.
func Init(dir string) (operatorPath, agentPath string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", "", fmt.Errorf("%w; name a folder that you can write to", err)
	}
	operator := NewOperator()
	operatorPath, agentPath = filepath.Join(dir, OperatorFile), filepath.Join(dir, AgentFile)
	if err := create(operatorPath, operator.Token()); err != nil {
		return "", "", err
	}
	if err := create(agentPath, operator.Agent().Token()); err != nil {
		return "", "", errors.Join(err, os.Remove(operatorPath))
	}
	return operatorPath, agentPath, nil
}

func create(path, token string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a mesh may depend on it; keep using it, or name another folder", path)
	}
	if err != nil {
		return fmt.Errorf("%w; name a folder that you can write to", err)
	}
	_, err = fmt.Fprintln(file, token)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
