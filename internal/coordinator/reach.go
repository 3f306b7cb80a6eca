package coordinator

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/each"
	"github.com/probemesh/probemesh/internal/rpc"
	"github.com/probemesh/probemesh/internal/words"
)

// headStart is how long an address has before the member's next one is tried as well.
const headStart = 500 * time.Millisecond

// reach connects to the members, and enters each name in the report.
func (r *run) reach(ctx context.Context, members []*pb.Member) {
	names := each.GroupBy(members, (*pb.Member).GetName)
	nodes, agents := make([]*pb.Node, len(names)), make([]*agent, len(names))
	done := r.counter(pb.Stage_STAGE_DESCRIBE, len(names))
	inParallel(len(names), func(i int) {
		nodes[i], agents[i] = r.reachName(ctx, names[i].Key, names[i].Items)
		done()
	})
	for i, node := range nodes {
		if agents[i] != nil {
			agents[i].node, r.agents[node.GetName()] = node, agents[i]
		}
	}
	r.report.Nodes = append(r.report.Nodes, nodes...)
}

// reachName tries every claimant of a name. Gossip also takes an agent that has moved for a second
// one, so there is a conflict only if two different agents answer.
func (r *run) reachName(ctx context.Context, name string, members []*pb.Member) (*pb.Node, *agent) {
	claimants := each.Distinct(members, func(m *pb.Member) string { return strings.Join(m.GetControlAddresses(), " ") })
	answers := make([]contact, len(claimants))
	failures := make([][]*pb.Contact, len(claimants))
	inParallel(len(claimants), func(i int) { answers[i], failures[i] = r.reachAny(ctx, name, strings.Fields(claimants[i])) })

	answers = each.Where(answers, func(c contact) bool { return c.host != nil })
	if len(answers) == 0 {
		return &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_UNREACHABLE,
			Contacts: slices.Concat(failures...), Interruption: timedOut(ctx)}, nil
	}
	node := &pb.Node{Name: name, Presence: pb.Presence_PRESENCE_REACHED, Host: answers[0].host}
	for _, instance := range each.GroupBy(answers, func(c contact) string { return c.host.GetInstance() }) {
		node.Contacts = append(node.Contacts, &pb.Contact{Address: instance.Items[0].address})
	}
	if len(node.Contacts) > 1 {
		node.Presence = pb.Presence_PRESENCE_CONFLICT
	}
	for _, other := range answers[1:] {
		other.conn.Close()
	}
	return node, &agent{conn: answers[0].conn, client: pb.NewAgentServiceClient(answers[0].conn)}
}

// contact is the result of dialling one address.
type contact struct {
	address string
	conn    *rpc.Conn
	host    *pb.Host
	err     error
}

// reachAny returns the first address at which the named agent answers, or else why none did.
func (r *run) reachAny(ctx context.Context, name string, addresses []string) (winner contact, failures []*pb.Contact) {
	addresses = each.Distinct(addresses, each.Itself)
	ctx, cancel := context.WithTimeout(ctx, rpc.ContactTimeout)
	defer cancel()
	results := make(chan contact)
	for started, ended := 0, 0; ended < started || started < len(addresses) && winner.host == nil; {
		var next <-chan time.Time
		if started < len(addresses) && winner.host == nil {
			go func(address string) { results <- r.describe(ctx, name, address) }(addresses[started])
			started, next = started+1, time.After(headStart)
		}
		select {
		case <-next:
		case result := <-results:
			switch ended++; {
			case result.err != nil:
				failures = append(failures, &pb.Contact{Address: result.address, Error: words.Clean(result.err.Error())})
			case winner.host != nil:
				result.conn.Close()
			default:
				winner = result
				cancel()
			}
		}
	}
	return winner, failures
}

// describe also confirms which agent answered, since an address can lead to the wrong host.
func (r *run) describe(ctx context.Context, name, address string) contact {
	conn, err := rpc.Dial(address, r.Identity.DialAgent())
	if err != nil {
		return contact{address: address, err: err}
	}
	response, err := pb.NewAgentServiceClient(conn).DescribeHost(ctx, new(pb.DescribeHostRequest))
	switch {
	case err != nil:
		err = conn.Cause(err)
	case response.GetHost().GetName() != name:
		err = fmt.Errorf("the agent there is %s", response.GetHost().GetName())
	default:
		return contact{address: address, conn: conn, host: response.GetHost()}
	}
	conn.Close()
	return contact{address: address, err: err}
}
