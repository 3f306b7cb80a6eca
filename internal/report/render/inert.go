package render

import (
	"regexp"
	"strings"

	"github.com/probemesh/probemesh/internal/base/words"
)

var (
	// GitHub obeys "::name arguments::" at the start of a line, however far it is indented.
	workflowCommand = regexp.MustCompile(`^([\s\p{Zs}]*):(:[A-Za-z][\w-]*(?: .*)?::)`)
	// GitHub, Azure and TeamCity obey "##[", "##vso[" and "##teamcity[" anywhere in a line.
	logCommand = regexp.MustCompile(`##(\w*\[)`)
)

// defuse escapes what a CI system would take for an order in a line of a log or a test report.
func defuse(line string) string {
	if strings.Contains(line, "::") {
		line = workflowCommand.ReplaceAllString(line, `$1\x3a$2`)
	}
	line = logCommand.ReplaceAllString(line, `#\x23$1`)
	return strings.ReplaceAll(line, "[[ATTACHMENT|", `[\x5bATTACHMENT|`) // Jenkins would publish the file that follows.
}

// inert returns text as one line that steers neither a terminal nor a CI system, and that XML can hold.
func inert(text string) string { return defuse(words.Clean(text)) }
