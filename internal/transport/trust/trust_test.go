package trust

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// The tokens of format 1 for the seed 0, 1, 2 ... 31. Every release must derive the same keys from them.
const (
	operatorToken = "probemesh-operator-1.AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh-RJn6K"
	agentToken    = "probemesh-agent-1.ORx1yclLV_FTjG98E3FAVFhS_ZzJgEkoEkz8fQbYD0bMTqK_VmIMLOSd9VF1wa90wvV6L8WX5UecVXrovebOW0sPG7Y"
	gossipKey     = "85c9eeb04e6470845af4edcaa15821a4466862b13e411239d7ad9406aeccb0be"
	agentKey      = "86b14616946dcfa39318ec90b35ea97b29c39e4731a106dcd8098cd31531e4ae"
)

func TestReleasedTokensKeepTheirKeys(t *testing.T) {
	operator, err1 := ParseOperator(operatorToken)
	agent, err2 := ParseAgent(agentToken)
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	if operator.Agent().Token() != agentToken || hex.EncodeToString(agent.GossipKey()) != gossipKey || hex.EncodeToString(public(agent.key())) != agentKey {
		t.Error("the derivation has changed, which would split every running mesh")
	}
	if bytes.Contains(append(agent.secret, agent.operator...), operator.seed) {
		t.Error("the agent token holds the operator's seed")
	}
}

func TestLoadReadsTokensAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(operatorToken + "\r\n")
	for name, text := range map[string]string{
		"bare": operatorToken, "CRLF": operatorToken + "\r\n", "BOM": "\ufeff" + operatorToken, "indented": "\n  " + operatorToken + " \n\n", "UTF-16": utf16,
	} {
		if got, err := LoadOperator(write(t, text)); err != nil || got.Token() != operatorToken {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLoadSaysWhatIsWrongAndKeepsTheSecret(t *testing.T) {
	secret := strings.TrimPrefix(operatorToken, operatorPrefix)[:20]
	for path, want := range map[string]string{
		"":                                 "no token",
		filepath.Join(t.TempDir(), "none"): "no such file",
		t.TempDir():                        "is a directory",
		operatorToken:                      "not the token itself",
		write(t, ""):                       "not a probemesh token",
		write(t, agentToken):               "use operator.token",
		write(t, operatorToken[:len(operatorToken)-3]):                               "damaged",
		write(t, strings.Replace(operatorToken, secret, strings.ToLower(secret), 1)): "damaged",
		write(t, strings.Repeat("x", largestTokenFile+1)):                            "larger than",
	} {
		if _, err := LoadOperator(path); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("got %v, want an error with %q and without the token", err, want)
		}
	}
	if _, err := LoadAgent(write(t, operatorToken)); !errors.Is(err, errOperatorToken) {
		t.Errorf("an agent took the operator token: %v", err)
	}
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestInitWritesBothOrNeither(t *testing.T) {
	dir := t.TempDir()
	operatorPath, agentPath, err := Init(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{operatorPath, agentPath} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", path, info.Mode(), err)
		}
	}
	before, _ := os.ReadFile(agentPath)
	if err := os.Remove(operatorPath); err != nil {
		t.Fatal(err)
	}
	_, _, err = Init(dir)
	after, _ := os.ReadFile(agentPath)
	if _, statErr := os.Stat(operatorPath); err == nil || statErr == nil || !bytes.Equal(before, after) {
		t.Errorf("beside an old agent token, Init gave %v and changed the folder", err)
	}
}

func handshake(client, server *tls.Config) (clientErr, serverErr error) {
	a, b := net.Pipe()
	done := make(chan error)
	go func() {
		defer b.Close()
		done <- tls.Server(b, server).Handshake()
	}()
	conn := tls.Client(a, client)
	clientErr = conn.Handshake()
	a.Close()
	return clientErr, <-done
}

func TestClocksYearsApart(t *testing.T) {
	operator := NewOperator()
	client, server := operator.Identity().DialAgent(), operator.Agent().Identity().Serve()
	client.Time = func() time.Time { return time.Unix(0, 0).AddDate(-1, 0, 0) }
	server.Time = func() time.Time { return time.Now().AddDate(80, 0, 0) }
	if err := errors.Join(handshake(client, server)); err != nil {
		t.Error(err)
	}
}

func TestServerRefusesAStrangerWhoDoesNotCheck(t *testing.T) {
	stranger := NewOperator().Identity().DialAgent()
	stranger.VerifyConnection = nil
	if _, err := handshake(stranger, NewOperator().Agent().Identity().Serve()); !errors.Is(err, ErrOtherMesh) {
		t.Errorf("got %v, want %v", err, ErrOtherMesh)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{operatorToken, agentToken, operatorPrefix, agentPrefix + "AAAA"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, operatorErr := ParseOperator(text)
		agent, agentErr := ParseAgent(text)
		if agentErr == nil && (operatorErr == nil || len(agent.GossipKey()) != secretSize) {
			t.Errorf("%q is read wrongly", text)
		}
	})
}
