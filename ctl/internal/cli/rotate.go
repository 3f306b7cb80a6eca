package cli

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// afterStep is what to do once every program has taken a step.
var afterStep = map[trust.Step]string{
	trust.Add:  "go on with `probemeshctl rotate use`",
	trust.Use:  "go on with `probemeshctl rotate drop`",
	trust.Drop: "the rotation is complete",
}

func newRotate() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate add|use|drop [DIR]",
		Short: "Replace the tokens of a running mesh, in three steps",
		Long: `rotate rewrites operator.token and agent.token in DIR, or the current folder.

  add   Accept a new token beside the old one.
  use   Use the new token, and still accept the old one.
  drop  Refuse the old token.

After each step, hand out both files and send SIGHUP to the agents and the server. Take the next
step only when all have them: the mesh then stays whole, and runs go on.`,
		Example:               "  probemeshctl rotate add ~/.probemesh/prod",
		Args:                  arguments(1, 2),
		ValidArgs:             []string{string(trust.Add), string(trust.Use), string(trust.Drop)},
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			step, dir := trust.Step(args[0]), append(args, ".")[1]
			then, known := afterStep[step]
			if !known {
				return fmt.Errorf("%q is not a step; the usage is `%s`", step, cmd.UseLine())
			}
			rotation, err := trust.Rotate(dir, step)
			if err != nil {
				return err
			}
			var retired string
			if rotation.Retired != "" {
				retired = fmt.Sprintf(" The old operator token is in %s; delete that at the end.", words.Clean(rotation.Retired))
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), `Wrote %s and %s.%s

Copy agent.token to each node, and operator.token to the server and to whoever else has it.
Send SIGHUP to each agent and to the server.
When `+"`probemeshctl nodes`"+` shows "%s" for every node, %s.
`, words.Clean(filepath.Join(dir, trust.OperatorFile)), words.Clean(filepath.Join(dir, trust.AgentFile)), retired,
				render.Tokens(rotation.Fingerprints), then)
			return err
		},
	}
}
