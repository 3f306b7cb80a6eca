package size

import (
	"cmp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	// bottomRung is padded, but small enough for any link. If it vanishes too, size is not the cause.
	bottomRung = 128
	// rungs is the sizes tried in one round: three rounds find an MTU of up to 2,300 to the byte.
	rungs = 12
	// laddersPerSide bounds the flows of an address on which the exact size is sought.
	laddersPerSide = 3
	// retries is how many more full-size packets a pair gets when its first has vanished.
	retries = 2
	// flowsPerProtocol is the fewest full-size packets of TCP, and of UDP, that an address sends, and is sent.
	flowsPerProtocol = 2
)

type sizer struct {
	*check.Planner
	retried, followedUp, sizedLate check.Steps[evidence.Pair]
	told                           check.Steps[reportedMTU]
}

type reportedMTU struct {
	evidence.Pair
	mtu int
}

func newPlan(p *check.Planner) func() {
	s := sizer{p, check.Steps[evidence.Pair]{}, check.Steps[evidence.Pair]{}, check.Steps[evidence.Pair]{}, check.Steps[reportedMTU]{}}
	return func() {
		switch {
		case s.IsFirst():
			s.survey()
		case s.IsFollowUp():
			s.sizeLatecomers()
			s.retry()
			s.climbLadders()
		}
	}
}

// survey gives each address enough full-size flows to meet a narrow one of several parallel ways,
// and one packet to every other pair that the sweep has not sized.
func (s sizer) survey() {
	sized := map[evidence.Pair]bool{}
	budget := func(side check.Side) int {
		if slaves := len(side.Stack.Slaves); side.Inbound && slaves > 0 { // Only its flows make the switch pick each slave.
			return check.FullSizeFlows * s.Effort * slaves
		}
		return check.FullSizeFlows * s.Effort
	}
	had := map[carriage]int{}
	send := func(path evidence.Path) {
		s.AddFullSize(path)
		sized[path.Pair()] = true
		for _, side := range check.SidesOf(path) {
			had[carriage{side, path.Port.Protocol}]++
		}
	}
	s.TopUp(budget, s.Paddable, send)
	for _, protocol := range s.plainProtocols() { // The gentlest paths may all be of one protocol, and another may go another way.
		s.TopUp(func(side check.Side) int { return flowsPerProtocol - had[carriage{side, protocol}] }, func(path evidence.Path) bool {
			return path.Port.Protocol == protocol && !path.Borrowed() && !path.Counted() && !path.Proxied() && s.Paddable(path)
		}, send)
	}

	for _, flow := range s.Unsized {
		if s.Paddable(flow.Path) { // A narrow one of several parallel ways shows only in the same flow.
			s.AddRoutine(flow)
			sized[flow.Pair()] = true
		}
	}
	choice := newChoice(s.Evidence, s.Paddable)
	for pair, ports := range s.Pairs() {
		if sized[pair] || pair.ProvedSize() > 0 {
			continue
		}
		if path, found := choice.Among(pair, ports); found {
			s.AddRoutine(evidence.Flow{Path: path})
		} else {
			s.padFollowUps(pair, 1)
		}
	}
	for way := range s.AnswerWays() {
		if path, found := gentlest(s.Evidence, way, s.Paddable); found {
			s.AddRoutine(evidence.Flow{Path: path})
		}
	}
}

// carriage is one protocol on one side.
type carriage struct {
	check.Side
	protocol pb.Protocol
}

// plainProtocols returns TCP and UDP, if the run has them. Tunnels send their own full-size packets,
// and many firewalls stop large echoes alone.
func (s sizer) plainProtocols() (protocols []pb.Protocol) {
	for _, row := range s.Report.GetRows() {
		for _, p := range port.FromProtos(row.GetPorts()) {
			if (p.IsTCP() || p.IsUDP()) && !slices.Contains(protocols, p.Protocol) {
				protocols = append(protocols, p.Protocol)
			}
		}
	}
	return protocols
}

// sizeLatecomers sends on the paths that work although the sweep doubted them, if their pairs have had nothing.
func (s sizer) sizeLatecomers() {
	sized := each.Set(each.Map(each.Where(s.Probes, (*evidence.Probe).Padded), (*evidence.Probe).Pair))
	for doubt := range s.Doubts() {
		if pair := doubt.Pair(); !sized[pair] && pair.ProvedSize() == 0 && s.Paddable(doubt.Path) && s.sizedLate.First(pair) {
			s.AddFullSize(doubt.Path)
			s.AddFullSize(doubt.Path)
		}
	}
}

// retry tries again on the pairs that have carried nothing as large as they have lost: at the MTU
// that a router has reported, or at the same size, or else with a packet that is no SYN.
func (s sizer) retry() {
	padded := each.Where(s.Probes, func(p *evidence.Probe) bool { return p.Padded() && !p.Framed() })
	reports, refused := newReports(padded), len(refusingEnds(s.Probes)) > 0
	for _, group := range each.GroupBy(padded, (*evidence.Probe).Pair) {
		pair, largest := group.Key, group.Key.ProvedSize()
		for _, p := range each.Where(group.Items, (*evidence.Probe).Carried) {
			largest = max(largest, p.Size())
		}
		i := slices.IndexFunc(group.Items, func(p *evidence.Probe) bool { return p.Size() > largest && (p.Vanished() || p.ReportedMTU() > 0) })
		if i < 0 {
			continue
		}
		lost := group.Items[i]
		switch mtu := reports.mtuFor(pair); {
		case bottomRung < mtu && mtu < lost.Size():
			if largest < mtu && s.told.First(reportedMTU{pair, mtu}) {
				s.Add(check.Padded(evidence.Flow{Path: lost.Path}, mtu))
			}
		case s.retried.First(pair):
			for range retries {
				if lost.BySocket() {
					s.addFollowUp(lost.Path, lost.Size())
				} else {
					s.AddRoutine(evidence.Flow{Path: lost.Path})
				}
			}
		case refused && largest == 0 && s.followedUp.First(pair):
			s.padFollowUps(pair, retries)
		}
	}
}

// padFollowUps serves where a SYN may have no data: something drops it, or Fast Open would hand it
// to a service. It takes a port that answers.
func (s sizer) padFollowUps(pair evidence.Pair, times int) {
	paths := each.Where(s.Between(pair), func(path evidence.Path) bool {
		return path.Port.IsTCP() && path.Witnessed() && path.Attended() && !path.Counted() && s.Works(path)
	})
	for _, path := range each.AtMost(1, paths) {
		for range times {
			s.addFollowUp(path, check.FullSize(path))
		}
	}
}

func (s sizer) addFollowUp(path evidence.Path, size int) {
	s.Add(check.Order{Flow: evidence.Flow{Path: path}, Purpose: pb.Purpose_PURPOSE_SIZE, Method: pb.Method_METHOD_SOCKET, Size: size})
}

// climbLadders narrows down the size above which a flow's packets vanish.
func (s sizer) climbLadders() {
	ladders := s.Ladders()
	// Ladders under way come first, then those on a known slave.
	slices.SortStableFunc(ladders, func(a, b evidence.Ladder) int {
		return cmp.Or(min(len(b.Probes), 2)-min(len(a.Probes), 2), len(b.PinnedTo)-len(a.PinnedTo))
	})
	samples := map[pb.Method]check.Quota{}
	for _, method := range []pb.Method{pb.Method_METHOD_PACKET, pb.Method_METHOD_FRAME, pb.Method_METHOD_SOCKET} {
		samples[method] = check.NewQuota(laddersPerSide)
	}
	for _, ladder := range ladders {
		method := ladder.Probes[0].Trace.GetMethod()
		if sample, climbable := samples[method]; !climbable || !sample.Admits(ladder.Path) {
			continue
		}
		for _, size := range nextRungs(ladder) {
			switch order := check.Padded(ladder.Flow, size); method {
			case pb.Method_METHOD_SOCKET:
				s.addFollowUp(ladder.Path, size)
			case pb.Method_METHOD_FRAME:
				order.AimedAt = ladder.AimedAt
				s.AddFrame(order, ladder.Source.Node.Host.Link(ladder.PinnedTo))
			default:
				s.Add(order)
			}
		}
	}
}

func nextRungs(ladder evidence.Ladder) []int {
	carried, vanished, losses := ladder.Bounds()
	switch {
	case losses == 0: // The loss was chance.
		return nil
	case carried == 0 && vanished <= bottomRung: // The flow is dead at any size.
		return nil
	case carried+1 == vanished:
		return slices.Repeat([]int{vanished}, max(evidence.ConvincingLosses-losses, 0))
	}
	sizes := []int{vanished}
	low := max(carried, bottomRung)
	for rung := rungs; rung > 0; rung-- {
		sizes = append(sizes, low+(vanished-low)*rung/(rungs+1))
	}
	if carried == 0 {
		sizes = append(sizes, bottomRung)
	}
	return each.Where(slices.Compact(sizes), func(size int) bool { return size > carried })
}
