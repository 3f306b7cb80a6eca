package service

import (
	"cmp"
	"context"
	"crypto/x509"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/probemesh/probemesh/agent/internal/exchange"
	"github.com/probemesh/probemesh/agent/internal/standin"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// mostExchanges bounds those that one run has under way from this host.
const mostExchanges = 64

// errand is one exchange to make, and afterwards how it went.
type errand struct {
	exchange.Request
	delay           time.Duration
	standIn, sample bool

	micros  uint32       // if it went well
	account *pb.Exchange // if it did not, or is a sample
}

func (s *session) exchange(ctx context.Context, order *pb.ExchangeOrder) (*pb.ExchangeResult, error) {
	rows, paths := make([][]*errand, len(order.GetRows())), 0
	for i, row := range order.GetRows() {
		if paths += len(row.GetDestinations()); paths > plan.MostPathsPerNode {
			return nil, invalid("more exchanges from one node than the limit of %d", plan.MostPathsPerNode)
		}
		var err error
		if rows[i], err = s.errands(row, bounded(order.GetPatience())); err != nil {
			return nil, err
		}
	}
	if paths > 0 {
		s.log.Info("exchange", "paths", paths)
		s.runErrands(ctx, slices.Concat(rows...))
	}
	if s.tracer.witness != nil {
		s.tracer.witness.EndRound()
	}

	result := &pb.ExchangeResult{StandInsExpired: s.standInsExpired()}
	for _, row := range rows {
		summary := &pb.ExchangeRowResult{Accounts: map[uint32]*pb.Exchange{}}
		for i, e := range row {
			if summary.Micros = append(summary.Micros, e.micros); e.account != nil {
				summary.Accounts[uint32(i)] = e.account
			}
		}
		result.Rows = append(result.Rows, summary)
	}
	return result, ctx.Err()
}

func (s *session) errands(row *pb.ExchangeRow, patience time.Duration) ([]*errand, error) {
	source, err := parseAddr(row.GetSource())
	p, count := port.FromProto(row.GetPort()), len(row.GetDestinations())
	if err := cmp.Or(err, s.checkPrepared(p)); err != nil {
		return nil, err
	}
	if !p.IsTCP() || patience == 0 || len(row.GetDelayMillis()) != count || row.GetCaPem() != "" && len(row.GetNames()) != count {
		return nil, invalid("an exchange needs a TCP port, a patience, a delay, and with a CA a name")
	}
	followUps := row.GetFollowUp()
	if len(followUps) > 0 && len(followUps) != count {
		return nil, invalid("a row of %d exchanges has %d to follow up; want all or none", count, len(followUps))
	}
	request := exchange.Request{Speech: row.GetSpeech(), Source: source, VRF: s.vrfs[source].GetName(), Patience: patience, Attempts: row.GetAttempts()}
	if row.GetStandIns() {
		request.SourcePorts, request.SmallSegment = s.interest.Mark.ExchangePorts(), s.interest.Mark.MSS()
	}
	if row.GetCaPem() != "" {
		if request.Roots = x509.NewCertPool(); !request.Roots.AppendCertsFromPEM([]byte(row.GetCaPem())) {
			return nil, invalid("the CA for %s holds no certificate", p)
		}
	}
	errands := make([]*errand, count)
	for i, raw := range row.GetDestinations() {
		destination, _ := netip.AddrFromSlice(raw)
		if err := sameFamily(source, destination); err != nil {
			return nil, err
		}
		if request.Address = netip.AddrPortFrom(destination, p.Number); request.Roots != nil {
			request.Aliases = row.GetNames()[i : i+1]
		}
		if len(followUps) > 0 {
			request.FollowUp = followUps[i]
		}
		errands[i] = &errand{Request: request, standIn: row.GetStandIns(), sample: slices.Contains(row.GetSamples(), uint32(i)),
			delay: min(time.Duration(row.GetDelayMillis()[i])*time.Millisecond, longestWait)}
	}
	return errands, nil
}

func (s *session) runErrands(ctx context.Context, errands []*errand) {
	slices.SortStableFunc(errands, func(a, b *errand) int { return cmp.Compare(a.delay, b.delay) })
	sender, begun := s.sender(0, 0), time.Now()
	var underWay errgroup.Group
	underWay.SetLimit(mostExchanges)
	for _, e := range errands {
		if !s.agent.Policy.Allows(e.Address.Addr(), port.TCP(e.Address.Port())) {
			e.account = &pb.Exchange{Speech: e.Speech, Error: "its --allow-cidr or --allow-port forbids it"}
			continue
		}
		select {
		case <-time.After(time.Until(begun.Add(e.delay))):
		case <-ctx.Done():
		}
		underWay.Go(func() error {
			sender.Admit(ctx, func() { e.run(ctx) })
			return nil
		})
	}
	_ = underWay.Wait() // No errand fails: each has its account.
}

func (e *errand) run(ctx context.Context) {
	x := exchange.Do(ctx, e.Request)
	if e.standIn && e.Attempts == pb.Attempts_ATTEMPTS_UNSPECIFIED && x.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_CONNECT {
		// Address translation may have changed the source port, and it keeps the other mark.
		e.Segment = e.SmallSegment
		x = exchange.Do(ctx, e.Request)
	}
	verified := e.Roots == nil || x.GetCertificate().GetVerdict() == pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID
	if e.standIn && standin.Answered(x) || !e.standIn && x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED && verified {
		e.micros = x.GetReplyMicros()
	}
	if e.micros == 0 || e.sample {
		e.account = x
	}
}
