package proxies

import (
	"iter"
	"strings"
	"unicode"
)

// lines yields the lines that are no comments. One that ends in a backslash is joined to the next by joint.
func lines(text, joint string) iter.Seq[string] {
	return func(yield func(string) bool) {
		var pending strings.Builder
		for line := range strings.Lines(text + "\n\n") {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
				continue
			}
			if start, continued := strings.CutSuffix(line, `\`); continued {
				pending.WriteString(start + joint)
				continue
			}
			if line = pending.String() + line; line != "" && !yield(line) {
				return
			}
			pending.Reset()
		}
	}
}

// settings yields the keys and values in one section of a file in the form of systemd.syntax(7).
func settings(text, section string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		within := false
		for line := range lines(text, " ") {
			if strings.HasPrefix(line, "[") {
				within = line == "["+section+"]"
			} else if key, value, found := strings.Cut(line, "="); found && within && !yield(strings.TrimSpace(key), strings.TrimSpace(value)) {
				return
			}
		}
	}
}

// listedAssignments splits the value of Environment= at the spaces outside quotes.
func listedAssignments(line string) (assignments []assignment) {
	var word strings.Builder
	quote, escaped := rune(0), false
	for _, r := range line + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && unicode.IsSpace(r):
			assignments = append(assignments, assignment{word.String(), line})
			word.Reset()
		default:
			word.WriteRune(r)
		}
	}
	return assignments
}

// fileAssignments reads an EnvironmentFile. systemd knows no "export", and no comment after a value.
func fileAssignments(text string) (assignments []assignment) {
	for line := range lines(text, "") {
		if name, value, found := strings.Cut(line, "="); found {
			assignments = append(assignments, assignment{strings.TrimSpace(name) + "=" + unquote(value), line})
		}
	}
	return assignments
}

// loginAssignments reads /etc/environment as pam_env does, which allows "export" and ends a line at any "#".
func loginAssignments(text string) (assignments []assignment) {
	for line := range lines(text, "") {
		code, _, _ := strings.Cut(strings.TrimPrefix(line, "export "), "#")
		if name, value, found := strings.Cut(code, "="); found {
			assignments = append(assignments, assignment{name + "=" + unquote(value), line})
		}
	}
	return assignments
}

func unquote(value string) string { return strings.Trim(strings.TrimSpace(value), `"'`) }
