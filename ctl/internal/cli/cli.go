// Package cli is probemeshctl's commands.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/base/words"
)

// New returns the root command.
func New() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "probemeshctl",
		Short: "Check every path between a cluster's nodes, and name the cause of each failure",
		Long: `probemeshctl checks every path between a cluster's nodes, in both directions, and names the cause
of each failure: the host, the interface or bond slave, the direction, the rule.

Exit status: 0 pass, 1 an error finding, 2 bad usage or input, 3 inconclusive.
Every flag can be given as a variable, such as PROBEMESH_MESH or PROBEMESH_TOKEN_FILE.`,
		Example: `  # Write the tokens, then start probemesh-agent on each node with agent.token.
  probemeshctl init

  export PROBEMESH_MESH=192.0.2.1 PROBEMESH_TOKEN_FILE=operator.token
  probemeshctl nodes --expect-nodes 4
  probemeshctl matrix --port 6443/tcp,10250/tcp,8472/udp
  probemeshctl probe w1 cp1 --port 6443
  probemeshctl check --profile kubeadm,flannel --inventory hosts.ini`,
	}
	root.AddCommand(newInit(), newNodes(), newMatrix(), newProbe(), newCheck(), newPlan(), newExplain(),
		newRuns(), newShow(), newDiff(), newForget(), newRotate(), newProfiles(), newSchema())
	return root
}

// arguments demands a number of arguments within bounds, and otherwise shows the usage line.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("got %s; the usage is `%s`", words.Count(len(args), "argument"), cmd.UseLine())
		}
		return nil
	}
}
