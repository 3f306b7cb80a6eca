package kube

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/probemesh/probemesh/ctl/internal/launch"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/version"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/stdioconn"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

//go:embed bootstrap.sh
var script string

// mostLines is far more than the script ever says, and bounds what a pod can make this keep.
const mostLines = 64

// guestArguments has what the agent could not find out from inside a container.
var guestArguments = map[role][]string{
	onHost: {stdioconn.Argument, "--state=joined", "--host-etc=" + hostEtc},
	probe:  {stdioconn.Argument, "--state=candidate"}, // It stands in on its free ports.
}

// agent is one pod, and what has come of it.
type agent struct {
	role    role
	name    string // the pod's
	tracker *tracker

	pod         *corev1.Pod // as it was when it began to run
	nameServers []string
	search      []string
	conn        *rpc.Conn // nil if it has failed
	described   *pb.Host
	failure     failure
}

// start creates the pod and starts its agent, which lasts until ctx ends.
func (l *Launch) start(ctx context.Context, n node, a *agent) {
	err := l.tryToStart(ctx, n, a)
	if known, ok := errors.AsType[failure](err); ok {
		a.failure = known
	} else if err != nil {
		a.failure = fail(pb.LoginFailure_LOGIN_FAILURE_NOT_RUN, "%v", err)
	}
}

func (l *Launch) tryToStart(ctx context.Context, n node, a *agent) (err error) {
	if readiness(n.Node).Status == corev1.ConditionUnknown {
		return failure{kind: pb.LoginFailure_LOGIN_FAILURE_KUBELET_SILENT} // Its record has the Node's condition.
	}
	if err := l.create(ctx, pathOf(core, l.namespace, "pods"), a.name, l.pod(a.role, a.name, n.Name), nil); err != nil {
		return fail(pb.LoginFailure_LOGIN_FAILURE_NOT_ADMITTED, "Creating it failed: %v", err)
	}
	if a.pod, err = a.tracker.await(ctx, max(startWait, l.work.Wait)); err != nil {
		return err
	}

	leave, err := l.execs.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	command := []string{"sh", "-c", script, "sh", agentFolder, "probemesh-agent version " + version.String()}
	s, err := l.client.exec(ctx, a.name, append(command, guestArguments[a.role]...))
	if err != nil {
		return err
	}
	defer s.watchdog.Stop()
	operator := trust.NewOperator() // Each pod gets a token that is good for no other.
	if err = l.bootstrap(ctx, s, n, a, operator.Agent()); err == nil {
		err = a.connect(ctx, s, operator)
	}
	if err != nil {
		s.Close()
	}
	return err
}

// bootstrap is this side of the dialogue with bootstrap.sh. When it succeeds, the guest is serving.
func (l *Launch) bootstrap(ctx context.Context, s *session, n node, a *agent, token trust.Agent) error {
	for range mostLines {
		line, err := s.readLine()
		switch verb, rest, _ := strings.Cut(line, " "); {
		case err != nil || line == stdioconn.Ready:
			return err
		case verb == "nameserver":
			if addr, err := netip.ParseAddr(rest); err == nil {
				a.nameServers = append(a.nameServers, addr.String())
			}
		case verb == "search":
			a.search = strings.Fields(rest)
		case verb == "send":
			err = l.sendAgent(ctx, s, n)
		case verb == "starting":
			err = s.send([]byte(token.Token() + "\n"))
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the pod's shell says more than it was asked")
}

func (l *Launch) sendAgent(ctx context.Context, s *session, n node) error {
	program, err := l.client.agents.ForArchitecture(n.Status.NodeInfo.Architecture)
	if err != nil {
		return fail(pb.LoginFailure_LOGIN_FAILURE_NO_BINARY, "%v", err)
	}
	s.watchdog.Stop()
	leave, err := l.copies.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	if err := s.send(fmt.Appendln(nil, len(program.Gzipped()))); err != nil {
		return err
	}
	return s.send(program.Gzipped())
}

// connect makes a first call at once, since the guest does not wait long for its handshake.
func (a *agent) connect(ctx context.Context, s *session, operator trust.Operator) error {
	s.watchdog.Reset(stallWait)
	conn, err := launch.Dial(operator, s.output, s, "its pod was ended, or its exec through the API server was")
	if err != nil {
		return err
	}
	response, err := pb.NewAgentServiceClient(conn).DescribeHost(ctx, &pb.DescribeHostRequest{WithoutState: true})
	if err != nil {
		conn.Close()
		return fmt.Errorf("the agent started, and did not describe its host: %w", conn.Cause(err))
	}
	a.conn, a.described = conn, response.GetHost()
	return nil
}
