package manual

import (
	"fmt"
	"strings"
)

var (
	escapeMarkdown = strings.NewReplacer(`\`, `\\`, "*", `\*`, "~", `\~`, "<", `\<`, "[", `\[`).Replace
	escapeCell     = strings.NewReplacer("|", `\|`).Replace
)

// markdown returns a program's section of the reference, without its heading.
func markdown(topics []topic) string {
	var b strings.Builder
	for i, t := range topics {
		if i > 0 {
			fmt.Fprintf(&b, "\n### %s\n", t.path)
		}
		fmt.Fprintf(&b, "\n```\n%s\n```\n", t.usage)
		for _, p := range t.description {
			if p.verbatim {
				fmt.Fprintf(&b, "\n```\n%s\n```\n", p.text)
			} else {
				fmt.Fprintf(&b, "\n%s\n", escapeMarkdown(p.text))
			}
		}
		if t.example != "" {
			fmt.Fprintf(&b, "\n```sh\n%s\n```\n", t.example)
		}
		if len(t.options) > 0 {
			b.WriteString("\n| Flag | Meaning |\n|---|---|\n")
		}
		for _, o := range t.options {
			fmt.Fprintf(&b, "| `%s` | %s |\n", escapeCell(o.syntax), escapeCell(escapeMarkdown(o.meaning)))
		}
		for _, borrowed := range t.borrowed {
			fmt.Fprintf(&b, "\nAs for %s: `%s`.\n", link(borrowed.from), strings.Join(borrowed.names, "`, `"))
		}
		if i == 0 && len(topics) > 1 {
			b.WriteString("\n| Command | Job |\n|---|---|\n")
			for _, below := range topics[1:] {
				fmt.Fprintf(&b, "| %s | %s |\n", link(below.path), escapeCell(escapeMarkdown(below.summary)))
			}
		}
	}
	return b.String()
}

func link(path string) string {
	return fmt.Sprintf("[%s](#%s)", path[strings.LastIndex(path, " ")+1:], strings.ReplaceAll(path, " ", "-"))
}
