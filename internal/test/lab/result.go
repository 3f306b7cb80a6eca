package lab

import (
	"fmt"
	"strings"
)

// Result is how a program ended.
type Result struct {
	Status         int // -1 if a signal ended it
	Stdout, Stderr string

	t       T
	command string
}

func (r Result) String() string {
	ending := fmt.Sprintf("[exit status %d]", r.Status)
	if r.Status < 0 {
		ending = "[killed]"
	}
	return r.command + "\n" + r.Stdout + r.Stderr + ending
}

// WantStatus checks the exit status.
func (r Result) WantStatus(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Errorf("want exit status %d:\n%s", status, r)
	}
	return r
}

// WantOutput checks that standard output contains each text.
func (r Result) WantOutput(texts ...string) Result {
	r.t.Helper()
	if missing := absent(r.Stdout, texts); len(missing) > 0 {
		r.t.Errorf("want %q in the output:\n%s", missing, r)
	}
	return r
}

// WantComplaint checks that the program printed only one line, on standard error, which contains
// each text.
func (r Result) WantComplaint(status int, texts ...string) {
	r.t.Helper()
	if r.Status != status || r.Stdout != "" || strings.Count(r.Stderr, "\n") != 1 || len(absent(r.Stderr, texts)) > 0 {
		r.t.Errorf("want exit status %d and one line of error with %q:\n%s", status, texts, r)
	}
}

func (r Result) mustSucceed() string {
	r.t.Helper()
	if r.Status != 0 {
		r.t.Fatalf("%s", r)
	}
	return r.Stdout
}

func absent(from string, texts []string) (missing []string) {
	for _, text := range texts {
		if !strings.Contains(from, text) {
			missing = append(missing, text)
		}
	}
	return missing
}
