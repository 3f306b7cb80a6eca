// Package ssh starts guest agents on hosts that offer nothing but SSH.
//
// It drives the user's own ssh, so their configuration, agent, jump hosts and known hosts apply.
// One session to each host copies the agent, starts it and carries its control connection.
//
// It forwards nothing, and uses a control master only if one is running already. The agent goes into
// a private folder in the first of the temporary and home folders that has room and lets it run, and
// removes that as it starts. Its token comes on standard input and is written to no file. sudo's
// log_input would record it, but it is useless once the agent has exited.
package ssh

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/probemesh/probemesh/ctl/internal/launch"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// Sudo says when a guest runs under sudo.
type Sudo string

// The choices.
const (
	SudoAuto   Sudo = "auto" // where it needs no password
	SudoAlways Sudo = "always"
	SudoNever  Sudo = "never"
)

// The defaults of Options.
const (
	// DefaultParallel stays under the ten unfinished logins at which sshd, on a jump host that all
	// share, begins to drop new ones.
	DefaultParallel = 8
	DefaultTimeout  = 15 * time.Second
)

// Options applies to every host. A target's own user wins, and its own key is offered first.
type Options struct {
	User, KeyFile, ConfigFile string
	AgentDir                  string
	Sudo                      Sudo
	Parallel                  int           // how many hosts are being logged in to at once, and how many copied to
	Timeout                   time.Duration // how long a host has to answer
}

func (o Options) check() error {
	switch {
	case !slices.Contains([]Sudo{SudoAuto, SudoAlways, SudoNever}, o.Sudo):
		return fmt.Errorf("--ssh-sudo %q: want auto, always or never", o.Sudo)
	case o.Parallel < 1:
		return fmt.Errorf("--ssh-parallel %d: want a number of hosts from 1 up", o.Parallel)
	case o.Timeout < time.Second:
		return fmt.Errorf("--ssh-timeout %s: want 1s or more", o.Timeout)
	}
	if _, err := os.Stat(o.KeyFile); err != nil && o.KeyFile != "" {
		return fmt.Errorf("--ssh-key: %w; name the file of a private key", err)
	}
	if _, err := os.Stat(o.ConfigFile); err != nil && o.ConfigFile != "" && o.ConfigFile != "none" {
		return fmt.Errorf("--ssh-config: %w; name a file like ~/.ssh/config", err)
	}
	if err := checkUser(o.User); err != nil {
		return fmt.Errorf("--ssh-user: %w", err)
	}
	return nil
}

// Client starts guests. It is safe for concurrent use.
type Client struct {
	options   Options
	program   string
	overrides []string
	agents    *launch.Shelf
	// A host holds a place for its login, and another for its copy. Starting needs none.
	logins, copies chan struct{}
	sessions       sync.WaitGroup
}

// NewClient checks the options, and contacts no host.
func NewClient(options Options) (*Client, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, fmt.Errorf("--ssh: %w; install the OpenSSH client", err)
	}
	agents, err := launch.NewShelf(options.AgentDir)
	if err != nil {
		return nil, err
	}
	return &Client{
		options: options, program: program, overrides: sessionOverrides(program), agents: agents,
		logins: make(chan struct{}, options.Parallel), copies: make(chan struct{}, options.Parallel),
	}, nil
}

// Visit starts a guest, which lasts until the connection is closed or ctx ends. If there is no
// connection, the login says why.
func (c *Client) Visit(ctx context.Context, target Target) (*rpc.Conn, *pb.Login) {
	if target.User == "" {
		target.User = c.options.User
	}
	login := &pb.Login{Target: target.String()}
	conn, err := c.visit(ctx, target, login)
	if err != nil {
		explain(login, err)
	}
	return conn, login
}

func (c *Client) visit(ctx context.Context, target Target, login *pb.Login) (*rpc.Conn, error) {
	c.logins <- struct{}{}
	loggedIn := sync.OnceFunc(func() { <-c.logins })
	defer loggedIn()
	s, err := c.open(ctx, target)
	if err != nil {
		return nil, err
	}
	operator := trust.NewOperator() // Each host gets a token that is good for no other.
	if err := c.bootstrap(s, operator.Agent(), target.NoSudo, login, loggedIn); err != nil {
		return nil, s.abandon(err)
	}
	s.watchdog.Stop()

	conn, err := launch.Dial(operator, s.output, s, "its SSH session ended")
	if err != nil {
		return nil, s.abandon(err)
	}
	return conn, nil
}

// Wait returns once every ssh has ended. That takes a moment at most after the contexts have.
func (c *Client) Wait() { c.sessions.Wait() }
