package run

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/check/pods"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// podPortion is how many paths are played at once, and mostPodSteps how many of them may be in one row.
	podPortion, mostPodSteps = 16384, 128
	// mostPodTraces bounds a report. Beyond it, so much has failed that the other paths would show no more.
	mostPodTraces = 1 << 15
	// controlSize is that of a SYN with data which any link carries.
	controlSize = 128
)

// probe tries every path once, and repeats what was lost. Each portion has some paths of every row,
// and no two rows begin with the same destination.
func (p *podRun) probe(ctx context.Context) {
	rows := p.Pods.GetRows()
	destinations := each.Map(rows, func(row *pb.PodRow) []uint32 {
		all := slices.Collect(spans.Set(row.GetDestinations()).All())
		next, _ := slices.BinarySearch(all, row.GetSource())
		return slices.Concat(all[next:], all[:next])
	})
	steps, tally := min(max(podPortion/len(rows), 1), mostPodSteps), map[*pb.PodRow]*podTally{}
	for ctx.Err() == nil && len(p.Pods.GetTraces()) < mostPodTraces {
		var paths []evidence.PodPath
		for i, row := range rows {
			n := min(steps, len(destinations[i]))
			for _, destination := range destinations[i][:n] {
				paths = append(paths, p.Pods.PathAt(row.GetSource(), destination, row.GetPort()))
			}
			destinations[i] = destinations[i][n:]
		}
		if len(paths) == 0 {
			break
		}
		p.inWaves(ctx, paths, func(wave []evidence.PodPath) { p.tryPaths(ctx, wave, tally) })
	}
	for row, t := range tally {
		row.Reached, row.ReachedInFull, row.Narrowed = pods.SetOf(t.reached), pods.SetOf(t.reachedInFull), pods.SetOf(each.Unique(t.narrowed))
	}
}

// podTally is the destinations of a row by how they fared, in any order.
type podTally struct{ reached, reachedInFull, narrowed []uint32 }

// inWaves keeps to the rate of ARP, where a path's next hop is none that the sweep has met.
func (p *podRun) inWaves(ctx context.Context, left []evidence.PodPath, play func([]evidence.PodPath)) {
	for len(left) > 0 {
		wave := p.neighbors.NewWave(time.Now())
		var now, later []evidence.PodPath
		for _, path := range left {
			if question := p.questionOf(path); p.met[question] || wave.Question(1, question.from, question.to) {
				p.met[question], now = true, append(now, path)
			} else {
				later = append(later, path)
			}
		}
		if len(now) > 0 {
			play(now)
		}
		wave.End(time.Now())
		if left = later; len(left) > 0 && !p.canWait(ctx, p.neighbors.NextRoom(time.Now())) {
			return
		} else if len(left) > 0 {
			p.holdForARP(ctx, pb.Stage_STAGE_TRACE)
		}
	}
}

// neighborQuestion is what a node must ask by ARP for a path: a peer's address, or its pod's. The zero one is nothing.
type neighborQuestion struct {
	from, to *evidence.Endpoint
	pod      *evidence.PodEnd
}

func (p *podRun) questionOf(path evidence.PodPath) neighborQuestion {
	if !path.Crosses() {
		return neighborQuestion{}
	}
	for _, from := range path.Source.Node.Endpoints {
		for _, to := range each.Where(path.Destination.Node.Endpoints, from.OnLinkWith) {
			if path.Destination.IsPod() && from.Contains(path.Destination.Addr) {
				return neighborQuestion{from, to, path.Destination}
			}
			if pair := (evidence.Pair{From: from, To: to}); len(p.Between(pair))+len(p.Between(pair.Reverse())) == 0 {
				return neighborQuestion{from: from, to: to}
			}
		}
	}
	return neighborQuestion{}
}

func (p *podRun) tryPaths(ctx context.Context, paths []evidence.PodPath, tally map[*pb.PodRow]*podTally) {
	var first, lost, repeats []*pb.PodTrace
	for _, path := range each.Where(paths, func(path evidence.PodPath) bool { return p.answers(path.Destination) }) {
		if first = append(first, newPodTrace(path, false)); path.FullSize() > 0 {
			first = append(first, newPodTrace(path, true))
		}
	}
	note := func(probe *evidence.PodProbe) *podTally {
		row := p.Pods.Row(probe.PodPath)
		if tally[row] == nil {
			tally[row] = new(podTally)
		}
		if size := probe.Trace.GetSent().GetSize(); probe.Stage == evidence.PodDelivered && probe.Trace.GetFullSize() && !probe.Trace.GetControl() && size < probe.FullSize() {
			tally[row].narrowed, row.Narrowest = append(tally[row].narrowed, probe.Destination.Position), min(cmp.Or(row.GetNarrowest(), size), size)
		}
		return tally[row]
	}
	for _, probe := range p.playPods(ctx, first) {
		switch t, full := note(probe), probe.Trace.GetFullSize(); {
		case probe.Stage == evidence.PodDelivered && full:
			t.reachedInFull = append(t.reachedInFull, probe.Destination.Position)
		case probe.Stage == evidence.PodDelivered:
			t.reached = append(t.reached, probe.Destination.Position)
		case probe.Lost():
			lost, repeats = append(lost, probe.Trace), append(repeats, repeatsOf(probe)...)
		default:
			lost = append(lost, probe.Trace)
		}
	}
	if len(repeats) > 0 {
		p.watchPodDrops(ctx, repeats)
		for _, probe := range p.playPods(ctx, repeats) {
			note(probe)
		}
	}
	p.Pods.Traces = slices.Concat(p.Pods.GetTraces(), lost, repeats)
}

func newPodTrace(path evidence.PodPath, full bool) *pb.PodTrace {
	return &pb.PodTrace{Source: path.Source.Position, Destination: path.Destination.Position, Port: path.Port.Proto(), FullSize: full}
}

// repeatsOf adds a control where a crafted packet may be dropped just for being that.
func repeatsOf(lost *evidence.PodProbe) (repeats []*pb.PodTrace) {
	full := lost.Trace.GetFullSize()
	if lost.Source.IsForeign() || full && lost.Method() == pb.PodMethod_POD_METHOD_SYN {
		control := newPodTrace(lost.PodPath, full)
		control.Control, repeats = true, append(repeats, control)
	}
	for range pods.Repeats {
		repeats = append(repeats, newPodTrace(lost.PodPath, full))
	}
	return repeats
}

func (p *podRun) pathOf(trace *pb.PodTrace) evidence.PodPath {
	return p.Pods.PathAt(trace.GetSource(), trace.GetDestination(), trace.GetPort())
}

func (p *podRun) watchPodDrops(ctx context.Context, traces []*pb.PodTrace) {
	var troubled []*evidence.Node
	for _, path := range each.Distinct(traces, p.pathOf) {
		troubled = append(troubled, path.Source.Node, path.Destination.Node)
	}
	troubled = each.Unique(troubled)
	inParallel(len(troubled), func(i int) { p.hosts[troubled[i]].examine(ctx, &pb.ExaminePodProbes{WatchDrops: true}) })
}

// playPods sends probes and fills in their traces. The sources' nodes tell first, since only they
// know by what a probe can be recognised after NAT.
func (p *podRun) playPods(ctx context.Context, traces []*pb.PodTrace) []*evidence.PodProbe {
	senders := each.GroupBy(traces, func(trace *pb.PodTrace) *podSession { return p.senderAt(p.pathOf(trace).Source) })
	done := p.counter(pb.Stage_STAGE_TRACE, len(senders))
	inParallel(len(senders), func(i int) {
		defer done()
		order := &pb.SendPodProbes{Probes: each.Map(senders[i].Items, p.orderOf), Patience: durationpb.New(p.patience)}
		response := senders[i].Key.order(ctx, &pb.PodSessionRequest{Order: &pb.PodSessionRequest_Send{Send: order}})
		for j, trace := range senders[i].Items {
			trace.Sent = at(response.GetSent(), j)
		}
	})

	open := each.Where(traces, func(trace *pb.PodTrace) bool {
		return trace.GetSent() != nil && trace.GetSent().GetOutcome() != pb.Outcome_OUTCOME_ANSWERED
	})
	sources := each.GroupBy(open, func(trace *pb.PodTrace) *evidence.Node { return p.pathOf(trace).Source.Node })
	inParallel(len(sources), func(i int) {
		accounts := p.hosts[sources[i].Key].examine(ctx, &pb.ExaminePodProbes{Questions: each.Map(sources[i].Items, p.questionOn)})
		for j, trace := range sources[i].Items {
			trace.AtSource = at(accounts, j)
		}
	})

	crossing := each.Where(open, func(trace *pb.PodTrace) bool { return p.pathOf(trace).Crosses() })
	arrivals := each.Index(crossing, func(trace *pb.PodTrace) *evidence.Node { return p.pathOf(trace).Destination.Node })
	nodes := each.Where(p.Nodes, func(n *evidence.Node) bool { return p.hosts[n] != nil })
	inParallel(len(nodes), func(i int) {
		due := arrivals[nodes[i]]
		order := &pb.ExaminePodProbes{Questions: each.Map(due, p.questionOn), EndsRound: true}
		if slices.ContainsFunc(due, func(trace *pb.PodTrace) bool { return p.pathOf(trace).Source.IsForeign() }) { // Its sender has not waited.
			order.Patience = durationpb.New(p.patience)
		}
		accounts := p.hosts[nodes[i]].examine(ctx, order)
		for j, trace := range due {
			trace.AtDestination = at(accounts, j)
		}
	})
	for _, trace := range open {
		if path := p.pathOf(trace); p.hosts[path.Source.Node].failure+p.hosts[path.Destination.Node].failure != "" {
			trace.Sent = nil // An agent that has dropped out is no evidence of a loss.
		}
	}
	return each.Map(traces, p.Pods.Locate)
}

func (p *podRun) orderOf(trace *pb.PodTrace) *pb.PodProbe {
	path := p.pathOf(trace)
	order := &pb.PodProbe{Method: path.Method(), Destination: path.Destination.GetAddress(), Port: trace.GetPort()}
	if path.Source.IsProbePod() || path.Source.IsForeign() && !trace.GetControl() {
		order.Source = path.Source.GetAddress()
	}
	switch {
	case trace.GetFullSize() && trace.GetControl():
		order.Size = controlSize
	case trace.GetFullSize():
		order.Size = path.FullSize()
	}
	return order
}

func (p *podRun) questionOn(trace *pb.PodTrace) *pb.PodQuestion {
	path := p.pathOf(trace)
	question := &pb.PodQuestion{Sent: trace.GetSent(), Destination: path.Destination.GetAddress(), Port: trace.GetPort(), Tag: trace.GetAtSource().GetTag()}
	if path.Method() != pb.PodMethod_POD_METHOD_SYN {
		return question
	}
	// A node without pods compares with an address beside the destination's.
	question.SourcePod = path.Destination.Addr.Next().String()
	if pod := p.Pods.FirstPodOf(path.Source); pod != nil {
		question.SourcePod = pod.GetAddress()
	}
	return question
}
