package manual

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark/ast"
)

// generatedCommands is the page that has the programs' help. Its blocks take no instructions.
const generatedCommands = "docs/commands.md"

// block is a block of code, with what the package comment lists as its instruction.
type block struct {
	section, language, text string
	instruction, argument   string
}

func newBlock(node ast.Node, source []byte, section string) block {
	b := block{section: section, text: string(node.Lines().Value(source))}
	if fenced, ok := node.(*ast.FencedCodeBlock); ok && fenced.Info != nil {
		language, rest, _ := strings.Cut(string(fenced.Info.Value(source)), " ")
		b.language = language
		b.instruction, b.argument, _ = strings.Cut(rest, "=")
	}
	return b
}

func (b block) runsInLab() bool {
	return b.instruction == "pipeline" || b.language == "sh" && (b.instruction == "" || b.instruction == "exit")
}

var (
	continuedLine = regexp.MustCompile(`\\\n|(\|)\n`)
	comment       = regexp.MustCompile(`(?m)(^| )#.*`)
)

// commands returns those of a shell script, each on one line.
func commands(script string) (lines []string) {
	for line := range strings.Lines(continuedLine.ReplaceAllString(comment.ReplaceAllString(script, ""), "$1 ")) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// This needs no lab, so it also holds where the examples are skipped for want of a program.
func TestEveryBlockIsTested(t *testing.T) {
	for name, page := range readPages(t) {
		_, hasLab := scenes[name]
		for i, b := range page.blocks {
			if name == generatedCommands && b.language == "" { // a synopsis
				continue
			}
			if err := tested(page.blocks, i, hasLab); err != nil {
				t.Errorf("%s, %q: %v:\n%s", name, b.section, err, b.text)
			}
		}
	}
}

func TestUntestedBlocksAreNoticed(t *testing.T) {
	for _, source := range []string{
		"    probemeshctl init",
		"```\nprobemeshctl init\n```",
		"```console\n$ probemeshctl init\n```",
		"```sh skip\nprobemeshctl init\n```",
		"```sh by=none_test.go\nprobemeshctl init\n```",
		"```sh by=LICENSE\nprobemeshctl init\n```",
		"```yaml file=unread.yaml\nversion: 1\n```\n```sh\nprobemeshctl init\n```",
		"```text output\nPASS\n```",
		"```text replay=clocks\nWhat no run printed\n```",
	} {
		if tested(parsePage([]byte(source)).blocks, 0, true) == nil {
			t.Errorf("this counts as tested:\n%s", source)
		}
	}
	if tested(parsePage([]byte("```sh\nprobemeshctl init\n```")).blocks, 0, false) == nil {
		t.Error("a command counts as tested on a page without a lab")
	}
}

// tested returns an error unless something runs or checks blocks[i].
func tested(blocks []block, i int, hasLab bool) error {
	b := blocks[i]
	switch {
	case b.runsInLab():
		if !hasLab {
			return errors.New("the page has no entry in scenes")
		}
	case b.instruction == "by":
		return runBy(b.argument, commands(b.text))
	case b.instruction == "file":
		reads := func(later block) bool { return later.runsInLab() && strings.Contains(later.text, b.argument) }
		if !slices.ContainsFunc(blocks[i+1:], reads) {
			return errors.New("no later command reads the file")
		}
	case b.instruction == "output":
		if i == 0 || !blocks[i-1].runsInLab() {
			return errors.New("no command comes before the output")
		}
	case b.instruction == "replay":
		printed, err := fs.ReadFile(repository, "internal/test/replay/testdata/"+b.argument+".txt")
		if err != nil {
			return err
		}
		return excerptOf(string(printed), b.text)
	case b.instruction != "drawing":
		return errors.New("no test runs this block; see the package comment")
	}
	return nil
}

var commandStart = regexp.MustCompile(`^(?:sudo )?(\S+)(?: ([a-z][a-z-]*)(?: |$))?`)

// runBy returns an error unless a file exists, and names the program and the verb of each command.
func runBy(file string, commands []string) error {
	source, err := fs.ReadFile(repository, file)
	if err != nil {
		return err
	}
	for _, command := range commands {
		start := commandStart.FindStringSubmatch(command)
		program, verb := path.Base(start[1]), start[2]
		if !strings.Contains(string(source), program) || !strings.Contains(string(source), verb) {
			return fmt.Errorf("%s does not run `%s %s`", file, program, verb)
		}
	}
	return nil
}

// These differ from run to run: IDs and times of runs, durations, rates and counts. Addresses, and
// ports with their protocols, do not.
var (
	runID    = regexp.MustCompile(`\b[0-9a-f]{16}\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)
	duration = regexp.MustCompile(`\b[\d.]+ ?(s|ms|µs)\b`)
	figure   = regexp.MustCompile(`^\d+(\.\d+)?%?[.,;]?$`)
)

func steady(text string) string {
	words := strings.Fields(duration.ReplaceAllString(runID.ReplaceAllString(text, "#"), "#"))
	for i, word := range words {
		words[i] = figure.ReplaceAllString(word, "#")
	}
	return strings.Join(words, " ")
}

// excerptOf returns an error unless the parts of shown, between its ellipses, were printed in that order.
func excerptOf(printed, shown string) error {
	rest := steady(printed)
	for part := range strings.SplitSeq(shown, "…") {
		var found bool
		if _, rest, found = strings.Cut(rest, steady(part)); !found {
			return fmt.Errorf("the output lacks %q; it is:\n%s", part, printed)
		}
	}
	return nil
}

func TestExcerpts(t *testing.T) {
	const printed = "FAIL  1 of 54 paths, 1.6 s\n\nn1 drops 8472/udp\n    from 192.0.2.3\n"
	for shown, fits := range map[string]bool{
		"FAIL 2 of 54 paths, 80 ms … from 192.0.2.3": true,
		"drops 8472/udp from":                        true,
		"drops … FAIL":                               false,
		"FAIL n1":                                    false,
		"drops 4789/udp":                             false,
		"from 192.0.2.4":                             false,
	} {
		if err := excerptOf(printed, shown); (err == nil) != fits {
			t.Errorf("%q: %v", shown, err)
		}
	}
}
