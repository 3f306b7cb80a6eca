package listing

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	bracketedWithPort = regexp.MustCompile(`^\[((?:[^\[\]]|\[[^\]]*\])+)\]:(\d+)$`)
	plainWithPort     = regexp.MustCompile(`^((?:[^:\[\]]|\[[^\]]*\])+):(\d+)$`)
	hostRange         = regexp.MustCompile(`\[(?:(\d*):(\d+)|([a-zA-Z]):([a-zA-Z]))(?::(\d+))?\]`)
)

// The errors quote nothing, since what is no host may be a password.
var (
	ErrNotHost   = errors.New("this is no host name or address; write one such as node1, 192.0.2.1 or node[01:12]")
	errBadRange  = errors.New("the host range is not valid; write it from low to high, with ends of one width if they are padded, as in [01:12], [a:f] or [1:9:2]")
	errBadPort   = errors.New("the port after the host is not from 1 to 65535; correct it")
	errHugeRange = fmt.Errorf("the host range stands for more than the limit of %d hosts; narrow it", MostHosts)
)

const longestPattern = 300

// Expand returns the names or addresses that a pattern such as "node[01:12]:2222" stands for, and
// its port if it has one.
func Expand(pattern string) (hosts []string, port uint16, err error) {
	if pattern == "" || len(pattern) > longestPattern {
		return nil, 0, ErrNotHost
	}
	for _, withPort := range []*regexp.Regexp{bracketedWithPort, plainWithPort} {
		if match := withPort.FindStringSubmatch(pattern); match != nil {
			var ok bool
			if port, ok = ParsePort(match[2]); !ok {
				return nil, 0, errBadPort
			}
			pattern = match[1]
			break
		}
	}

	hosts = []string{""}
	between := hostRange.Split(pattern, -1)
	for i, match := range hostRange.FindAllStringSubmatch(pattern, -1) {
		steps, err := stepsOf(match, MostHosts/len(hosts))
		if err != nil {
			return nil, 0, err
		}
		var longer []string
		for _, host := range hosts {
			for _, step := range steps {
				longer = append(longer, host+between[i]+step)
			}
		}
		hosts = longer
	}
	for i := range hosts {
		hosts[i] = strings.TrimSuffix(hosts[i]+between[len(between)-1], ".")
		if address, ok := ParseAddress(hosts[i]); ok && !strings.Contains(hosts[i], "/") {
			hosts[i] = address.String()
		} else if !IsName(hosts[i]) {
			return nil, 0, ErrNotHost
		}
	}
	return hosts, port, nil
}

// stepsOf spells out a match of hostRange.
func stepsOf(match []string, most int) ([]string, error) {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	// A number too large to parse comes back as the largest, which the limit then refuses.
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }

	first, last, stride, width := number(match[1]), number(match[2]), 1, 0
	spell := func(n int) string { return fmt.Sprintf("%0*d", width, n) }
	if match[3] != "" {
		first, last = strings.Index(letters, match[3]), strings.Index(letters, match[4])
		spell = func(n int) string { return letters[n : n+1] }
	}
	if match[5] != "" {
		stride = number(match[5])
	}
	if len(match[1]) > 1 && match[1][0] == '0' {
		width = len(match[1])
	}
	switch {
	case first > last, stride == 0, width != 0 && width != len(match[2]):
		return nil, errBadRange
	case (last-first)/stride >= most:
		return nil, errHugeRange
	}
	steps := make([]string, (last-first)/stride+1)
	for i := range steps {
		steps[i] = spell(first + i*stride)
	}
	return steps, nil
}
