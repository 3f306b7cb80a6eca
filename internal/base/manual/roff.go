package manual

import (
	"fmt"
	"slices"
	"strings"
)

var programs = []string{"probemeshctl", "probemesh-agent", "probemesh-server"}

// manPage returns one page, in the format of man(7), for a program and all its commands.
func manPage(topics []topic) string {
	root := topics[0]
	var b strings.Builder
	b.WriteString(`.\" Written by "make manual" from the program's commands. Do not edit.` + "\n")
	fmt.Fprintf(&b, ".TH %s 1 \"\" probemesh \"probemesh manual\"\n", escapeRoff(strings.ToUpper(root.path)))
	b.WriteString(".nh\n.ad l\n") // A hyphenated flag cannot be searched for.
	fmt.Fprintf(&b, ".SH NAME\n%s \\- %s\n", escapeRoff(root.path), escapeRoff(root.summary))
	fmt.Fprintf(&b, ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n", bold(root.usage))
	writeDescription(&b, root)
	b.WriteString(".SH OPTIONS\n")
	writeOptions(&b, root)
	writeOption(&b, option{syntax: "-h, --help", meaning: "show the help"})
	writeOption(&b, option{syntax: "-v, --version", meaning: "show the version"})
	if len(topics) > 1 {
		b.WriteString(".SH COMMANDS\n")
	}
	for _, t := range topics[1:] {
		fmt.Fprintf(&b, ".SS \"%s\"\n", escapeRoff(t.usage))
		writeDescription(&b, t)
		writeVerbatim(&b, t.example)
		writeOptions(&b, t)
	}
	b.WriteString(".SH EXAMPLES\n")
	writeVerbatim(&b, root.example)
	others := slices.DeleteFunc(slices.Clone(programs), func(name string) bool { return name == root.path })
	for i, name := range others {
		others[i] = bold(name) + "(1)"
	}
	fmt.Fprintf(&b, ".SH SEE ALSO\n%s\n", strings.Join(others, ", "))
	return b.String()
}

func writeDescription(b *strings.Builder, t topic) {
	for _, p := range t.description {
		if p.verbatim {
			writeVerbatim(b, p.text)
		} else {
			fmt.Fprintf(b, ".PP\n%s\n", escapeRoff(p.text))
		}
	}
}

func writeVerbatim(b *strings.Builder, text string) {
	if text != "" {
		fmt.Fprintf(b, ".PP\n.RS 2\n.nf\n%s\n.fi\n.RE\n", escapeRoff(text))
	}
}

func writeOptions(b *strings.Builder, t topic) {
	for _, o := range t.options {
		writeOption(b, o)
	}
	for _, borrowed := range t.borrowed {
		fmt.Fprintf(b, ".PP\nAs for %s: %s.\n", bold(borrowed.from), escapeRoff(strings.Join(borrowed.names, ", ")))
	}
}

func writeOption(b *strings.Builder, o option) {
	fmt.Fprintf(b, ".TP\n%s\n%s\n", bold(o.syntax), escapeRoff(o.meaning))
}

func bold(text string) string { return `\fB` + escapeRoff(text) + `\fR` }

// Left alone, these are typeset as characters that a shell does not take, or start a request.
var roffEscapes = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n.", "\n\\&.")

func escapeRoff(text string) string { return roffEscapes.Replace("\n" + text)[1:] }
