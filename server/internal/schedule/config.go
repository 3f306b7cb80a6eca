package schedule

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/run/pace"
	"github.com/probemesh/probemesh/internal/spec"
)

const (
	usualInterval    = time.Minute
	shortestInterval = time.Second
)

// Config says what to check, and how often. With no Specs there is no schedule.
type Config struct {
	Specs          []string
	Every, Timeout time.Duration
	StandIn        bool
	ARPRate        uint32
	Sample         uint32
	FailOn         string
}

// AddFlags lets the command line fill in the Config.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&c.Specs, "spec", "f", nil, "spec `file` to check on a schedule; repeat it to merge several; SIGHUP reads them again")
	flags.DurationVar(&c.Every, "every", usualInterval, "time from the start of one scheduled run to the next")
	flags.BoolVar(&c.StandIn, "stand-in", false, "let stand-ins answer on the free ports of candidates in scheduled runs")
	flags.Uint32Var(&c.ARPRate, "arp-rate", pace.DefaultARPRate, "let each host send this `number` of ARP and neighbour discovery frames a second on a port, in scheduled runs")
	flags.DurationVar(&c.Timeout, "timeout", run.DefaultTimeout, "bound on a scheduled run; what is unfinished is unchecked")
	flags.Uint32Var(&c.Sample, "sample", 0, "check each node against this `number` of peers or more, and others in the next scheduled run")
	flags.StringVar(&c.FailOn, "fail-on", "error", "least `severity` of a finding that fails a scheduled run: error or warning")
}

// Check finds the mistakes in the flags.
func (c *Config) Check(flags *pflag.FlagSet) error {
	if len(c.Specs) == 0 {
		// The other flags share their variables with probemeshctl, for which they may have been set.
		for _, name := range []string{"every", "stand-in"} {
			if flags.Changed(name) {
				return fmt.Errorf("--%s is for scheduled runs, and there are none; give --spec a file to check", name)
			}
		}
		return nil
	}
	switch {
	case slices.Contains(c.Specs, ""):
		return errors.New("--spec is empty; give it a file, or leave it out")
	case slices.Contains(c.Specs, "-"):
		return errors.New("--spec -: standard input cannot be read again at SIGHUP; give a file")
	case c.Every < shortestInterval:
		return fmt.Errorf("--every %s: want %s or more", c.Every, shortestInterval)
	case c.ARPRate < pace.LeastARPRate:
		return fmt.Errorf("--arp-rate %d: want %d or more, which leaves room for gossip", c.ARPRate, pace.LeastARPRate)
	case c.Timeout <= 0:
		return fmt.Errorf("--timeout %s: want a time above zero, such as %s", c.Timeout, run.DefaultTimeout)
	case flags.Changed("sample") && c.Sample == 0:
		return errors.New("--sample 0: want a number of peers, such as 8; leave it out to check all pairs")
	case !strings.EqualFold(c.FailOn, "error") && !strings.EqualFold(c.FailOn, "warning"):
		return fmt.Errorf("--fail-on %q: want error or warning", c.FailOn)
	}
	return nil
}

// Idle returns the flags that were given, and do nothing for want of a spec.
func (c *Config) Idle(flags *pflag.FlagSet) []string {
	return each.Where([]string{"timeout", "sample", "fail-on"}, func(name string) bool { return len(c.Specs) == 0 && flags.Changed(name) })
}

// request reads the spec. It waits for no node: one that is late is there for the next run.
func (c *Config) request() (*pb.Request, error) {
	loaded, err := spec.LoadAll(c.Specs, nil)
	if err != nil {
		return nil, err
	}
	request := &pb.Request{
		Spec: loaded, Timeout: durationpb.New(c.Timeout), ProbeTimeout: durationpb.New(run.DefaultProbeTimeout),
		NoStandIn: !c.StandIn, ArpRate: c.ARPRate, Sample: c.Sample, FailOnWarning: strings.EqualFold(c.FailOn, "warning"),
	}
	_, err = run.Check(request)
	return request, err
}
