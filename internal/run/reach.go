package run

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/transport/rpc"
)

const (
	// headStart is how long the direct way, and then each relay, has before the next is tried as well.
	// A member's addresses share it.
	headStart = 500 * time.Millisecond
	// handshakeStart replaces headStart once a way has connected: a busy agent is not an unreachable one.
	handshakeStart = 3 * time.Second
	// mostDialled is how many are dialled at once. With thousands, the coordinator's own backlog would use up their head start.
	mostDialled = 128
)

// reach connects to the members, and enters each name in the report.
func (r *run) reach(ctx context.Context, members []*pb.Member) error {
	names := each.GroupBy(members, (*pb.Member).GetName)
	claimants := make([][]*search, len(names))
	relays := newRelays()
	for i, name := range names {
		for _, addresses := range each.Distinct(name.Items, func(m *pb.Member) string { return strings.Join(m.GetControlAddresses(), " ") }) {
			claimants[i] = append(claimants[i], relays.newSearch(name.Key, strings.Fields(addresses)))
		}
	}
	defer r.enlistBystanders(ctx, relays)()

	nodes, agents := make([]*pb.Node, len(names)), make([]*agent, len(names))
	hosts := each.Map(names, func(name each.Group[string, *pb.Member]) string {
		host, _, _ := net.SplitHostPort(at(name.Items[0].GetControlAddresses(), 0))
		return host
	})
	dialling := make(crowd, mostDialled)
	if err := r.contactAll(ctx, pb.Stage_STAGE_DESCRIBE, hosts, func(i int) {
		defer dialling.enter(headStart)()
		nodes[i], agents[i] = r.reachName(ctx, names[i].Key, claimants[i])
	}); err != nil {
		return err
	}
	for i, node := range nodes {
		if agents[i] != nil {
			r.agents[node.GetName()] = agents[i]
			node.UnheardBy = r.unheardBy[node.GetName()]
		}
	}
	r.report.Nodes = append(r.report.Nodes, nodes...)
	return nil
}

// reachName tries every claimant of a name. Gossip also takes an agent that has moved for a second
// one, so there is a conflict only if two different agents answer.
func (r *run) reachName(ctx context.Context, name string, claimants []*search) (*pb.Node, *agent) {
	answers := make([]contact, len(claimants))
	failures := make([][]*pb.Contact, len(claimants))
	inParallel(len(claimants), func(i int) { answers[i], failures[i] = r.reachAny(ctx, claimants[i]) })

	answers = each.Where(answers, func(c contact) bool { return c.host != nil })
	if len(answers) == 0 {
		return &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_UNREACHABLE,
			Contacts: slices.Concat(failures...), Interruption: timedOut(ctx)}, nil
	}
	node := &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_REACHED, Host: answers[0].host}
	for _, instance := range each.GroupBy(answers, func(c contact) string { return c.host.GetInstance() }) {
		node.Contacts = append(node.Contacts, instance.Items[0].proto())
	}
	if len(node.Contacts) > 1 {
		node.Presence = pb.Presence_PRESENCE_CONFLICT
	}
	return node, answers[0].newAgent(node, answers[0].conn)
}

// reachAny returns the first way by which an agent answers, or else why none did.
func (r *run) reachAny(ctx context.Context, s *search) (winner contact, failures []*pb.Contact) {
	defer s.end()
	race, stop := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer stop()
	results, connected := make(chan contact), make(chan struct{}, 1)
	var pause <-chan time.Time // while it is set, no further way is tried
	for running := 0; ; {
		var news <-chan struct{}
		if pause == nil && race.Err() == nil {
			var next *way
			if next, news = s.next(); next != nil {
				go func() { results <- r.describeAs(race, s.name, *next, connected) }()
				running, pause = running+1, time.After(headStart/time.Duration(len(s.addresses)))
			}
		}
		if running == 0 {
			if !s.await(race, news) {
				return winner, failures
			}
			continue
		}
		select {
		case <-news:
		case <-pause:
			pause = nil
		case <-connected:
			pause = time.After(handshakeStart)
		case result := <-results:
			switch running, pause = running-1, nil; {
			case result.err != nil:
				failures = append(failures, result.proto())
			case winner.host != nil:
				result.conn.Close()
			default:
				winner = result
				r.conns.add(winner.conn)
				s.relays.add(ctx, winner)
				stop()
			}
		}
	}
}

// describeAs also confirms which agent answered, since an address can lead to the wrong host.
func (r *run) describeAs(ctx context.Context, name string, by way, connected chan<- struct{}) contact {
	answer := r.describe(ctx, by, connected)
	if answer.err == nil && answer.host.GetName() != name {
		answer.conn.Close()
		return contact{way: by, err: fmt.Errorf("the agent there is %s", answer.host.GetName())}
	}
	return answer
}
