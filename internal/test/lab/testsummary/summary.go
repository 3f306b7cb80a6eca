package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// event is a line of `go doc test2json`.
type event struct{ Action, Package, Test, Output string }

type test struct{ pkg, name string }

type summary struct {
	out            io.Writer
	printed        map[test][]string // by each test, until it ends
	skipped        []string
	passed, failed int
	leftToLong     int // skipped on purpose
}

func newSummary(out io.Writer) *summary { return &summary{out: out, printed: map[test][]string{}} }

func (s *summary) read(events io.Reader) error {
	for lines := bufio.NewReader(events); ; {
		line, err := lines.ReadBytes('\n')
		var e event
		if json.Unmarshal(line, &e) != nil {
			e = event{Action: "output", Output: string(line)}
		}
		s.handle(e)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *summary) handle(e event) {
	t := test{e.Package, e.Test}
	switch {
	case e.Test == "" && e.Action == "output" && strings.HasPrefix(e.Output, "FAIL\t"):
		s.showUnfinished(e.Package)
		fmt.Fprint(s.out, e.Output)
	case e.Test == "":
		if e.Output != "PASS\n" {
			fmt.Fprint(s.out, e.Output)
		}
	case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
		s.printed[t] = append(s.printed[t], e.Output)
	case e.Action == "pass":
		s.passed++
		delete(s.printed, t)
	case e.Action == "fail":
		s.failed++
		verdict, log := s.take(t)
		fmt.Fprint(s.out, verdict, log)
	case e.Action == "skip":
		_, reason := s.take(t)
		if strings.Contains(reason, "make test-long") {
			s.leftToLong++
			return
		}
		s.skipped = append(s.skipped, fmt.Sprintf("--- SKIP: %s (%s)\n%s", t.name, t.pkg, reason))
	}
}

// take forgets what a test printed, and returns its "--- FAIL" or like line apart from the rest.
func (s *summary) take(t test) (verdict, log string) {
	lines := s.printed[t]
	delete(s.printed, t)
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "--- ") }); i >= 0 {
		verdict = lines[i]
		lines = slices.Delete(lines, i, i+1)
	}
	return verdict, strings.Join(lines, "")
}

// showUnfinished prints the output of tests that a panic or a timeout cut short.
func (s *summary) showUnfinished(pkg string) {
	for _, t := range slices.SortedFunc(maps.Keys(s.printed), func(a, b test) int { return strings.Compare(a.name, b.name) }) {
		if t.pkg == pkg {
			verdict, log := s.take(t)
			fmt.Fprintf(s.out, "%s did not finish:\n%s%s", t.name, verdict, log)
		}
	}
}

func (s *summary) conclude(skipsFail bool) error {
	slices.Sort(s.skipped)
	fmt.Fprintf(s.out, "\n%s%d passed, %d failed, %d skipped\n", strings.Join(s.skipped, ""), s.passed, s.failed, len(s.skipped))
	if s.leftToLong > 0 {
		fmt.Fprintf(s.out, "%d more are left to `make test-long`\n", s.leftToLong)
	}
	if skipsFail && len(s.skipped) > 0 {
		return errors.New("with CI=true a skipped test is a failure")
	}
	return nil
}
