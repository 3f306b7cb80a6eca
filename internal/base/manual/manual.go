// Package manual makes a program's man page, and its part of docs/commands.md, from its cobra
// commands, and keeps the manual's other generated sections current. Only tests import it, so it adds
// nothing to the programs.
package manual

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// topic is what the manual says of one command.
type topic struct {
	path, summary, usage string
	description          []paragraph
	example              string
	options              []option
	borrowed             []borrowing
}

type paragraph struct {
	text     string
	verbatim bool
}

// option is a flag as --help shows it.
type option struct{ name, syntax, meaning string }

// borrowing names the flags that an earlier command has explained already.
type borrowing struct {
	from  string
	names []string
}

// describe returns the topic of root, and then those of the commands below it.
func describe(root *cobra.Command) []topic {
	explainedBy := map[option]string{}
	var topics []topic
	for _, cmd := range family(root) {
		t := topic{
			path: cmd.CommandPath(), summary: cmd.Short, usage: cmd.UseLine(),
			description: paragraphs(cmd.Long), example: unindent(cmd.Example),
		}
		if !cmd.Runnable() {
			t.usage = t.path + " COMMAND"
		}
		for _, o := range options(cmd) {
			if from, explained := explainedBy[o]; explained {
				t.borrow(from, o.name)
			} else {
				explainedBy[o] = t.path
				t.options = append(t.options, o)
			}
		}
		topics = append(topics, t)
	}
	return topics
}

func (t *topic) borrow(from, name string) {
	i := slices.IndexFunc(t.borrowed, func(b borrowing) bool { return b.from == from })
	if i < 0 {
		i, t.borrowed = len(t.borrowed), append(t.borrowed, borrowing{from: from})
	}
	t.borrowed[i].names = append(t.borrowed[i].names, name)
}

func family(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, family(child)...)
		}
	}
	return all
}

func options(cmd *cobra.Command) (all []option) {
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		// Only pflag knows which placeholder and default it shows, and it shows only whole sets.
		var alone pflag.FlagSet
		alone.AddFlag(flag)
		syntax, meaning, _ := strings.Cut(strings.TrimSpace(alone.FlagUsages()), "  ")
		all = append(all, option{"--" + flag.Name, syntax, strings.TrimSpace(meaning)})
	})
	return all
}

const indent = "  "

func paragraphs(text string) (all []paragraph) {
	for block := range strings.SplitSeq(text, "\n\n") {
		if block != "" {
			all = append(all, paragraph{unindent(block), strings.HasPrefix(block, indent)})
		}
	}
	return all
}

func unindent(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, indent), "\n"+indent, "\n")
}
