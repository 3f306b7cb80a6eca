// Package command holds what the three programs do alike on the command line: PROBEMESH_*
// variables, one-line errors, signals and exit statuses.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// The exit statuses.
const (
	StatusPass         = 0
	StatusFail         = 1
	StatusUsage        = 2
	StatusInconclusive = 3
)

// ExitError ends the program with a status. Any other error is bad usage or input.
type ExitError struct {
	Status int
	Err    error // nil if the output has said it all
}

func (e *ExitError) Error() string { return fmt.Sprint(e.Err) }
func (e *ExitError) Unwrap() error { return e.Err }

// Main runs root until it returns or a signal cancels it, and returns the exit status.
func Main(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal kills.
	return Execute(ctx, root)
}

// Execute is Main without the signals.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.Version = version.String()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd.Flags()) }
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", plainly(err), cmd.CommandPath())
	})
	err := root.ExecuteContext(ctx)
	if err == nil {
		return StatusPass
	}
	exit, ok := errors.AsType[*ExitError](err)
	if !ok {
		exit = &ExitError{StatusUsage, err}
	}
	if exit.Err != nil {
		root.PrintErrf("%s: %s\n", root.Name(), Message(err))
	}
	return exit.Status
}

// Message returns an error as one line, without the secrets that it may quote.
func Message(err error) string {
	return words.Clean(strings.Join(strings.Fields(secret.HideInText(trust.Redact(err.Error()))), " "))
}

// plainly rewords the error for a count that does not parse, which would name a Go function.
func plainly(err error) error {
	if number, ok := errors.AsType[*strconv.NumError](err); ok && number.Func == "ParseUint" {
		return errors.New(strings.TrimSuffix(err.Error(), number.Error()) + "want a whole number that is neither negative nor huge")
	}
	return err
}

const rivalsKey = "probemesh-rivals"

// Alternatives declares flags of which one on the command line overrides the variables of all.
func Alternatives(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		flags.Lookup(name).Annotations = map[string][]string{rivalsKey: names}
	}
}

// Variable returns the name of the variable that stands for a flag.
func Variable(flag string) string {
	return "PROBEMESH_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment gives each flag that the command line leaves out the value of its variable.
func applyEnvironment(flags *pflag.FlagSet) error {
	given := map[string]bool{"help": true, "version": true}
	flags.Visit(func(flag *pflag.Flag) {
		given[flag.Name] = true
		for _, rival := range flag.Annotations[rivalsKey] {
			given[rival] = true
		}
	})
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		if given[flag.Name] {
			return
		}
		name := Variable(flag.Name)
		if value := os.Getenv(name); value != "" {
			if err := flags.Set(flag.Name, value); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(errs...)
}

// NoArgs refuses positional arguments.
func NoArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q; see `%s --help`", args[0], cmd.CommandPath())
	}
	return nil
}

// Logger adds --log-level to flags, and returns a logger that obeys it.
func Logger(flags *pflag.FlagSet, w io.Writer) *slog.Logger {
	level := new(slog.LevelVar)
	flags.TextVar(level, "log-level", level, "least `level` to log: debug, info, warn or error")
	return slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{Level: level}))
}
