package run

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// endpointPatience is how many probe timeouts an endpoint and its name get. They may be far away, and
// a lost SYN is sent again only after a second.
const endpointPatience = 3

// lookups resolves names beside the rest of the run.
type lookups struct {
	policy  *plan.Policy
	asking  sync.WaitGroup
	hurry   context.CancelFunc // ends the look-ups that the run does not wait for
	mu      sync.Mutex
	answers []map[string]*pb.Resolution // by the node's position, then by name
	silent  map[int][]string            // the name servers, by the node's position
}

func (r *run) lookUpNames(ctx context.Context, policy *plan.Policy) *lookups {
	l := &lookups{policy: policy, answers: make([]map[string]*pb.Resolution, len(policy.Members)), silent: map[int][]string{}}
	hurried, hurry := context.WithCancel(ctx)
	l.hurry = hurry
	ofTargets := &pb.ResolveNamesRequest{Names: policy.TargetNames(), Patience: durationpb.New(r.patience), Insist: true, CheckServers: true}
	if slices.ContainsFunc(policy.Targets, func(t plan.Target) bool { return !t.Excused }) {
		ofTargets.Patience = durationpb.New(endpointPatience * r.patience)
	}
	for i, names := range policy.NodeNames() {
		a := r.agents[policy.Members[i].GetName()]
		if a == nil {
			continue
		}
		l.answers[i] = map[string]*pb.Resolution{}
		ofNodes := &pb.ResolveNamesRequest{Names: names, Patience: durationpb.New(r.patience), CheckServers: policy.Spec != nil}
		l.asking.Go(func() { l.ask(ctx, i, a, ofTargets) })
		l.asking.Go(func() {
			if policy.Spec != nil {
				l.ask(ctx, i, a, ofNodes)
				return
			}
			// Without a spec, the run waits for the host's files, and DNS has only until it ends.
			l.ask(ctx, i, a, &pb.ResolveNamesRequest{Names: names})
			ofNodes.Names = each.Where(names, func(name string) bool {
				return l.answers[i][name].GetOutcome() == pb.NameOutcome_NAME_OUTCOME_NOT_ASKED
			})
			l.ask(hurried, i, a, ofNodes)
		})
	}
	return l
}

// ask keeps what is known of a name if the agent does not answer.
func (l *lookups) ask(ctx context.Context, position int, a *agent, request *pb.ResolveNamesRequest) {
	if len(request.GetNames()) == 0 {
		return
	}
	response, err := a.client.ResolveNames(ctx, request)
	l.mu.Lock()
	defer l.mu.Unlock()
	if silent := response.GetSilentServers(); len(silent) > len(l.silent[position]) {
		l.silent[position] = silent
	}
	for i, name := range request.GetNames() {
		switch {
		case i < len(response.GetResolutions()):
			l.answers[position][name] = response.GetResolutions()[i]
		case l.answers[position][name] == nil:
			l.answers[position][name] = &pb.Resolution{Outcome: pb.NameOutcome_NAME_OUTCOME_NOT_ASKED, Detail: whyUnanswered(ctx, err)}
		}
	}
}

func whyUnanswered(ctx context.Context, err error) string {
	switch code := status.Code(err); {
	case timedOut(ctx) != "":
		return timedOut(ctx)
	case code == codes.InvalidArgument || code == codes.FailedPrecondition || code == codes.ResourceExhausted || code == codes.Internal:
		return words.Clean(status.Convert(err).Message())
	default:
		return "the agent did not answer"
	}
}

// finish waits for the look-ups that count, and returns each answer once, with the nodes that got it.
// It enters each node's silent name servers.
func (l *lookups) finish() (answers []*pb.NameAnswer) {
	l.hurry()
	l.asking.Wait()
	for position, silent := range l.silent {
		l.policy.Members[position].SilentNameServers = silent
	}
	groups := map[[2]string]*pb.NameAnswer{}
	for position, resolutions := range l.answers {
		for name, resolution := range resolutions {
			key := [2]string{name, fingerprint(resolution)}
			if groups[key] == nil {
				groups[key] = &pb.NameAnswer{Name: name, Resolution: resolution}
				answers = append(answers, groups[key])
			}
			(*spans.Set)(&groups[key].Nodes).Add(uint32(position))
		}
	}
	slices.SortStableFunc(answers, func(a, b *pb.NameAnswer) int { return words.CompareNames(a.GetName(), b.GetName()) })
	return answers
}

// fingerprint is equal for equal messages.
func fingerprint(message proto.Message) string {
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message) // It has been decoded, so it encodes.
	return string(encoded)
}
