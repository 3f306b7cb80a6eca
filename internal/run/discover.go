package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/transport/rpc"
	"github.com/probemesh/probemesh/internal/transport/trust"
)

const (
	// stragglerWait is how long other seeds get to add their view once one has answered.
	stragglerWait = 500 * time.Millisecond
	// gossipWait is how long gossip gets to bring a record's agent before its addresses are dialled.
	gossipWait = time.Second
)

// discovery is what a run knows of the mesh beside its nodes.
type discovery struct {
	outsiders  []view            // of the agents that only a record's address led to
	unheardBy  map[string]string // for a member that gossip does not reach, the seed that says so
	bystanders []*pb.Member      // members that take no part, and may relay
	conns      connections
}

// view is the members as one agent knows them.
type view []*pb.Member

func (v view) owner() string {
	if i := slices.IndexFunc(v, (*pb.Member).GetSelf); i >= 0 {
		return v[i].GetName()
	}
	return ""
}

// gather finds and reaches the nodes, again and again while some are missing or do not answer and
// the request's wait lasts. It returns when the run's timeout starts, which of all this counts only the
// last attempt to reach the members.
func (r *run) gather(ctx context.Context) (time.Time, error) {
	deadline := time.Now().Add(r.report.GetRequest().GetWait().AsDuration())
	for least := int(r.report.GetRequest().GetExpectedCount()); ; {
		r.hangUp()
		r.report.Nodes, r.agents = nil, map[string]*agent{}
		members, err := r.discover(ctx, least, deadline)
		if err != nil {
			return time.Time{}, err
		}
		started := time.Now()
		bounded, cancel := context.WithTimeout(ctx, r.timeout)
		err = r.reach(bounded, members)
		cancel()
		if err != nil {
			return time.Time{}, err
		}
		spent := time.Since(started)
		unreachable := slices.ContainsFunc(r.report.GetNodes(),
			func(n *pb.Node) bool { return n.GetPresence() == pb.Presence_PRESENCE_UNREACHABLE })
		missing := r.matchRecords()
		if missing && r.findOutsiders(ctx) {
			least = int(r.report.GetRequest().GetExpectedCount())
			continue
		}
		if !unreachable && !missing && r.hasExpected(members) || !time.Now().Before(deadline) {
			return time.Now().Add(-spent), nil
		}
		if missing && !unreachable { // Only another member can be the missing one.
			least = len(liveNames(members)) + 1
		}
		if err := rpc.Pause(ctx); err != nil {
			return time.Time{}, err
		}
	}
}

// hasExpected reports whether all whom the request expects have joined.
func (r *run) hasExpected(members []*pb.Member) bool {
	request, live := r.report.GetRequest(), liveNames(members)
	return request.GetPair() != nil || // Only a pair is left of the members, and discover has waited.
		len(live) >= int(request.GetExpectedCount()) && len(absent(request.GetExpectedNodes(), live)) == 0
}

// matchRecords enters the spec's nodes in the report, and reports whether any has no agent.
func (r *run) matchRecords() (missing bool) {
	unmatched := roster.Match(r.scope.Spec.GetNodes(), r.report.GetNodes())
	r.report.Nodes = append(r.report.Nodes, unmatched...)
	slices.SortFunc(r.report.Nodes, func(a, b *pb.Node) int { return words.CompareNames(a.GetName(), b.GetName()) })
	return len(unmatched) > 0
}

// enrolWithoutMesh enters the spec's nodes when no agent answers, and reports whether there is
// anything to say of them: a machine that never came up is no fault of the network.
func (r *run) enrolWithoutMesh(noMesh NoMeshError) (telling bool) {
	r.matchRecords()
	for _, node := range r.report.GetNodes() {
		if record := r.scope.Spec.GetNodes()[node.GetRecords()[0]]; record.GetTrouble() != "" && record.GetState() != pb.NodeState_NODE_STATE_JOINED {
			telling = true
		} else {
			node.Presence, node.Interruption = pb.Presence_PRESENCE_UNREACHABLE, words.Clean(noMesh.Error())
		}
	}
	return telling
}

func liveNames(members []*pb.Member) []string {
	return each.Distinct(each.Where(members, func(m *pb.Member) bool { return !m.GetFailed() }), (*pb.Member).GetName)
}

// discover returns the members that the run concerns, once the expected ones are there or the wait
// is over. It enters the nodes that stay away in the report.
func (r *run) discover(ctx context.Context, least int, deadline time.Time) ([]*pb.Member, error) {
	request, began := r.report.GetRequest(), time.Now()
	for {
		members, err := r.listMembers(ctx)
		live := liveNames(members)
		wanted := slices.Clone(request.GetExpectedNodes())
		if pair := request.GetPair(); pair != nil {
			wanted = append(wanted, pair.GetSource(), pair.GetDestination())
		}
		expected := max(int(request.GetExpectedCount()), len(request.GetExpectedNodes()), len(request.GetSpec().GetNodes()))
		r.progress(&pb.Progress{Stage: pb.Stage_STAGE_DISCOVER, Done: uint32(len(live)), Total: uint32(expected)})

		complete := err == nil && len(live) >= least && len(absent(wanted, live)) == 0
		_, hopeless := errors.AsType[RequestError](err)
		worthDialling := err == nil && r.mayDialRecords() && time.Since(began) >= gossipWait
		if complete || hopeless || worthDialling || !time.Now().Before(deadline) {
			if err != nil {
				return nil, err
			}
			return r.enrol(members)
		}
		if err := rpc.Pause(ctx); err != nil {
			return nil, err
		}
	}
}

// find returns the name that an operator means. Host names know no letter case.
func find(name string, names []string) (string, bool) {
	if slices.Contains(names, name) {
		return name, true
	}
	if i := slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(name, other) }); i >= 0 {
		return names[i], true
	}
	return name, false
}

func absent(wanted, names []string) []string {
	return each.Where(each.Distinct(wanted, each.Itself), func(name string) bool {
		_, found := find(name, names)
		return !found
	})
}

func (r *run) enrol(members []*pb.Member) ([]*pb.Member, error) {
	request, names := r.report.GetRequest(), each.Distinct(members, (*pb.Member).GetName)
	slices.SortFunc(names, words.CompareNames)
	r.report.Members = uint32(len(names))
	for _, name := range absent(request.GetExpectedNodes(), names) {
		r.report.Nodes = append(r.report.Nodes, &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_MISSING})
	}
	pair := request.GetPair()
	if pair == nil {
		return members, nil
	}
	for _, name := range []*string{&pair.Source, &pair.Destination} {
		var found bool
		if *name, found = find(*name, names); !found {
			return nil, RequestError{fmt.Errorf("the mesh has no node %q, only %s; `probemeshctl nodes` lists them", *name, words.List(names))}
		}
	}
	r.scope.Pair = pair
	inPair := func(m *pb.Member) bool {
		return m.GetName() == pair.GetSource() || m.GetName() == pair.GetDestination()
	}
	r.bystanders = slices.DeleteFunc(slices.Clone(members), inPair)
	return each.Where(members, inPair), nil
}

// listMembers returns all that the seeds know. They may be on different sides of a partition.
func (r *run) listMembers(ctx context.Context) ([]*pb.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer cancel()
	views, errs := make([]view, len(r.Seeds)), make([]error, len(r.Seeds))
	inParallel(len(r.Seeds), func(i int) {
		if views[i], errs[i] = r.askSeed(ctx, r.Seeds[i]); errs[i] == nil {
			time.AfterFunc(stragglerWait, cancel)
		}
	})
	if slices.Contains(errs, nil) {
		members := slices.Concat(append(views, r.outsiders...)...)
		r.unheardBy = unheard(members, views)
		return members, nil
	}

	reasons := make([]string, len(errs))
	for i, err := range errs {
		switch {
		case errors.Is(err, trust.ErrOtherMesh):
			return nil, RequestError{fmt.Errorf("wrong token: the agent at %s belongs to another mesh; use the operator.token that was written with its agent.token", r.Seeds[i])}
		case errors.Is(err, trust.ErrIsServer):
			return nil, RequestError{fmt.Errorf("%s: %w; name it with --server", r.Seeds[i], err)}
		}
		reasons[i] = fmt.Sprintf("%s (%v)", r.Seeds[i], err)
	}
	return nil, NoMeshError{fmt.Errorf("no mesh at %s; start probemesh-agent there and open its control port, or give --mesh another agent's address", words.List(reasons))}
}

// unheard finds the members that the seed with the widest view does not see alive.
func unheard(members []*pb.Member, views []view) map[string]string {
	widest := slices.MaxFunc(views, func(a, b view) int { return len(liveNames(a)) - len(liveNames(b)) })
	seed, unheardBy := widest.owner(), map[string]string{}
	for _, member := range members {
		unheardBy[member.GetName()] = seed
	}
	for _, name := range liveNames(widest) {
		delete(unheardBy, name)
	}
	return unheardBy
}

func (r *run) askSeed(ctx context.Context, address string) (view, error) {
	conn, err := rpc.Dial(address, r.Identity.DialAgent())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return contact{way: way{address: address}, conn: conn}.view(ctx)
}

// view asks the agent for its members. It may be reachable only as it was named, such as through a
// forwarded port, so that address goes first among its own.
func (c contact) view(ctx context.Context) (view, error) {
	seen, err := viewOf(ctx, c.conn)
	for _, member := range each.Where(seen, (*pb.Member).GetSelf) {
		member.ControlAddresses = slices.Insert(member.ControlAddresses, 0, c.address)
	}
	return seen, err
}

func viewOf(ctx context.Context, conn *rpc.Conn) (view, error) {
	response, err := pb.NewAgentServiceClient(conn).ListMembers(ctx, new(pb.ListMembersRequest))
	if err != nil {
		return nil, conn.Cause(err)
	}
	return response.GetMembers(), nil
}
