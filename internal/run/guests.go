package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec/roster"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	// loginPause is the time between two attempts to log in to a host that is still starting.
	loginPause = 2 * time.Second
	sshPort    = 22
)

// Guest is a host on which an agent can be started for one run.
type Guest struct {
	Record *pb.NodeRecord // nil if no file lists it; it then goes by its own host name
	Host   string         // empty for an agent in a pod, whose host is not dialled
	Port   uint16         // zero if not given; for an agent in a pod, the kubelet's
	// Visit starts the agent, which leaves when the connection is closed. If there is no
	// connection, the login says why.
	Visit func(context.Context) (*rpc.Conn, *pb.Login)
	// VisitPod does the same for an agent without privilege in the host's probe pod. If there is no
	// connection, the pod says why. It is nil if the host has no probe pod.
	VisitPod func(context.Context) (*rpc.Conn, *pb.ProbePod)
}

// visit is what has come of a guest so far.
type visit struct {
	Guest
	meeting
	login *pb.Login // nil until it is tried
	conn  *rpc.Conn
}

// muster enters the run's nodes in the report, and returns when its timeout starts.
func (r *run) muster(ctx context.Context) (time.Time, error) {
	if len(r.Guests) == 0 {
		return r.gather(ctx)
	}
	r.scope.Spec = proto.CloneOf(r.scope.Spec) // Its records may gain aliases.
	visits := each.Map(r.guestsConcerned(), func(g Guest) *visit { return &visit{Guest: g} })
	defer r.dismissUnseated(visits)
	deadline := time.Now().Add(r.report.GetRequest().GetWait().AsDuration())
	for {
		complete, err := r.callRoll(ctx, visits)
		_, hopeless := errors.AsType[RequestError](err)
		if complete || hopeless || !time.Now().Before(deadline) {
			if err == nil {
				err = r.keepPair(visits)
			}
			r.seatPods(ctx, visits)
			return time.Now(), cmp.Or(ctx.Err(), err)
		}
		select {
		case <-time.After(min(loginPause, time.Until(deadline))):
		case <-ctx.Done():
			return time.Time{}, ctx.Err()
		}
	}
}

// callRoll reaches the mesh's members afresh, and logs in to the hosts that still need it. It
// reports whether waiting could bring no more.
func (r *run) callRoll(ctx context.Context, visits []*visit) (complete bool, err error) {
	for name, a := range r.agents {
		if a.node.GetLogin() != nil {
			delete(r.agents, name)
		}
	}
	r.hangUp()
	r.report.Nodes, r.agents = nil, map[string]*agent{}
	if len(r.Seeds) > 0 {
		members, err := r.listMembers(ctx)
		if err != nil {
			return false, err
		}
		bounded, cancel := context.WithTimeout(ctx, r.timeout)
		err = r.reach(bounded, members)
		cancel()
		if err != nil {
			return false, err
		}
	}
	complete = !slices.ContainsFunc(r.report.GetNodes(), func(n *pb.Node) bool { return n.GetPresence() == pb.Presence_PRESENCE_UNREACHABLE })

	visits = outsiders(visits, r.report.GetNodes())
	due := each.Where(visits, (*visit).due)
	hosts := each.Map(due, func(v *visit) string { return v.Host })
	if err := r.contactAll(ctx, pb.Stage_STAGE_LOGIN, hosts, func(i int) { due[i].try(ctx) }); err != nil {
		return false, err
	}
	for _, v := range visits {
		r.seat(v)
	}

	request := r.report.GetRequest()
	r.report.Members = uint32(len(r.report.GetNodes()))
	missing := absent(request.GetExpectedNodes(), each.Map(r.report.GetNodes(), (*pb.Node).GetName))
	for _, name := range missing {
		r.report.Nodes = append(r.report.Nodes, &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_MISSING})
	}
	awaited := r.matchRecords() || len(missing) > 0 || r.report.GetMembers() < request.GetExpectedCount()
	return complete && !slices.ContainsFunc(visits, (*visit).due) && (!awaited || len(r.Seeds) == 0), nil
}

// outsiders returns the hosts that are not known to be among the members.
func outsiders(visits []*visit, members []*pb.Node) []*visit {
	records := each.Map(visits, func(v *visit) *pb.NodeRecord {
		if v.Record == nil && !v.mayBeForwarded() {
			return &pb.NodeRecord{Name: v.Host}
		}
		return v.Record
	})
	roster.Match(records, members)
	spared := map[*visit]bool{}
	for _, member := range members {
		for _, position := range member.GetRecords() {
			spared[visits[position]] = !visits[position].mayLeadPast(member)
		}
	}
	return each.Where(visits, func(v *visit) bool { return !spared[v] })
}

// mayLeadPast reports whether only a login can tell if a guest is the member that it was matched to.
// A new host may have been given a member's name, or sit behind a port that a member forwards.
func (g Guest) mayLeadPast(member *pb.Node) bool {
	host := member.GetHost()
	if host.GetMachine() == "" || len(g.Record.GetAddresses()) > 0 {
		return false // There is nothing to compare with, or the member is held to the declared addresses.
	}
	addr, err := netip.ParseAddr(g.Host)
	elsewhere := err == nil && !slices.ContainsFunc(topology.NewHost(host).Addresses, func(own topology.Address) bool {
		return own.Addr() == addr && own.Global()
	})
	return elsewhere || g.mayBeForwarded() && !strings.EqualFold(g.Record.GetName(), member.GetName())
}

func (g Guest) mayBeForwarded() bool { return cmp.Or(g.Port, sshPort) != sshPort }

// due reports whether a login is worth trying. A rejected one is not repeated, which could get the
// user locked out.
func (v *visit) due() bool {
	return v.login == nil || slices.Contains([]pb.LoginFailure{
		pb.LoginFailure_LOGIN_FAILURE_NAME, pb.LoginFailure_LOGIN_FAILURE_NO_ANSWER, pb.LoginFailure_LOGIN_FAILURE_REFUSED,
	}, v.login.GetFailure())
}

func (v *visit) try(ctx context.Context) {
	if v.conn, v.login = v.Visit(ctx); v.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer cancel()
	met, err := meet(ctx, v.conn)
	if err != nil {
		v.login.Failure = pb.LoginFailure_LOGIN_FAILURE_NOT_RUN
		v.login.Reasons = []string{"The agent started, and did not describe its host: " + words.Clean(err.Error())}
		return
	}
	v.host, v.mismatch = cmp.Or(met.host, new(pb.Host)), met.mismatch
	v.host.Name, v.host.ControlPort = cmp.Or(v.Record.GetName(), words.Clean(v.host.GetName()), v.Host), cmp.Or(v.login.GetPort(), sshPort)
	if v.login.GetInPod() {
		v.host.ControlPort = uint32(v.Port)
	}
}

// dismissUnseated ends the guests that take no part in the run.
func (r *run) dismissUnseated(visits []*visit) {
	for _, v := range visits {
		if v.conn != nil && !r.seated(v) {
			v.conn.Close()
		}
	}
}

func (r *run) seated(v *visit) bool {
	a := r.agents[v.host.GetName()]
	return a != nil && a.conn == v.conn
}

// guestsConcerned spares the other hosts a login, if it is clear which two a pair means.
func (r *run) guestsConcerned() []Guest {
	pair := r.report.GetRequest().GetPair()
	if pair == nil {
		return r.Guests
	}
	ends := []string{pair.GetSource(), pair.GetDestination()}
	named := each.Where(r.Guests, func(g Guest) bool {
		_, found := find(cmp.Or(g.Record.GetName(), g.Host), ends)
		return found
	})
	if len(named) == len(ends) {
		return named
	}
	return each.Where(r.Guests, func(g Guest) bool {
		_, found := find(g.Record.GetName(), ends)
		return found || g.Record == nil
	})
}

// keepPair narrows the report to a pair, whose ends may be named as they were logged in to.
func (r *run) keepPair(visits []*visit) error {
	pair := r.report.GetRequest().GetPair()
	if pair == nil {
		return nil
	}
	names := each.Map(r.report.GetNodes(), (*pb.Node).GetName)
	for _, end := range []*string{&pair.Source, &pair.Destination} {
		name, found := find(*end, names)
		if i := slices.IndexFunc(visits, func(v *visit) bool { return v.Host == name && v.host != nil }); !found && i >= 0 {
			name, found = find(visits[i].host.GetName(), names)
		}
		if failed := each.Where(visits, (*visit).failed); !found && len(failed) > 0 {
			return fmt.Errorf("no host that was reached is %s, and the login to %s failed; `probemeshctl nodes` with the same flags says why", name, failed[0].login.GetTarget())
		}
		if !found {
			return RequestError{fmt.Errorf("no host is %q; `probemeshctl nodes` with the same flags lists their names", name)}
		}
		*end = name
	}
	if pair.GetSource() == pair.GetDestination() {
		return RequestError{fmt.Errorf("both ends are %s; name two different nodes", pair.GetSource())}
	}
	r.scope.Pair = pair
	isEnd := func(name string) bool { return name == pair.GetSource() || name == pair.GetDestination() }
	r.report.Nodes = each.Where(r.report.GetNodes(), func(n *pb.Node) bool {
		// A failed login goes by another name if a member has its own.
		failedEnd := slices.ContainsFunc(visits, func(v *visit) bool {
			return v.failed() && isEnd(v.Record.GetName()) && v.login.GetTarget() == n.GetLogin().GetTarget()
		})
		return isEnd(n.GetName()) || failedEnd || n.GetPresence() == pb.Presence_PRESENCE_MISSING
	})
	return nil
}

func (v *visit) failed() bool { return v.login != nil && v.host == nil }
