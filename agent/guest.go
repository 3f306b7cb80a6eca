package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/agent/internal/linkpartner"
	"github.com/probemesh/probemesh/agent/internal/service"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// tokenWait is how long a guest waits for its token. After that, gRPC notices a silent peer.
const tokenWait = 20 * time.Second

// newGuestCommand is the agent as probemeshctl --ssh or --kube starts it: with no port and no gossip.
func newGuestCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "probemesh-agent " + stdioconn.Argument}
	state := cmd.Flags().String("state", "", "`candidate|joined`")
	hostEtc := cmd.Flags().String("host-etc", "", "in a container, the `folder` with the host's hosts and resolv.conf")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
		return runGuest(cmd.Context(), states[*state], *hostEtc, log)
	}
	return cmd
}

func runGuest(ctx context.Context, state pb.NodeState, hostEtc string, log *slog.Logger) error {
	removeCopy(os.Args[0])
	name, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("reading the host name: %w", err)
	}
	tracepoint, err := loadThenRenounce(log)
	if err != nil {
		return err
	}
	impatient := time.AfterFunc(tokenWait, func() { os.Exit(command.StatusInconclusive) })
	input := bufio.NewReader(os.Stdin)
	line, err := input.ReadSlice('\n')
	impatient.Stop()
	if err != nil {
		return fmt.Errorf("reading the token from standard input: %w", err)
	}
	token, err := trust.ParseAgent(strings.TrimSpace(string(line)))
	if err != nil {
		return err
	}
	fmt.Println(stdioconn.Ready)

	agent := &service.Agent{
		Name: name, Instance: rand.Text(), Members: func() []*pb.Member { return nil }, Switches: new(linkpartner.Listener), Log: log,
		State: state, HostEtc: hostEtc, Drops: tracepoint,
	}
	server := rpc.NewServer(token.Identity(), log)
	pb.RegisterAgentServiceServer(server, agent)

	conn, ended := stdioconn.Conn(input, os.Stdout)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go agent.Switches.Run(ctx, log)
	go func() {
		<-ended
		cancel()
	}()
	defer agent.Wait()
	return rpc.Serve(ctx, server, newSoleListener(conn))
}

// removeCopy leaves nothing on disk, however the guest ends. It spares an agent that is installed.
// The shell that started the guest removes what this cannot.
func removeCopy(path string) {
	if folder := filepath.Dir(path); strings.HasPrefix(filepath.Base(folder), stdioconn.FolderPrefix) {
		_, _ = os.Remove(path), os.Remove(folder)
	}
}

// soleListener hands out one connection.
type soleListener struct {
	address net.Addr
	conns   chan net.Conn
	closing sync.Once
}

func newSoleListener(conn net.Conn) *soleListener {
	l := &soleListener{address: conn.LocalAddr(), conns: make(chan net.Conn, 1)}
	l.conns <- conn
	return l
}

func (l *soleListener) Accept() (net.Conn, error) {
	if conn, open := <-l.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *soleListener) Close() error {
	l.closing.Do(func() { close(l.conns) })
	return nil
}

func (l *soleListener) Addr() net.Addr { return l.address }
