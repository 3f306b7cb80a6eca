package trust

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/probemesh/probemesh/internal/textfile"
)

// The names of the files that Init writes.
const (
	OperatorFile = "operator.token"
	AgentFile    = "agent.token"
)

const largestTokenFile = 64 << 10

// LoadOperator reads an operator token from a file.
func LoadOperator(path string) (Operator, error) { return load(path, OperatorFile, ParseOperator) }

// LoadAgent reads an agent token from a file.
func LoadAgent(path string) (Agent, error) { return load(path, AgentFile, ParseAgent) }

func load[Credential any](path, usualName string, parse func(string) (Credential, error)) (Credential, error) {
	var none Credential
	advice := fmt.Sprintf("give --token-file the %s that `probemeshctl init` wrote", usualName)
	switch {
	case path == "":
		return none, errors.New("no token: " + advice)
	case strings.Contains(path, operatorPrefix) || strings.Contains(path, agentPrefix):
		return none, errors.New("--token-file takes the name of a file, not the token itself")
	}
	text, err := textfile.Read(path, largestTokenFile)
	if err != nil {
		return none, fmt.Errorf("token file %s: %w; %s", path, err, advice)
	}
	credential, err := parse(strings.TrimSpace(string(text)))
	if err != nil {
		return none, fmt.Errorf("token file %s: %w", path, err)
	}
	return credential, nil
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
