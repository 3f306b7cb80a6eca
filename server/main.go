// Command probemesh-server serves the coordinator, checks a spec on a schedule, and keeps the record.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/base/command"
)

func main() { os.Exit(command.Main(newCommand())) }

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probemesh-server --token-file operator.token --mesh ADDR [--data-dir DIR] [--spec FILE]",
		Short: "Coordinate probemesh runs as a service, and keep watch",
		Long: `probemesh-server carries out runs for probemeshctl --server, so that only it needs a way to the
nodes. With --spec it also checks on a schedule. It keeps a history of runs, and serves a page and
Prometheus metrics. Every flag can be given as a PROBEMESH_* variable.`,
		Example: `  probemesh-server --token-file operator.token --mesh 192.0.2.1,192.0.2.2

  # Keep watch, with the page at http://127.0.0.1:9049.
  probemesh-server --token-file operator.token --mesh 192.0.2.1 --data-dir /var/lib/probemesh --spec probemesh.yaml

  # Print the password that the page asks for.
  probemesh-server password --data-dir /var/lib/probemesh`,
		Args:                  command.NoArgs,
		DisableFlagsInUseLine: true,
	}
	config := newConfig(cmd.Flags())
	log := command.Logger(cmd.Flags(), os.Stderr)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), config, log) }
	cmd.AddCommand(newPassword())
	return cmd
}
