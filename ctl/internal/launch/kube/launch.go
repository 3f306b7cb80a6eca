package kube

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/run"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// What the API server is asked to do at once. A kubelet that is out of reach holds an exec up, but no copy.
const mostWrites, mostExecs, mostCopies = 8, 64, 8

// Work is what a run needs of the cluster.
type Work struct {
	// Nodes names those that take part. With none, all do.
	Nodes []string
	// HostsOnly spares the probe pods and the Services.
	HostsOnly     bool
	Wait, Timeout time.Duration
}

// Launch is one run's pods and Services.
type Launch struct {
	*Cluster
	blueprint
	work   Work
	places []*place

	writes, execs, copies gate
	background            sync.WaitGroup
	stop                  context.CancelFunc

	mu   sync.Mutex
	made []string // the path of each object that may exist
}

// place is one node's part in a run.
type place struct {
	node  node
	host  *agent
	probe *agent // nil if none is wanted
}

// gate admits as many at once as it has room for.
type gate chan struct{}

func (g gate) enter(ctx context.Context) (leave func(), err error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	select {
	case g <- struct{}{}:
		return func() { <-g }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// NewLaunch creates nothing yet.
func (c *Cluster) NewLaunch(work Work) *Launch {
	l := &Launch{
		Cluster: c, blueprint: c.newBlueprint(work), work: work, stop: func() {},
		writes: make(gate, mostWrites), execs: make(gate, mostExecs), copies: make(gate, mostCopies),
	}
	for i, n := range c.nodes {
		if len(work.Nodes) > 0 && !slices.ContainsFunc(work.Nodes, func(name string) bool { return strings.EqualFold(name, n.Name) }) {
			continue
		}
		p := &place{node: n, host: &agent{role: onHost, name: l.podName(onHost, i), tracker: newTracker()}}
		if !work.HostsOnly {
			p.probe = &agent{role: probe, name: l.podName(probe, i), tracker: newTracker()}
		}
		l.places = append(l.places, p)
	}
	return l
}

// Start returns when each node has its agents, or a reason why not. It fails only for what concerns
// the whole cluster. Whatever it returns, Remove must follow.
func (l *Launch) Start(ctx context.Context, progress func(*pb.Progress)) error {
	if len(l.places) == 0 {
		return nil
	}
	ctx, l.stop = context.WithCancel(ctx)
	status := &pb.Progress{Stage: pb.Stage_STAGE_LOGIN, Total: uint32(len(l.places))}
	progress(status)
	if err := l.client.demand(ctx, podRights); err != nil {
		return err
	}
	if err := l.rehearse(ctx); err != nil {
		return err
	}
	if l.client.demand(ctx, leaseRights) == nil {
		_ = l.takeLease(ctx) // Without it, the pods still end at their own deadline.
	}

	starting, started := context.WithCancel(ctx)
	defer started()
	l.track(starting, l.trackers())
	var places sync.WaitGroup
	var counting sync.Mutex
	for _, p := range l.places {
		places.Go(func() {
			l.occupy(ctx, p)
			counting.Lock()
			defer counting.Unlock()
			status.Done++
			progress(status)
		})
	}
	places.Wait()
	if !l.work.HostsOnly && ctx.Err() == nil {
		l.survey(ctx)
	}
	return ctx.Err()
}

func (l *Launch) trackers() map[string]*tracker {
	trackers := map[string]*tracker{}
	for _, p := range l.places {
		trackers[p.host.name] = p.host.tracker
		if p.probe != nil {
			trackers[p.probe.name] = p.probe.tracker
		}
	}
	return trackers
}

// occupy starts a node's two agents side by side. A probe pod is of no use without the host's.
func (l *Launch) occupy(ctx context.Context, p *place) {
	if p.probe == nil {
		l.start(ctx, p.node, p.host)
		return
	}
	forProbe, giveUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, giveUp)
	var probing sync.WaitGroup
	probing.Go(func() { l.start(forProbe, p.node, p.probe) })
	if l.start(ctx, p.node, p.host); p.host.conn == nil {
		giveUp()
	}
	probing.Wait()
}

func (p *place) hasProbePod() bool {
	return p.host.conn != nil && p.probe != nil && p.probe.conn != nil
}

// Guests hands the agents over to a coordinator.
func (l *Launch) Guests() []run.Guest {
	return each.Map(l.places, func(p *place) run.Guest {
		guest := run.Guest{Record: p.node.record, Port: p.node.kubeletPort(), Visit: func(context.Context) (*rpc.Conn, *pb.Login) {
			return p.host.conn, &pb.Login{InPod: true, Target: l.namespace + "/" + p.host.name, Failure: p.host.failure.kind, Reasons: p.host.failure.reasons}
		}}
		if p.probe != nil && p.host.conn != nil {
			guest.VisitPod = func(context.Context) (*rpc.Conn, *pb.ProbePod) { return p.probe.conn, l.describe(p.probe) }
		}
		return guest
	})
}

func (l *Launch) describe(a *agent) *pb.ProbePod {
	described := &pb.ProbePod{Name: a.name, Namespace: l.namespace, Failure: a.failure.kind, Reasons: a.failure.reasons, NameServers: a.nameServers}
	if a.conn != nil {
		described.Addresses = each.Map(a.pod.Status.PodIPs, func(address corev1.PodIP) string { return address.IP })
	}
	return described
}
