package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

// verdictWait is how long gossip gets to give up a member that has only just crashed.
const verdictWait = 20 * time.Second

// Forget removes crashed members from every agent that can be reached. If one of them is alive or
// unknown, it removes none.
func (c *Coordinator) Forget(ctx context.Context, names []string) (*pb.ForgetResponse, error) {
	r, err := c.newRun(&pb.Request{MembersOnly: true}, func(*pb.Progress) {})
	if err != nil {
		return nil, err
	}
	defer r.hangUp()
	members, err := r.listMembers(ctx)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	if names, err = exactNames(names, members); err != nil {
		return nil, RequestError{err}
	}
	r.agents = map[string]*agent{}
	if err := r.reach(ctx, members); err != nil {
		return nil, err
	}
	if err := r.confirmCrashed(ctx, names); err != nil {
		return nil, cmp.Or[error](ctx.Err(), RequestError{err})
	}

	others := each.Where(r.report.GetNodes(), func(n *pb.Node) bool { return !slices.Contains(names, n.GetName()) })
	bounded, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer cancel()
	told, errs := make([]bool, len(others)), make([]error, len(others))
	inParallel(len(others), func(i int) {
		if a := r.agents[others[i].GetName()]; a != nil {
			_, err := a.client.ForgetMembers(bounded, &pb.ForgetMembersRequest{Names: names})
			if told[i] = err == nil; err != nil {
				errs[i] = fmt.Errorf("%s: %w", others[i].GetName(), a.conn.Cause(err))
			}
		}
	})
	response := &pb.ForgetResponse{Forgotten: names}
	for i, node := range others {
		if told[i] {
			response.Told = append(response.Told, node.GetName())
		} else {
			response.Untold = append(response.Untold, node.GetName())
		}
	}
	if len(response.GetTold()) == 0 {
		return nil, cmp.Or[error](ctx.Err(), NoMeshError{fmt.Errorf("no agent took the order: %w", cmp.Or(cmp.Or(errs...), rpc.ErrNoAnswer))})
	}
	return response, nil
}

func exactNames(names []string, members []*pb.Member) ([]string, error) {
	if len(names) == 0 {
		return nil, errors.New("name the nodes to forget")
	}
	known := each.Distinct(members, (*pb.Member).GetName)
	if unknown := absent(names, known); len(unknown) > 0 {
		return nil, fmt.Errorf("the mesh has no node %q, only %s, so nothing was forgotten; `probemeshctl nodes` lists them", unknown[0], words.List(known))
	}
	return each.Distinct(names, func(name string) string {
		exact, _ := find(name, known)
		return exact
	}), nil
}

// confirmCrashed fails if one of the names answers, or stays alive in any agent's gossip.
func (r *run) confirmCrashed(ctx context.Context, names []string) error {
	const remedy = "so nothing was forgotten; stop its agent, and it leaves by itself"
	for _, name := range names {
		if r.agents[name] != nil {
			return fmt.Errorf("%s is alive: its agent answers, %s", name, remedy)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, verdictWait)
	defer cancel()
	witnesses := slices.Sorted(maps.Keys(r.agents))
	alive := make([][]string, len(witnesses))
	inParallel(len(witnesses), func(i int) {
		for {
			seen, err := viewOf(ctx, r.agents[witnesses[i]].conn)
			if err != nil {
				return // What it said last stands.
			}
			alive[i] = each.Where(liveNames(seen), func(name string) bool { return slices.Contains(names, name) })
			if len(alive[i]) == 0 || rpc.Pause(ctx) != nil {
				return
			}
		}
	})
	if i := slices.IndexFunc(alive, func(names []string) bool { return len(names) > 0 }); i >= 0 {
		return fmt.Errorf("%s is alive in the gossip of %s, though its control port does not answer, %s", alive[i][0], witnesses[i], remedy)
	}
	return nil
}
