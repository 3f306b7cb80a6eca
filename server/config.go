package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
	"github.com/probemesh/probemesh/server/internal/history"
	"github.com/probemesh/probemesh/server/internal/httpauth"
	"github.com/probemesh/probemesh/server/internal/schedule"
)

var defaultListen = fmt.Sprintf(":%d", rpc.ServerPort)

// config is the command line.
type config struct {
	flags *pflag.FlagSet

	tokenFile, listen, dataDir string
	reloadOnChange             bool
	mesh                       []string
	keep                       history.Retention
	schedule                   schedule.Config
	door                       httpauth.Config
}

func newConfig(flags *pflag.FlagSet) *config {
	c := &config{flags: flags, keep: history.DefaultRetention}
	flags.SortFlags = false
	flags.StringVar(&c.tokenFile, "token-file", "", "`file` with the operator token, from probemeshctl init")
	flags.StringSliceVar(&c.mesh, "mesh", nil, "`address` of any agent; it need not be up yet")
	flags.StringVar(&c.listen, "listen", defaultListen, "`[IP]:PORT` to serve gRPC on")
	c.schedule.AddFlags(flags)
	flags.StringVar(&c.dataDir, "data-dir", "", "`folder` for the history and the page's password (default ~/.local/state/probemesh/server-PORT)")
	flags.IntVar(&c.keep.Runs, "keep-runs", c.keep.Runs, "keep at most this `number` of runs")
	flags.Var((*size)(&c.keep.Bytes), "keep-size", "keep at most this `size` of runs, such as 500MB or 2GiB")
	c.door.AddFlags(flags)
	flags.BoolVar(&c.reloadOnChange, "reload-on-change", false, "read the token, spec and HTTP files again when they change, as SIGHUP does")
	return c
}

// check finds the mistakes that need no file to show.
func (c *config) check() error {
	switch {
	case len(c.mesh) == 0:
		return errors.New("no mesh: give --mesh the address of any agent")
	case c.flags.Changed("data-dir") && c.dataDir == "": // An unset variable in a script must not cost the history.
		return errors.New("--data-dir is empty; give it a folder, or leave it out")
	case c.keep.Runs < 1:
		return fmt.Errorf("--keep-runs %d: want 1 or more", c.keep.Runs)
	}
	return c.schedule.Check(c.flags)
}

// files returns those that the flags name, by the part of the configuration that they hold.
func (c *config) files() map[string][]string {
	return map[string][]string{
		"tokens": {c.tokenFile},
		"spec":   c.schedule.Specs,
		"http":   {c.door.CertFile, c.door.KeyFile, c.door.PasswordFile},
	}
}

func (c *config) identity() (trust.Identity, error) {
	operator, err := trust.LoadOperator(c.tokenFile)
	if err != nil {
		return trust.Identity{}, err
	}
	return operator.Identity(), nil
}

// size is a flag's number of bytes.
type size int64

// leastSize catches a forgotten unit, which would empty the history.
const leastSize = 1_000_000

func (*size) Type() string     { return "size" }
func (s *size) String() string { return humanize.IBytes(uint64(*s)) }

func (s *size) Set(text string) error {
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes < leastSize || bytes > math.MaxInt64 {
		return errors.New("want a size of 1MB or more, such as 500MB or 2GiB")
	}
	*s = size(bytes)
	return nil
}
