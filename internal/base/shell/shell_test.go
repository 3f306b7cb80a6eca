package shell

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/probemesh/probemesh/internal/base/words"
)

func TestUsualCommandsStayReadable(t *testing.T) {
	for want, command := range map[string]Command{
		"`ip neigh del 2001:db8::1 dev eth0.100`": {"ip", "neigh", "del", "2001:db8::1", "dev", "eth0.100"},
		"`ssh 'ssh://CORP\\ann@[::1]:22'`":        {"ssh", `ssh://CORP\ann@[::1]:22`},
		"`ls 'e$(id)' ''`":                        {"ls", "e$(id)", ""},
		"`ls -l a b`":                             Command{"ls", "-l"}.Operands("a", "b"),
		"`ls -l -- a -b`":                         Command{"ls", "-l"}.Operands("a", "-b"),
	} {
		if got := command.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// Each ASCII character is tried alone, doubled and within a word. bash is interactive, as the
// operator's is, so that it expands history.
func TestShellsGetTheWordsBack(t *testing.T) {
	texts := []string{"", "e$(id)", "a`id`b", `a'\$(id)`, "a'!b", "{a,b}", "~root", "=ls", "##[error]", "a\nid", "é", "\xff", "a\u202eb", "a\u00a0b", "-\x011", "%s`"}
	for r := rune(1); r < 128; r++ {
		if texts = append(texts, "a"+string(r)+"b"); r != '\n' { // A shell drops a last newline, which no name has.
			texts = append(texts, string(r), string(r)+string(r))
		}
	}
	var script strings.Builder
	for _, text := range texts {
		quoted := Quote(text)
		if words.Clean(quoted) != quoted || strings.Contains(quoted, "`") {
			t.Errorf("%s would not last in a sentence", quoted)
		}
		script.WriteString(`printf '%s\000' ` + quoted + "\n")
	}
	for _, shell := range [][]string{{"sh"}, {"bash", "--norc", "--noediting", "-i"}} {
		cmd := exec.CommandContext(t.Context(), shell[0], shell[1:]...)
		cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), []string{"HISTFILE="}, strings.NewReader(script.String())
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // It must not take the terminal.
		got, err := cmd.Output()
		if want := strings.Join(texts, "\x00") + "\x00"; err != nil || string(got) != want {
			t.Errorf("%s: %v\ngot  %q\nwant %q", shell[0], err, got, want)
		}
	}
}
