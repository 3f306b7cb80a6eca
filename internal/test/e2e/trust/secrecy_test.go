package trust

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func TestTokensAreShownNowhere(t *testing.T) {
	l := lab.NewPlain(t, 2)
	l.StartMesh("--log-level", "debug")
	daemons := []*lab.Process{l.Node(1).Agent(), l.Node(2).Agent(), l.Node(1).StartServer("--log-level", "debug")}
	files := []string{trust.OperatorFile, trust.AgentFile}
	tokens := []string{operator(l).Token(), operator(l).Agent().Token()}

	var shown []string
	see := func(r lab.Result) { shown = append(shown, r.Stdout+r.Stderr) }
	see(l.Operator.Ctl("--server", l.Seed).Run("matrix", "--port", "6443", "-o", "json").WantStatus(0))
	see(l.Ctl().Run("nodes").WantStatus(0))
	for _, folder := range processes(l) {
		shown = append(shown, string(must(os.ReadFile(folder+"/cmdline"))), string(must(os.ReadFile(folder+"/environ"))))
	}
	if len(shown) != 2+2*len(daemons) {
		t.Errorf("found the processes %v, want %d", processes(l), len(daemons))
	}

	// A token, or its file, in the wrong place.
	for i, token := range tokens {
		see(l.Operator.Run(l.AgentPath(), token).WantStatus(2))
		see(l.Operator.Run(l.AgentPath(), "--token-file", token).WantStatus(2))
		see(l.Operator.Run(l.CtlPath(), "rotate", token).WantStatus(2))
		for _, command := range [][]string{{"explain"}, {"plan", "--inventory"}, {"plan", "-f"}} {
			see(l.Operator.Run(l.CtlPath(), append(command, files[i])...).WantStatus(2))
		}
	}
	see(l.Operator.Run(l.CtlPath(), "rotate", "add").WantStatus(0))
	for i, file := range files {
		tokens = append(tokens, strings.Fields(read(l, file))[1])
		l.WriteFile(file, tokens[i]+" "+tokens[i]+"\n")
	}
	for _, daemon := range daemons {
		daemon.Signal(unix.SIGHUP)
		daemon.AwaitLog("keeping the old tokens")
		see(daemon.Stop())
	}

	for _, token := range tokens {
		_, secret, _ := strings.Cut(token, ".")
		for _, text := range shown {
			if strings.Contains(text, secret[:8]) || strings.Contains(text, secret[len(secret)-8:]) {
				t.Errorf("a token shows in:\n%s", text)
			}
		}
	}
}
