package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// forgetter is a runner with a mesh of its own.
type forgetter interface {
	Forget(ctx context.Context, names []string) (*pb.ForgetResponse, error)
}

func newForget() *cobra.Command {
	var access access
	cmd := &cobra.Command{
		Use:   "forget NAME...",
		Short: "Remove crashed nodes from the mesh",
		Long: `forget removes nodes that crashed and will not return, so that runs stop reporting them.
It refuses a node that is alive: stop its agent, and it leaves by itself.

A forgotten node that returns is a member again. One that an inventory lists is still expected.`,
		Example:               "  probemeshctl forget w3 w4 --mesh 192.0.2.1 --token-file operator.token",
		Args:                  arguments(1, math.MaxInt),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, names []string) error {
			runner, err := access.runner()
			if err != nil {
				return err
			}
			mesh, ok := runner.(forgetter)
			if !ok {
				return errors.New("only a running mesh remembers nodes; give --mesh or --server alone")
			}
			response, err := mesh.Forget(cmd.Context(), names)
			if err != nil {
				return (&job{cmd: cmd}).statusOf(err)
			}
			return printForgotten(cmd.OutOrStdout(), response)
		},
	}
	access.addFlags(cmd.Flags())
	return cmd
}

func printForgotten(out io.Writer, response *pb.ForgetResponse) error {
	_, err := fmt.Fprintf(out, "Forgot %s on %s.\n", words.Clean(words.List(response.GetForgotten())), words.Count(len(response.GetTold()), "agent"))
	if untold := response.GetUntold(); err == nil && len(untold) > 0 {
		_, err = fmt.Fprintf(out, "%s could not be told, and will learn of it once gossip gets there.\n", words.Clean(words.List(untold)))
	}
	return err
}

func (s server) Forget(ctx context.Context, names []string) (*pb.ForgetResponse, error) {
	conn, err := s.connect(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := pb.NewCoordinatorServiceClient(conn).Forget(ctx, &pb.ForgetRequest{Names: names})
	if err != nil {
		return nil, s.failure(conn, err)
	}
	return response, nil
}
