package run

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podSession is one agent's part in the pod network. One goroutine uses it at a time.
type podSession struct {
	*agent
	stream pb.AgentService_PodSessionClient
	listen []string
	// unable says why it cannot listen or witness, and failure why it has dropped out.
	unable, failure string
}

// order returns nil once the session has failed.
func (s *podSession) order(ctx context.Context, order *pb.PodSessionRequest) (response *pb.PodSessionResponse) {
	if s == nil || s.failure != "" {
		return nil
	}
	var err error
	if s.stream == nil {
		s.stream, err = s.client.PodSession(ctx)
	}
	if err == nil {
		err = s.stream.Send(order)
	}
	if err == nil || errors.Is(err, io.EOF) { // The reason for EOF comes from Recv.
		response, err = s.stream.Recv()
	}
	if err != nil {
		s.failure = "an agent dropped out: " + s.whyNot(ctx, err)
	}
	return response
}

// examine returns one account for each question, or none.
func (s *podSession) examine(ctx context.Context, order *pb.ExaminePodProbes) []*pb.PodAccount {
	if s.unable != "" {
		return nil
	}
	return s.order(ctx, &pb.PodSessionRequest{Order: &pb.PodSessionRequest_Examine{Examine: order}}).GetAccounts()
}

// podRun is the probing of the pod network.
type podRun struct {
	*run
	*evidence.Evidence
	hosts, probePods map[*evidence.Node]*podSession
	sessions         []*podSession
	met              map[neighborQuestion]bool
}

// openPods returns when every node witnesses and every probe pod listens.
func (r *run) openPods(ctx context.Context, ev *evidence.Evidence) *podRun {
	p := &podRun{run: r, Evidence: ev, hosts: map[*evidence.Node]*podSession{}, probePods: map[*evidence.Node]*podSession{}}
	p.met = map[neighborQuestion]bool{{}: true}
	for _, node := range each.Distinct(ev.Pods.Ends, func(end *evidence.PodEnd) *evidence.Node { return end.Node }) {
		p.hosts[node] = &podSession{agent: r.agents[node.GetName()]}
		p.sessions = append(p.sessions, p.hosts[node])
		if addrs, a := pods.ProbePodAddresses(node), r.pods[node.GetName()]; len(addrs) > 0 && a != nil {
			p.probePods[node] = &podSession{agent: a, listen: each.Map(addrs, netip.Addr.String)}
			p.sessions = append(p.sessions, p.probePods[node])
		}
	}
	ports := port.Protos(each.Distinct(ev.Pods.GetRows(), func(row *pb.PodRow) port.Port { return port.FromProto(row.GetPort()) }))
	inParallel(len(p.sessions), func(i int) {
		s := p.sessions[i]
		open := &pb.OpenPodSession{Run: r.id, PodPort: uint32(pods.Port(r.report.GetRequest())), Ports: ports, Listen: s.listen, Rate: r.rate()}
		s.unable = words.Clean(s.order(ctx, &pb.PodSessionRequest{Order: &pb.PodSessionRequest_Open{Open: open}}).GetUnable())
	})
	return p
}

// senderAt returns the session that sends from an end.
func (p *podRun) senderAt(end *evidence.PodEnd) *podSession {
	if end.IsProbePod() {
		return p.probePods[end.Node]
	}
	return p.hosts[end.Node]
}

// answers reports whether an end can still be probed. A probe pod that has dropped out no longer listens.
func (p *podRun) answers(end *evidence.PodEnd) bool {
	s := p.probePods[end.Node]
	return !end.IsProbePod() || s != nil && s.unable == "" && s.failure == ""
}

// close waits until the probe pods have let go of their port, and enters who has dropped out.
func (p *podRun) close() {
	inParallel(len(p.sessions), func(i int) {
		if s := p.sessions[i]; s.stream != nil && s.failure == "" && s.stream.CloseSend() == nil {
			if _, err := s.stream.Recv(); !errors.Is(err, io.EOF) {
				s.failure = "an agent dropped out"
			}
		}
	})
	for _, node := range p.Nodes {
		for _, s := range []*podSession{p.probePods[node], p.hosts[node]} {
			if s != nil && s.unable+s.failure != "" {
				p.Pods.Absences = append(p.Pods.Absences, &pb.PodAbsence{Node: node.GetName(), Reason: cmp.Or(s.unable, s.failure), Failed: s.failure != ""})
			}
		}
	}
	// What was sent to a pod that had stopped listening says nothing of the network.
	p.Pods.Traces = each.Where(p.Pods.GetTraces(), func(trace *pb.PodTrace) bool { return p.answers(p.Pods.Ends[trace.GetDestination()]) })
}
