// Command probemesh-agent runs on every node: it gossips, describes its host, and probes on request.
package main

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/linkpartner"
	"github.com/probemesh/probemesh/agent/internal/membership"
	"github.com/probemesh/probemesh/agent/internal/service"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

func main() {
	keepModest()
	if len(os.Args) >= 2 && os.Args[1] == stdioconn.Argument {
		os.Exit(command.Main(newGuestCommand()))
	}
	os.Exit(command.Main(newCommand()))
}

func newCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "probemesh-agent --token-file agent.token [--join ADDR]...",
		Short: "Join the probemesh mesh and probe on a coordinator's request",
		Long: `probemesh-agent runs on every node. It gossips with the other agents, describes its host, and
sends probes when probemeshctl or probemesh-server orders them. It changes nothing on the host.

It needs CAP_NET_RAW to say where a packet was lost and to probe bond slaves, CAP_NET_ADMIN
to read firewall rules and LACP partners, and CAP_BPF as well to answer on a free port without
binding it. With CAP_PERFMON too it asks the kernel why a packet was dropped; it gives that and
CAP_SYS_ADMIN up before it listens. Every flag can be given as a PROBEMESH_* variable.`,
		Example: `  # The same line works on every node, the seed included.
  probemesh-agent --token-file agent.token --join 192.0.2.1

  # A node of a running cluster, which may only be asked about the cluster's network.
  probemesh-agent --token-file agent.token --join cp1 --state joined --allow-cidr 192.0.2.0/24`,
		Args:                  command.NoArgs,
		DisableFlagsInUseLine: true,
	}
	given := addFlags(cmd.Flags())
	log := command.Logger(cmd.Flags(), os.Stderr)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := given.check()
		if err != nil {
			return err
		}
		return run(cmd.Context(), settings, log)
	}
	return cmd
}

func run(ctx context.Context, s settings, log *slog.Logger) error {
	tracepoint, err := loadThenRenounce(log)
	if err != nil {
		return err
	}
	described, err := host.Describe()
	if err != nil {
		return err
	}
	bind, own := "", membership.OwnAddresses(topology.NewHost(described))
	if s.bind.IsValid() {
		bind, own = s.bind.String(), nil
	}
	if !s.advertise.IsValid() {
		if s.advertise, err = membership.Advertised(membership.Resolve(ctx, s.seeds), own); err != nil {
			return err
		}
	}

	listener, err := rpc.Listen(ctx, net.JoinHostPort(bind, strconv.Itoa(int(s.controlPort))), "--control-port")
	if err != nil {
		return err
	}
	defer listener.Close()
	mesh, err := membership.Start(membership.Config{
		Name: s.name, Bind: s.bind, Advertise: netip.AddrPortFrom(s.advertise, s.gossipPort),
		ControlPort: s.controlPort, Addresses: own, Seeds: s.seeds, Log: log,
		Key: s.token.GossipKey(), SpareKey: s.token.SpareGossipKey(),
	})
	if err != nil {
		return err
	}
	defer mesh.Leave()

	identity := s.token.Identity()
	identity.ReloadOnHangup(ctx, log, func() (trust.Identity, error) {
		token, err := trust.LoadAgent(s.tokenFile)
		if err != nil {
			return trust.Identity{}, err
		}
		return token.Identity(), mesh.Rekey(token.GossipKey(), token.SpareGossipKey())
	})

	agent := &service.Agent{
		Name: s.name, Instance: rand.Text(), Port: s.controlPort, Roles: s.roles, State: s.state, Policy: s.policy, MaxRate: s.maxRate,
		HostEtc: s.hostEtc, Drops: tracepoint,
		Members: mesh.Members, Forget: mesh.Forget, Tokens: identity.Fingerprints, Switches: new(linkpartner.Listener), Log: log,
	}
	server := rpc.NewServer(identity, log)
	pb.RegisterAgentServiceServer(server, agent)

	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	background.Go(func() { mesh.Keep(ctx) })
	background.Go(func() { returnMemory(ctx, agent.Busy) })
	background.Go(func() { agent.Switches.Run(ctx, log) })

	log.Info("started", "name", s.name, "advertise", s.advertise, "version", version.String())
	if !described.GetRawSockets() {
		log.Warn("without CAP_NET_RAW this agent can sweep, but cannot place a loss or probe bond slaves")
	}
	defer log.Info("stopping")
	return rpc.Serve(ctx, server, listener)
}
