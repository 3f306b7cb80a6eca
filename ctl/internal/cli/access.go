package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// runner is a coordinator, embedded or served.
type runner interface {
	Run(context.Context, *pb.Request, func(*pb.Progress)) (*pb.Report, error)
	Plan(context.Context, *pb.Request) (*pb.Plan, error)
}

// access is how to reach the mesh.
type access struct {
	mesh              []string
	server, tokenFile string
	ssh               sshAccess
	kube              kubeAccess
}

func (a *access) addFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.mesh, "mesh", nil, "`address` of any agent; the coordinator then runs here")
	flags.StringVar(&a.server, "server", "", "`address` of a probemesh-server to coordinate instead")
	flags.StringVar(&a.tokenFile, "token-file", "", "`file` with the operator token, from probemeshctl init")
	command.Alternatives(flags, "mesh", "server")
}

func (a *access) given() bool { return len(a.mesh) > 0 || a.server != "" || a.ssh.on }

func (a *access) runner() (runner, error) {
	if (len(a.mesh) > 0) == (a.server != "") {
		return nil, errors.New("give either --mesh with the address of any agent, or --server with that of a probemesh-server (or PROBEMESH_MESH, or PROBEMESH_SERVER), or --ssh with hosts that run no agent, or --kube for a running cluster")
	}
	if a.server == "" {
		return a.embedded()
	}
	return a.served(", or use --mesh")
}

// addHistoryFlags takes --mesh only to say why it does not do.
func (a *access) addHistoryFlags(flags *pflag.FlagSet) {
	a.addFlags(flags)
	flags.Lookup("mesh").Hidden = true
	flags.Lookup("server").Usage = "`address` of the probemesh-server that holds the history"
}

func (a *access) history() (history, error) {
	const advice = "give --server (or PROBEMESH_SERVER) the address of a probemesh-server"
	switch {
	case a.server != "":
		s, err := a.served("")
		return history{s}, err
	case len(a.mesh) > 0:
		return history{}, errors.New("agents keep no history, so --mesh leads to none; " + advice)
	default:
		return history{}, errors.New("only a server stores runs; " + advice)
	}
}

func (a *access) served(otherwise string) (server, error) {
	operator, err := trust.LoadOperator(a.tokenFile)
	if err != nil {
		return server{}, err
	}
	address, err := rpc.HostPort(a.server, rpc.ServerPort)
	if err != nil {
		return server{}, fmt.Errorf("--server: %w", err)
	}
	return server{address: address, identity: operator.Identity(), otherwise: otherwise}, nil
}

func (a *access) embedded() (*run.Coordinator, error) {
	seeds, err := rpc.HostPorts("--mesh", a.mesh, rpc.AgentPort)
	if err != nil {
		return nil, err
	}
	operator, err := trust.LoadOperator(a.tokenFile)
	if err != nil {
		return nil, err
	}
	return &run.Coordinator{Seeds: seeds, Identity: operator.Identity()}, nil
}
