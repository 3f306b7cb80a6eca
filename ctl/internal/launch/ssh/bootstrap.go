package ssh

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

//go:embed bootstrap.sh
var script string

// mostRemarks is far more than the script ever says, and bounds what a host can make this keep.
const mostRemarks = 64

// bootstrap is this side of the dialogue with bootstrap.sh. When it succeeds, the guest is serving.
func (c *Client) bootstrap(s *session, token trust.Agent, noSudo bool, login *pb.Login, loggedIn func()) error {
	mark, sudo := rand.Text(), c.options.Sudo
	forbidden := noSudo && sudo == SudoAuto
	if forbidden {
		sudo = SudoNever
	}
	settings := fmt.Sprintf("mark=%s name=%s sudo=%s argument=%s\n", mark, stdioconn.FolderPrefix+rand.Text(), sudo, stdioconn.Argument)
	_ = s.send([]byte(settings + script)) // If it has ended, what it printed is still to be read.

	var payload []byte
	var denied denial
	copied := func() {}
	defer func() { copied() }()
	for range mostRemarks {
		line, err := s.await(mark)
		if err != nil {
			return err
		}
		switch verb, rest, _ := strings.Cut(line, " "); verb {
		case "port":
			number, _ := listing.ParsePort(rest)
			login.Port = uint32(number)
		case "platform":
			loggedIn()
			if payload, err = c.payloadFor(rest); err == nil {
				copied() // A host that names its platform again gets no second place.
				copied = c.awaitCopy(s)
				err = s.send(fmt.Appendln(nil, len(payload)))
			}
		case "send":
			err = s.send(payload)
			copied()
		case "unprivileged":
			if forbidden {
				rest = "ansible_become is false; --ssh-sudo always overrides it"
			}
			if login.Unprivileged = printable(rest); c.options.Sudo == SudoAlways {
				err = failure{pb.LoginFailure_LOGIN_FAILURE_SUDO, []string{rest}}
			}
		case "starting":
			if err = s.send([]byte(token.Token() + "\n")); err == nil {
				_, err = s.await(stdioconn.Ready)
			}
			return err
		case "denied":
			err = denied.failure()
		default:
			denied.add(verb, rest)
		}
		if err != nil {
			return err
		}
	}
	return errEnded
}

// awaitCopy waits for a place to copy in. The wait is not held against the host.
func (c *Client) awaitCopy(s *session) (leave func()) {
	s.watchdog.Stop()
	defer s.watchdog.Reset(s.patience)
	c.copies <- struct{}{}
	return sync.OnceFunc(func() { <-c.copies })
}

func (c *Client) payloadFor(description string) ([]byte, error) {
	packing, platform, _ := strings.Cut(description, " ")
	agent, err := c.agents.ForPlatform(platform)
	switch {
	case err != nil:
		return nil, failure{pb.LoginFailure_LOGIN_FAILURE_NO_BINARY, []string{err.Error()}}
	case packing == "gzip":
		return agent.Gzipped(), nil
	default:
		return agent.Plain, nil
	}
}
