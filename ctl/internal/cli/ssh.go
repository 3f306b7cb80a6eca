package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	"github.com/probemesh/probemesh/ctl/internal/launch/ssh"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// sshAccess is the value of --ssh, with the flags that go with it.
type sshAccess struct {
	on      bool
	entries []string
	options ssh.Options

	flags *pflag.FlagSet
	// bare has, for each --ssh with no "=", how many arguments came before it.
	bare []int
}

func (s *sshAccess) addFlags(flags *pflag.FlagSet) {
	o := &s.options
	s.flags = flags
	flags.VarPF(s, "ssh", "", "run agents for this run only, by SSH, on `[USER@]HOST[:PORT],...` or with no list on the inventory's hosts").NoOptDefVal = "true"
	flags.StringVar(&o.User, "ssh-user", "", "log in with this `name` where a host has none of its own")
	flags.StringVar(&o.KeyFile, "ssh-key", "", "`file` with a private key to offer")
	flags.StringVar(&o.ConfigFile, "ssh-config", "", "`file` to read instead of ~/.ssh/config")
	flags.StringVar((*string)(&o.Sudo), "ssh-sudo", string(ssh.SudoAuto), "run the agent with sudo: `auto|always|never`")
	flags.IntVar(&o.Parallel, "ssh-parallel", ssh.DefaultParallel, "`number` of hosts to log in to at once, and to copy the agent to")
	flags.DurationVar(&o.Timeout, "ssh-timeout", ssh.DefaultTimeout, "how long a host has to answer SSH")
	flags.StringVar(&o.AgentDir, "agent-dir", "", "`folder` with the agents that --ssh and --kube copy (default: beside this program)")
}

func (*sshAccess) Type() string     { return "hosts" }
func (s *sshAccess) String() string { return strings.Join(s.entries, ",") }

func (s *sshAccess) Set(value string) error {
	if on, err := strconv.ParseBool(value); err == nil && !slices.Contains([]string{"t", "T", "f", "F"}, value) { // A letter is a host.
		s.on, s.bare = on, append(s.bare, s.flags.NArg())
		return nil
	}
	entries := each.Where(each.Map(strings.Split(value, ","), strings.TrimSpace), func(entry string) bool { return entry != "" })
	if len(entries) == 0 { // An unset variable in a script must not turn into every host of the inventory.
		return errors.New("the list of hosts is empty; fill it, or leave it out to take the inventory's")
	}
	s.on, s.entries = true, append(s.entries, entries...)
	return nil
}

// acceptLists lets a list follow --ssh after a space. pflag takes that for an argument, so the ones
// beyond the command's own are claimed back.
func (s *sshAccess) acceptLists(cmd *cobra.Command, own *[]string) {
	validate := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		*own = slices.Clone(args)
		for _, position := range slices.Backward(slices.Compact(s.bare)) {
			if s.on && position < len(*own) && validate(cmd, *own) != nil {
				if err := s.Set((*own)[position]); err != nil {
					return fmt.Errorf("--ssh: %w", err)
				}
				*own = slices.Delete(*own, position, position+1)
			}
		}
		return validate(cmd, *own)
	}
}

// visitor is a coordinator with guests, which are gone when its methods return.
type visitor struct {
	*run.Coordinator
	client *ssh.Client
}

func (s *sshAccess) visitor(c *run.Coordinator, listed []listing.Host, pair *pb.Pair) (runner, error) {
	entries := s.entries
	if len(entries)+len(listed) == 0 && pair != nil {
		entries = []string{pair.GetSource(), pair.GetDestination()}
	}
	targets, err := ssh.Targets(entries, listed)
	if err != nil {
		return nil, err
	}
	if len(targets) == 0 {
		return nil, errors.New("--ssh has no hosts; write --ssh HOST,HOST or give --inventory")
	}
	client, err := ssh.NewClient(s.options)
	if err != nil {
		return nil, err
	}
	for _, target := range targets {
		if target.Record.GetLoginAddress() == target.Host { // The login shows where it leads.
			target.Record.LoginAddress = ""
		}
		c.Guests = append(c.Guests, run.Guest{
			Record: target.Record, Host: target.Host, Port: target.Port,
			Visit: func(ctx context.Context) (*rpc.Conn, *pb.Login) { return client.Visit(ctx, target) },
		})
	}
	return visitor{c, client}, nil
}

func (v visitor) Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer v.client.Wait()
	defer cancel()
	return v.Coordinator.Run(ctx, request, progress)
}

func (v visitor) Plan(ctx context.Context, request *pb.Request) (*pb.Plan, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer v.client.Wait()
	defer cancel()
	return v.Coordinator.Plan(ctx, request)
}
