package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/run/pace"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

// The defaults of a request.
const (
	DefaultTimeout = 2 * time.Minute
	// DefaultProbeTimeout ends just before the kernel would send a SYN again.
	DefaultProbeTimeout = 900 * time.Millisecond
	longestProbeTimeout = 30 * time.Second
)

// grace is how long past its timeout a run may take to learn whether the hosts changed under it.
const grace = time.Second

// Coordinator runs checks on one mesh. It is safe for concurrent use.
type Coordinator struct {
	Seeds    []string // the host:port of agents' control services
	Identity trust.Identity
	Guests   []Guest // hosts to check beside the members, or with no seeds alone
}

// RequestError means that the request cannot be carried out as it stands.
type RequestError struct{ Err error }

func (e RequestError) Error() string { return e.Err.Error() }

// NoMeshError means that no seed answered.
type NoMeshError struct{ error }

// run is the state of one Run.
type run struct {
	*Coordinator
	discovery
	id                uint64
	scope             plan.Scope
	timeout, patience time.Duration
	progress          func(*pb.Progress)
	report            *pb.Report
	recorder          evidence.Recorder // of the report, from the plan on
	agents            map[string]*agent // those that were reached, by name
	// pods has the agents of the probe pods that were reached, by their node's name. The node of such
	// an agent stands for the pod, and is not in the report.
	pods map[string]*agent

	unsized []evidence.Flow // what the sweep leaves for the trace to send again

	// What spares the hosts and their switch ports, from the plan on.
	syns       *ration.Ledger
	neighbors  *pace.Neighbors
	borrowed   []port.Port
	lastDial   time.Time // of those that cost the coordinator's host, which may be a node, a question
	dispatcher *dispatcher
}

// Run checks the mesh. progress may be called from any goroutine, but only by one at a time.
//
// What the request's timeout cuts short is unchecked in the report. If ctx ends, there is no report.
func (c *Coordinator) Run(ctx context.Context, request *pb.Request, progress func(*pb.Progress)) (*pb.Report, error) {
	r, err := c.newRun(request, progress)
	if err != nil {
		return nil, err
	}
	defer r.hangUp()

	called := time.Now()
	started, err := r.muster(ctx)
	if noMesh, ok := errors.AsType[NoMeshError](err); ok && r.enrolWithoutMesh(noMesh) {
		started, err = time.Now(), nil
	}
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	collectSoonerIfMany(len(r.agents))
	deadline := started.Add(r.timeout)
	if len(r.Guests) > 0 { // The logins are part of the time that a run takes, and not of its timeout.
		started = called
	}
	r.report.Started = timestamppb.New(started)
	if err = r.checkDescriptors(); err == nil && !request.GetMembersOnly() {
		err = r.probe(ctx, deadline)
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return nil, err
	}

	r.notePodInterruptions(ctx)
	r.progress(&pb.Progress{Stage: pb.Stage_STAGE_DIAGNOSE})
	if err := r.conclude(ctx); err != nil {
		return nil, err
	}
	r.report.Duration = durationpb.New(time.Since(started))
	return r.report, nil
}

func (c *Coordinator) newRun(request *pb.Request, progress func(*pb.Progress)) (*run, error) {
	if request = proto.CloneOf(request); request.GetSample() > 0 && request.SampleSeed == nil {
		request.SampleSeed = new(rand.Uint32())
	}
	scope, err := Check(request)
	if err != nil {
		return nil, err
	}
	id := rand.Uint64()
	return &run{
		Coordinator: c, id: id, scope: scope, progress: progress, dispatcher: newDispatcher(),
		timeout:  cmp.Or(request.GetTimeout().AsDuration(), DefaultTimeout),
		patience: cmp.Or(request.GetProbeTimeout().AsDuration(), DefaultProbeTimeout),
		report:   &pb.Report{Format: evidence.Format, Id: fmt.Sprintf("%016x", id), Request: secret.HideInRequest(request)},
	}, nil
}

// Check finds the mistakes in a request that need no mesh to show.
func Check(request *pb.Request) (plan.Scope, error) {
	scope, err := plan.ParseScope(request)
	switch patience := request.GetProbeTimeout().AsDuration(); {
	case request == nil:
		err = errors.New("the request is missing")
	case request.GetWait().AsDuration() < 0 || request.GetTimeout().AsDuration() < 0:
		err = fmt.Errorf("--wait and --timeout cannot be negative; write one like %s", DefaultTimeout)
	case patience != 0 && (patience < 10*time.Millisecond || patience > longestProbeTimeout):
		err = fmt.Errorf("--probe-timeout %s: want from 10ms to %s", patience, longestProbeTimeout)
	case request.GetArpRate() != 0 && request.GetArpRate() < pace.LeastARPRate:
		err = fmt.Errorf("--arp-rate %d: want %d or more, which leaves room for gossip", request.GetArpRate(), pace.LeastARPRate)
	}
	if err != nil {
		return scope, RequestError{err}
	}
	return scope, nil
}

func (r *run) probe(ctx context.Context, deadline time.Time) error {
	graced, cancel := context.WithDeadline(ctx, deadline.Add(grace))
	defer cancel()
	ctx, cancel = context.WithDeadline(graced, deadline)
	defer cancel()
	r.watch(ctx)

	planned, err := r.plan(ctx)
	if err != nil {
		return err
	}
	r.report.Endpoints, r.report.Exclusions, r.report.Rows = planned.Endpoints, planned.Exclusions, planned.Rows
	r.report.Coverage = planned.Coverage
	if r.recorder, err = evidence.Record(r.report); err != nil {
		return err
	}
	ev := r.recorder.Evidence
	if err := r.checkPace(ev); err != nil {
		return err
	}
	r.inspectHosts(ctx, ev)
	names := r.lookUpNames(ctx, planned.Policy())
	r.syns, r.neighbors = ration.NewLedger(), pace.NewNeighbors(ev, r.report.GetRequest().GetArpRate())
	r.prepare(ctx, ev, planned)
	busiest, wait := r.neighbors.Busiest()
	if err := r.checkARPWait(busiest, wait, r.timeout-time.Until(deadline)); err != nil {
		return err
	}
	if !r.neighbors.Warm() && time.Since(r.lastDial) < pace.ARPWindow {
		r.hold(ctx, pb.Stage_STAGE_SWEEP, pb.Hold_HOLD_ARP_RATE, r.lastDial.Add(pace.ARPWindow))
	}
	r.sweepAndBorrow(ctx, ev, planned)
	planned = r.widen(ctx, ev, planned)
	r.renewStandIns(ctx, ev, planned)
	r.exchangeAround(ctx, ev, planned, r.trace)
	r.timeSlowPairs(ctx, ev)
	r.recorder.ThinRoundTrips()
	r.noteChanges(graced, ev)
	r.traceHops(ctx, ev)
	r.release(ctx)
	if err := r.checkPods(ctx, ev, planned.Policy()); err != nil {
		return err
	}
	r.report.Names = names.finish()
	r.checkEndpoints(ctx, names)
	r.checkServices(ctx)
	r.measureRates(ctx, ev)
	return nil
}

func (r *run) hangUp() {
	for _, a := range r.everyAgent() {
		a.conn.Close()
	}
	r.conns.close()
}
