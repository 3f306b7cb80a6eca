package resolve

import (
	"regexp"
	"strings"
)

// status is how a source fared, in the terms of nsswitch.conf(5).
type status int

const (
	success status = iota
	notFound
	unavailable
	tryAgain
	statuses
)

var statusNames = map[string]status{"success": success, "notfound": notFound, "unavail": unavailable, "tryagain": tryAgain}

// source is one service of the hosts database.
type source struct {
	name      string
	returnsOn [statuses]bool
}

var (
	switchToken = regexp.MustCompile(`\[[^\]]*\]?|[^\s\[]+`)
	switchRule  = regexp.MustCompile(`(!?)\s*(\w+)\s*=\s*(\w+)`)
)

// parseSwitch returns at least one source, and the line that lists them. As in glibc, the last hosts line counts.
func parseSwitch(text string) (sources []source, hostsLine string) {
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if database, list, _ := strings.Cut(line, ":"); strings.TrimSpace(database) == "hosts" {
			sources, hostsLine = parseSources(list), strings.Join(strings.Fields(line), " ")
		}
	}
	if len(sources) == 0 {
		return parseSources("files dns"), ""
	}
	return sources, hostsLine
}

func parseSources(list string) (sources []source) {
	for _, token := range switchToken.FindAllString(list, -1) {
		switch {
		case token[0] != '[':
			sources = append(sources, source{name: token})
		case len(sources) > 0:
			sources[len(sources)-1].apply(strings.ToLower(token))
		}
	}
	return sources
}

// apply takes in actions such as "[!unavail=return]".
func (s *source) apply(actions string) {
	for _, rule := range switchRule.FindAllStringSubmatch(actions, -1) {
		named, known := statusNames[rule[2]]
		for st := range statuses {
			if known && (st == named) != (rule[1] == "!") {
				s.returnsOn[st] = rule[3] == "return"
			}
		}
	}
}
