// Command probemesh-server serves the coordinator, for clients that cannot reach the nodes themselves.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/command"
	"github.com/probemesh/probemesh/internal/coordinator"
	"github.com/probemesh/probemesh/internal/rpc"
	"github.com/probemesh/probemesh/internal/trust"
	"github.com/probemesh/probemesh/internal/version"
	"github.com/probemesh/probemesh/server/internal/service"
)

func main() { os.Exit(command.Main(newCommand())) }

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probemesh-server --token-file operator.token --mesh ADDR",
		Short: "Coordinate probemesh runs as a service",
		Long: `probemesh-server carries out runs for probemeshctl --server, so that only it needs a way to the
nodes. Every flag can be given as a PROBEMESH_* variable.`,
		Example:               "  probemesh-server --token-file operator.token --mesh 192.0.2.1,192.0.2.2",
		Args:                  command.NoArgs,
		DisableFlagsInUseLine: true,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	tokenFile := flags.String("token-file", "", "`file` with the operator token, from probemeshctl init")
	mesh := flags.StringSlice("mesh", nil, "`address` of any agent; it need not be up yet")
	listen := flags.String("listen", fmt.Sprintf(":%d", rpc.ServerPort), "`[IP]:PORT` to serve gRPC on")
	log := command.Logger(flags, os.Stderr)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(*mesh) == 0 {
			return errors.New("no mesh: give --mesh the address of any agent")
		}
		seeds, err := rpc.HostPorts("--mesh", *mesh, rpc.AgentPort)
		if err != nil {
			return err
		}
		operator, err := trust.LoadOperator(*tokenFile)
		if err != nil {
			return err
		}
		listener, err := rpc.Listen(cmd.Context(), *listen, "--listen")
		if err != nil {
			return err
		}
		identity := operator.Identity()
		identity.ReloadOnHangup(cmd.Context(), log, func() (trust.Identity, error) {
			operator, err := trust.LoadOperator(*tokenFile)
			if err != nil {
				return trust.Identity{}, err
			}
			return operator.Identity(), nil
		})
		server := rpc.NewServer(identity, log)
		pb.RegisterCoordinatorServiceServer(server, &service.Server{
			Coordinator: &coordinator.Coordinator{Seeds: seeds, Identity: identity}, Log: log,
		})
		log.Info("started", "listen", listener.Addr(), "version", version.String())
		defer log.Info("stopping")
		return rpc.Serve(cmd.Context(), server, listener)
	}
	return cmd
}
