package manual

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// Prose names commands and flags too. For those, the programs are asked for --help.
func TestCommandLinesAreKnown(t *testing.T) {
	p := programs{folder: filepath.Dir(lab.New(t).CtlPath()), helps: map[string]help{}}

	t.Run("in the manual", func(t *testing.T) {
		for name, page := range readPages(t) {
			for _, unknown := range p.unknownIn(t, page) {
				t.Errorf("%s: there is no `%s`", name, unknown)
			}
		}
	})

	t.Run("mistakes are noticed", func(t *testing.T) {
		got := p.unknownIn(t, parsePage([]byte("Run `probemeshctl chek`.\n```sh\n"+`
$ bin/probemeshctl matrix --port=1 -o json --prot 2 | jq --raw-output . # --comment
cat hosts | probemeshctl plan --inventory - \
  --join 192.0.2.1
sudo A=b probemesh-agent --join 192.0.2.1
  -Z
journalctl -u probemesh-server --follow
probemesh-server --mesh 192.0.2.1 --profile k3s
`+"```")))
		want := []string{
			"probemeshctl chek", "probemeshctl matrix --prot", "probemeshctl plan --join",
			"probemesh-agent -Z", "probemesh-server --profile",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

var (
	// A command goes on after a backslash, and in folded YAML on a line that begins with a flag.
	continuation = regexp.MustCompile(`\\\n|\n *(--?\pL)`)
	// A program's name where a command begins, and its words up to an operator or a comment.
	commandLine = regexp.MustCompile(`(?m)(?:^|[|;&(]|\$ | -- |- |: |ExecStart=) *(?:sudo +|\w+=\S+ +)*(?:\S*/)?` +
		`(probemeshctl|probemesh-agent|probemesh-server) +([^|;&()<>#\n]*)`)

	commandWord = regexp.MustCompile(`^[a-z][a-z-]*$`)
	flagWord    = regexp.MustCompile(`^(--[a-z][a-z0-9-]*|-[a-zA-Z])`)

	listedCommands = regexp.MustCompile(`(?s)\nAvailable Commands:(\n.*?)\n\n`)
	listedCommand  = regexp.MustCompile(`\n  (\S+)`)
	listedFlag     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`)
)

// programs are the real binaries.
type programs struct {
	folder string
	helps  map[string]help // by command
}

// help is what a command says that it takes.
type help struct{ commands, flags []string }

func (p programs) unknownIn(t *testing.T, page page) (unknown []string) {
	t.Helper()
	for _, code := range page.code {
		for _, line := range commandLine.FindAllStringSubmatch(continuation.ReplaceAllString(code, " $1"), -1) {
			unknown = append(unknown, p.unknown(t, line[1], strings.Fields(line[2]))...)
		}
	}
	return unknown
}

// unknown returns the subcommand or the flags among words that a command lacks, each after the command.
func (p programs) unknown(t *testing.T, command string, words []string) (unknown []string) {
	t.Helper()
	known := p.help(t, command)
	if len(known.commands) > 0 && len(words) > 0 && !strings.HasPrefix(words[0], "-") {
		switch {
		case slices.Contains(known.commands, words[0]):
			return p.unknown(t, command+" "+words[0], words[1:])
		case commandWord.MatchString(words[0]):
			return []string{command + " " + words[0]}
		default: // a placeholder, or a drawing
			return nil
		}
	}
	flags := slices.Clone(known.flags)
	for _, subcommand := range known.commands { // Prose speaks of `probemeshctl --ssh`, with no command.
		flags = append(flags, p.help(t, command+" "+subcommand).flags...)
	}
	for _, word := range words {
		if flag := flagWord.FindString(strings.TrimPrefix(word, "[")); flag != "" && !slices.Contains(flags, flag) {
			unknown = append(unknown, command+" "+flag)
		}
	}
	return unknown
}

func (p programs) help(t *testing.T, command string) help {
	t.Helper()
	h, asked := p.helps[command]
	if asked {
		return h
	}
	words := strings.Fields(command)
	cmd := exec.CommandContext(t.Context(), filepath.Join(p.folder, words[0]), append(words[1:], "--help")...)
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0"}
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s --help: %v", command, err)
	}
	for _, listed := range listedCommand.FindAllStringSubmatch(listedCommands.FindString(string(printed)), -1) {
		h.commands = append(h.commands, listed[1])
	}
	for _, listed := range listedFlag.FindAllStringSubmatch(string(printed), -1) {
		h.flags = append(h.flags, listed[1:]...)
	}
	p.helps[command] = h
	return h
}

func TestMakeTargetsExist(t *testing.T) {
	makefile, err := fs.ReadFile(repository, "Makefile")
	if err != nil {
		t.Fatal(err)
	}
	target := regexp.MustCompile(`(?m)^make ([a-z-]+)`)
	for name, page := range readPages(t) {
		for _, named := range target.FindAllStringSubmatch(strings.Join(page.code, "\n"), -1) {
			if !strings.Contains(string(makefile), "\n"+named[1]+":") {
				t.Errorf("%s: there is no `%s`", name, named[0])
			}
		}
	}
}
