package main

import (
	"fmt"
	"os"
	"runtime"
	"slices"
)

// stage is a lab.T outside a test.
type stage struct {
	cleanups []func()
	failed   bool
}

// perform runs f and then its cleanups, and reports whether all went well.
func perform(f func(*stage)) bool {
	s := new(stage)
	// Each has a goroutine of its own, for Fatalf to end.
	step := func(f func()) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			f()
		}()
		<-done
	}
	step(func() { f(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		step(cleanup)
	}
	return !s.failed
}

func (s *stage) Helper()          {}
func (s *stage) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *stage) Failed() bool     { return s.failed }

func (s *stage) Logf(format string, args ...any) {
	fmt.Fprintln(os.Stderr, fmt.Sprintf(format, args...))
}

func (s *stage) Errorf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed = true
}

func (s *stage) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	runtime.Goexit()
}

func (s *stage) Name() string { return "demo" }

func (s *stage) Skipf(format string, args ...any) { s.Fatalf(format, args...) }
