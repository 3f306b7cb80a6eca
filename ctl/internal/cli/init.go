package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func newInit() *cobra.Command {
	return &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write the two tokens of a new mesh",
		Long: `init writes operator.token and agent.token into DIR, or the current folder. It never overwrites.

operator.token orders probes: keep it on your workstation, in CI or on the server.
agent.token goes to every node. It cannot order probes, and does not reveal the other.`,
		Example:               "  probemeshctl init ~/.probemesh/prod",
		Args:                  arguments(0, 1),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			operator, agent, err := trust.Init(append(args, ".")[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `Wrote %[1]s and %[2]s.

Copy agent.token to each node, and start there:
  probemesh-agent --token-file agent.token --join ADDRESS_OF_ANY_NODE
Then, from here:
  probemeshctl matrix --token-file %[3]s --mesh ADDRESS_OF_ANY_NODE --port 6443/tcp
`, words.Clean(operator), words.Clean(agent), shell.Quote(operator))
			return err
		},
	}
}
