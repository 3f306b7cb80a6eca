package kube

import (
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/words"
	"github.com/probemesh/probemesh/internal/yamlfile"
)

// longestTrouble, in characters, is room for a cloud's error message and not for a stack trace.
const longestTrouble = 400

// condition is an entry of an object's status.conditions.
type condition struct{ yamlfile.Value }

func conditionsOf(statuses ...yamlfile.Value) []condition {
	var conditions []condition
	for _, status := range statuses {
		for _, item := range status.Get("conditions").Items() {
			conditions = append(conditions, condition{item})
		}
	}
	return conditions
}

func (c condition) is(types ...string) bool { return says(c.Get("type"), types...) }
func (c condition) unmet() bool             { return says(c.Get("status"), "False", "Unknown") }

func (c condition) String() string {
	text := c.Get("type").Text() + " is " + c.Get("status").Text()
	if reason := c.Get("reason").Text(); reason != "" {
		text += ", reason " + reason
	}
	return joinClauses(text, c.Get("message").Text())
}

func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), ": ")
}

// Controllers quote the requests and commands that failed, with whatever was in them.
var redactions = []struct {
	secret *regexp.Regexp
	with   string
}{
	{regexp.MustCompile(`://\S*@`), "://[redacted]@"},
	{regexp.MustCompile(`(://[^\s?]*\?)[^\s"']+`), "$1[redacted]"},
	{regexp.MustCompile(`\b(Bearer|Basic) [\w.~+/=-]{8,}`), "$1 [redacted]"},
	{regexp.MustCompile(`(?i)((?:passw(?:or)?d|token|secret|[a-z_-]key)(?:=|\\?["'] ?: ?)|password: |ipmitool.* (?-i:-P) |--(?:[\w-]*token|password|certificate-key) )` +
		`(?:\\?"[^"]*"|'[^']*'|\S+)`), "$1[redacted]"},
	{regexp.MustCompile(`\b[a-z0-9]{6}\.[a-z0-9]{16}\b`), "[redacted]"}, // a bootstrap token
}

// trouble makes one bounded line, without credentials, of what a record gives as wrong.
func trouble(clauses ...string) string {
	text := strings.Join(strings.Fields(joinClauses(clauses...)), " ")
	for _, redaction := range redactions {
		text = redaction.secret.ReplaceAllString(text, redaction.with)
	}
	runes := []rune(words.Clean(text))
	if len(runes) > longestTrouble {
		runes = append(runes[:longestTrouble-1], '…')
	}
	return string(runes)
}
