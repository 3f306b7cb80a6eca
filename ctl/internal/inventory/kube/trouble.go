package kube

import (
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// longestTrouble is in characters.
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
	if reason := code(c.Get("reason")); reason != "" {
		text += ", reason " + reason
	}
	return withMessage(text, c.Get("message"))
}

// codeSyntax admits a controller's fixed words, such as CreateError or "power management error".
var codeSyntax = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9]{0,63}|[a-z ]{1,40} error)$`)

func code(v yamlfile.Value) string { return codeSyntax.FindString(v.Text()) }

// withMessage points to a message and never quotes it: controllers repeat the requests and commands
// that failed, with whatever was in them.
func withMessage(text string, message yamlfile.Value) string {
	if message.Text() == "" {
		return text
	}
	return strings.TrimSpace(text + " (see the message at " + message.Origin() + ")")
}

// fault words a reason and its message. It is empty if both are.
func fault(reason, message yamlfile.Value) string {
	if code(reason) == "" && message.Text() == "" {
		message = reason
	}
	return withMessage(code(reason), message)
}

func joinClauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(clause string) bool { return clause == "" }), ": ")
}

// trouble makes one bounded line of what a record gives as wrong.
func trouble(clauses ...string) string {
	text := strings.Join(strings.Fields(joinClauses(clauses...)), " ")
	runes := []rune(words.Clean(text))
	if len(runes) > longestTrouble {
		runes = append(runes[:longestTrouble-1], '…')
	}
	return string(runes)
}
