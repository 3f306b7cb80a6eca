package trust

import (
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFolder(t *testing.T) (dir, operatorPath, agentPath string) {
	t.Helper()
	dir = t.TempDir()
	operatorPath, agentPath, err := Init(dir)
	if err != nil {
		t.Fatal(err)
	}
	return dir, operatorPath, agentPath
}

func TestNeighbouringStepsAcceptEachOther(t *testing.T) {
	dir, operatorPath, agentPath := newFolder(t)
	operators, agents := []Operator{must(LoadOperator(operatorPath))}, []Agent{must(LoadAgent(agentPath))}
	var last Rotation
	for _, step := range []Step{Add, Use, Drop} {
		last = must(Rotate(dir, step))
		operators, agents = append(operators, must(LoadOperator(operatorPath))), append(agents, must(LoadAgent(agentPath)))
	}
	for i, operator := range operators {
		for j, agent := range agents {
			// An operator with both tokens reaches any agent; one with a single token, those that use it.
			want := operator.spare != nil || operator.Agent().Token() == agent.Token()
			if !want && max(i-j, j-i) <= 1 {
				t.Errorf("steps %d and %d are next to each other, and share no token in use", i, j)
			}
			if !want {
				continue
			}
			if err := errors.Join(handshake(operator.Identity().DialAgent(), agent.Identity().Serve())); err != nil {
				t.Errorf("the operator at step %d, an agent at step %d: %v", i, j, err)
			}
		}
	}
	if slices.Contains(agents[3].Identity().Fingerprints(), agents[0].Fingerprint()) {
		t.Error("the old token is still accepted")
	}
	if must(LoadOperator(last.Retired)).Token() != operators[0].Token() {
		t.Error("the old token is lost")
	}
}

func TestAStepIsRepeatedOrRefusedWithoutLoss(t *testing.T) {
	dir, operatorPath, agentPath := newFolder(t)
	read := func() string { return string(must(os.ReadFile(operatorPath))) + string(must(os.ReadFile(agentPath))) }
	for due, refused := range [][]Step{{Use, Drop}, {Drop}, {Add}} {
		step, before := []Step{Add, Use, Drop}[due], read()
		for _, wrong := range refused {
			if _, err := Rotate(dir, wrong); err == nil || !strings.Contains(err.Error(), "rotate "+string(step)) || read() != before {
				t.Errorf("%s when %s is due: got %v", wrong, step, err)
			}
		}
		// A step that was cut short between the two files leaves one of them as it was.
		unwritten := map[Step]string{Add: agentPath, Use: agentPath, Drop: operatorPath}[step]
		old := must(os.ReadFile(unwritten))
		must(Rotate(dir, step))
		whole := read()
		if err := os.WriteFile(unwritten, old, 0o600); err != nil {
			t.Fatal(err)
		}
		if must(Rotate(dir, step)); read() != whole {
			t.Errorf("%s gave another result the second time", step)
		}
	}
	for _, entry := range must(os.ReadDir(dir)) {
		if mode := must(entry.Info()).Mode(); mode != 0o600 || strings.HasPrefix(entry.Name(), ".") {
			t.Errorf("%s is left with mode %v", entry.Name(), mode)
		}
	}
}

func TestRotateKeepsAnotherMeshsAgentToken(t *testing.T) {
	dir, _, agentPath := newFolder(t)
	if err := os.Rename(write(t, agentToken), agentPath); err != nil {
		t.Fatal(err)
	}
	if _, err := Rotate(dir, Add); err == nil || must(LoadAgent(filepath.Join(dir, AgentFile))).Token() != agentToken {
		t.Errorf("got %v, want a refusal that keeps the file", err)
	}
}

func TestServerRefusesADroppedToken(t *testing.T) {
	old, fresh := NewOperator(), NewOperator()
	server := old.Agent().Identity()
	config := server.Serve()
	server.Replace(fresh.Agent().Identity())
	client := old.Identity().DialAgent()
	client.VerifyConnection = func(tls.ConnectionState) error { return nil }
	if _, err := handshake(client, config); !errors.Is(err, ErrOtherMesh) {
		t.Errorf("got %v, want %v", err, ErrOtherMesh)
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		operatorToken, "# prod\r\n" + operatorToken + "\r\n" + operatorToken + " next\r\n", operatorToken + " " + operatorToken,
		strings.Repeat(operatorToken+"\n", 3), agentToken, " \n#",
	} {
		f.Add(seed)
	}
	secret := strings.TrimPrefix(operatorToken, operatorPrefix)[:12]
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseFile(text, ParseOperator)
		switch {
		case err != nil && strings.Contains(err.Error(), secret):
			t.Errorf("the error quotes the token: %v", err)
		case err == nil && (len(file.used.seed) != secretSize || !IsTokenFile([]byte(text))):
			t.Errorf("%q is read wrongly", text)
		}
		if strings.Contains(Redact(text), operatorToken) {
			t.Errorf("%q is not redacted", text)
		}
	})
}
