// Command testsummary runs `go test -json` and prints what plain go test would, followed by each
// skipped test and its reason. With CI=true a skip is a failure.
//
//	testsummary go test -json ./...
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "testsummary:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("give the command to run, such as go test -json with its packages")
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	events, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	s := newSummary(os.Stdout)
	readErr := s.read(events)
	if err := errors.Join(readErr, cmd.Wait(), s.conclude(os.Getenv("CI") == "true")); err != nil {
		fmt.Println("FAIL")
		return err
	}
	return nil
}
