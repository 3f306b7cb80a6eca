package run

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// releaseWait bounds how long a run waits for agents to confirm that they have let go. One that
// does not will do so when its connection closes.
const releaseWait = 2 * time.Second

// shortestSilence is how long an agent may answer nothing, however short the run's timeout.
const shortestSilence = 2 * time.Second

// silencePerAgent lengthens the silence among thousands of agents. Each is called several times within
// it, and those calls would otherwise take up the coordinator, and hold up their own answers.
const silencePerAgent = 5 * time.Millisecond

// agent is the connection to one node. One goroutine uses it at a time.
type agent struct {
	node    *pb.Node
	conn    *rpc.Conn
	client  pb.AgentServiceClient
	session pb.AgentService_SessionClient // nil until it is prepared

	rate      uint32 // that it keeps to, in probes a second; zero until it is prepared
	outOfTime bool   // It dropped out only because the run's time was up.
	silent    atomic.Pointer[error]
}

// watch hangs up on each agent that stops answering, until ctx ends. Every node waits for the
// slowest at each step, so one that is frozen must leave the others time to finish.
func (r *run) watch(ctx context.Context) {
	longest := max(r.overExec(rpc.LongestSilence), time.Duration(len(r.agents))*silencePerAgent)
	silence := min(max(r.timeout/2, shortestSilence), longest)
	for _, a := range r.everyAgent() {
		go func() {
			if err := rpc.Watch(ctx, a.conn, silence); err != nil {
				a.silent.Store(&err)
				a.conn.Close()
			}
		}()
	}
}

// order sends an order and waits for its result. If that fails, the node is out of the run, and
// this and every later order to it returns nil.
func (a *agent) order(ctx context.Context, order *pb.SessionRequest) *pb.SessionResponse {
	if a.node.GetInterruption() != "" {
		return nil
	}
	var err error
	if a.session == nil {
		a.session, err = a.client.Session(ctx)
	}
	if err == nil {
		err = a.session.Send(order)
	}
	var response *pb.SessionResponse
	if err == nil || errors.Is(err, io.EOF) { // The reason for EOF comes from Recv.
		response, err = a.session.Recv()
	}
	if err != nil {
		a.interrupt(ctx, err)
	}
	return response
}

// endSession waits until the agent has let go of its ports. The next order opens another session.
func (a *agent) endSession() {
	if a.session != nil && a.node.GetInterruption() == "" && a.session.CloseSend() == nil {
		_, _ = a.session.Recv() // It returns when the agent has ended the stream, or is gone.
		a.session = nil
	}
}

// interrupt takes the node out of the run. The first reason stands.
func (a *agent) interrupt(ctx context.Context, err error) {
	switch silent := a.silent.Load(); {
	case a.node.GetInterruption() != "":
	case silent != nil:
		a.node.Interruption = (*silent).Error()
	case timedOut(ctx) != "":
		a.node.Interruption, a.outOfTime = timedOut(ctx), true
		if a.slowed() {
			a.node.Interruption += ", at " + words.Count(a.rate, "probe") + " a second"
		}
	default:
		a.node.Interruption = words.Clean(a.conn.Cause(err).Error())
	}
}

// slowed reports whether --rate or the agent's own cap holds its probes back.
func (a *agent) slowed() bool { return 0 < a.rate && a.rate < DefaultRate }

// timedOut returns the interruption of a run that is out of time, and otherwise "".
// It reads the clock because gRPC may notice the deadline before the context does.
func timedOut(ctx context.Context) string {
	if deadline, bounded := ctx.Deadline(); bounded && !time.Now().Before(deadline) {
		return "the run reached its --timeout"
	}
	return ""
}

// onNodes calls do for each node that has endpoints, all at once, and waits.
func (r *run) onNodes(ev *evidence.Evidence, stage pb.Stage, do func(*evidence.Node, *agent)) {
	var nodes []*evidence.Node
	for _, node := range ev.Nodes {
		if len(node.Endpoints) > 0 {
			nodes = append(nodes, node)
		}
	}
	// Where they must take turns, neighbours in the list would all meet one silent host at the same moment.
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	done := r.counter(stage, len(nodes))
	inParallel(len(nodes), func(i int) {
		do(nodes[i], r.agents[nodes[i].GetName()])
		done()
	})
}

// release ends the sessions, and waits so that no port is still held when the run returns.
func (r *run) release(ctx context.Context) {
	var sessions sync.WaitGroup
	for _, a := range r.everyAgent() {
		sessions.Go(a.endSession)
	}
	ctx, cancel := context.WithTimeout(ctx, r.overExec(releaseWait))
	defer cancel()
	defer context.AfterFunc(ctx, r.hangUp)()
	sessions.Wait()
}

// counter announces a stage, and returns the function by which each node reports that it is done.
func (r *run) counter(stage pb.Stage, total int) (done func()) {
	var mu sync.Mutex
	count := uint32(0)
	r.progress(&pb.Progress{Stage: stage, Total: uint32(total)})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		count++
		r.progress(&pb.Progress{Stage: stage, Done: count, Total: uint32(total)})
	}
}

func inParallel(n int, do func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { do(i) })
	}
	all.Wait()
}
