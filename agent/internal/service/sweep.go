package service

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const sweepGap = 20 * time.Millisecond

func (s *session) sweep(ctx context.Context, order *pb.SweepOrder) (*pb.SweepResult, error) {
	paths := 0
	for _, row := range order.GetRows() {
		paths += len(row.GetDestinations()) * len(row.GetPorts())
	}
	if paths > plan.MostPathsPerNode {
		return nil, invalid("%d paths from one node are more than the limit of %d; check fewer ports at a time", paths, plan.MostPathsPerNode)
	}
	rows := make([][]*probe.Probe, len(order.GetRows()))
	for i, row := range order.GetRows() {
		var err error
		if rows[i], err = s.expand(row, bounded(order.GetStride())); err != nil {
			return nil, err
		}
	}
	if paths == 0 { // The order only asks for the neighbours' costs.
		return new(pb.SweepResult), nil
	}
	s.log.Info("sweep", "paths", paths)
	skipped := func(p *probe.Probe) bool { return p == nil }
	probes := s.denyReplies(s.permitted(slices.DeleteFunc(slices.Concat(rows...), skipped)))
	s.sender(bounded(order.GetPatience()), sweepGap).Dial(ctx, probes)
	if err := probe.Shortage(probes); err != nil {
		return nil, internal(err)
	}

	result := new(pb.SweepResult)
	for i, row := range order.GetRows() {
		result.Rows = append(result.Rows, summarise(row, rows[i]))
	}
	return result, ctx.Err()
}

// expand returns a probe for each position of a row, and nil for one that is skipped.
func (s *session) expand(row *pb.SweepRow, stride time.Duration) ([]*probe.Probe, error) {
	source, err := parseAddr(row.GetSource())
	if err != nil {
		return nil, err
	}
	ports := port.FromProtos(row.GetPorts())
	if err := s.checkPrepared(ports...); err != nil {
		return nil, err
	}
	probes := make([]*probe.Probe, 0, len(row.GetDestinations())*len(ports))
	for i, raw := range row.GetDestinations() {
		destination, _ := netip.AddrFromSlice(raw)
		if err := sameFamily(source, destination); err != nil {
			return nil, err
		}
		for _, p := range ports {
			flow := wire.Flow{Source: netip.AddrPortFrom(source, 0), Destination: destination, Port: p}
			probes = append(probes, &probe.Probe{Flow: flow, FollowUp: p.IsTCP(), Delay: time.Duration(i) * stride})
		}
	}
	for _, position := range row.GetEmpty() {
		if int(position) >= len(probes) || !probes[position].Flow.Port.IsUDP() {
			return nil, invalid("position %d is not a UDP path of its row", position)
		}
		probes[position].Empty = true
	}
	for _, position := range slices.Concat(row.GetOnce(), row.GetPadded(), row.GetSkipped()) {
		if int(position) >= len(probes) {
			return nil, invalid("position %d is not a path of its row", position)
		}
	}
	for _, position := range row.GetOnce() {
		probes[position].Once = probes[position].Flow.Port.IsTCP()
	}
	if len(row.GetPadded()) != len(row.GetPaddedSizes()) {
		return nil, invalid("the padded paths of a row and their sizes do not pair up")
	}
	for i, position := range row.GetPadded() {
		if p, size := probes[position], int(min(row.GetPaddedSizes()[i], largestPacket)); size >= wire.LeastPadded && !p.Empty && !p.Once {
			p.Padded = &probe.Probe{Flow: p.Flow, Size: size}
		}
	}
	for _, position := range row.GetSkipped() {
		probes[position] = nil
	}
	return probes, nil
}

// checkPrepared keeps the log truthful: the prepare order lists every port that the run probes.
func (s *session) checkPrepared(ports ...port.Port) error {
	for _, p := range ports {
		if !slices.Contains(s.interest.Ports, p) {
			return invalid("port %v was not prepared", p)
		}
	}
	return nil
}

func summarise(row *pb.SweepRow, probes []*probe.Probe) *pb.SweepRowResult {
	result := &pb.SweepRowResult{
		Outcomes:        make([]pb.Outcome, len(probes)),
		SourcePorts:     make([]uint32, len(probes)),
		RoundTripMicros: make([]uint32, len(row.GetDestinations())),
	}
	for i, p := range probes {
		if p == nil {
			continue
		}
		result.Outcomes[i] = p.Outcome
		if p.Outcome != pb.Outcome_OUTCOME_ANSWERED {
			result.SourcePorts[i] = uint32(p.Flow.Source.Port())
		}
		least := &result.RoundTripMicros[i/len(row.GetPorts())]
		if measured := micros(p.RoundTrip); measured > 0 && (*least == 0 || measured < *least) {
			*least = measured
		}
	}
	result.PaddedSourcePorts = make([]uint32, len(row.GetPadded()))
	for i, position := range row.GetPadded() {
		if p := probes[position]; p != nil && p.Padded != nil && p.Padded.Outcome == pb.Outcome_OUTCOME_SENT {
			result.PaddedSourcePorts[i] = uint32(p.Padded.Flow.Source.Port())
		}
	}
	return result
}
