package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// watchUsage withdraws the earlier results when cobra refuses a command line, which it does before
// PreRunE. A pipeline with a misspelt flag would otherwise publish the last pass.
func (o *output) watchUsage() {
	o.cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		o.parseLeniently(os.Args[1:])
		return o.refuseUsage(cmd.Root().FlagErrorFunc()(cmd, err))
	})
	validate := o.cmd.Args
	o.cmd.Args = func(cmd *cobra.Command, args []string) error { return o.refuseUsage(validate(cmd, args)) }
	o.cmd.PersistentPreRunE = func(*cobra.Command, []string) error { return o.refuseUsage(o.readVariables()) }
}

// parseLeniently finds the -o that follows a bad flag, at which cobra has stopped.
func (o *output) parseLeniently(args []string) {
	flags := o.cmd.Flags()
	flags.ParseErrorsAllowlist.UnknownFlags, o.unparsed = true, args
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_ = flags.Set(flag.Name, value) // The first mistake is reported already.
		return nil
	})
}

func (o *output) readVariables() error { return o.cmd.Root().PersistentPreRunE(o.cmd, nil) }

func (o *output) refuseUsage(cause error) error {
	if cause == nil {
		return nil
	}
	_, _ = o.readVariables(), o.check() // Whatever else is wrong, the sound outputs are known after these.
	return errors.Join(cause, o.withdraw(o.files(), cause))
}
