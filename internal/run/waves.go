package run

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/run/pace"
)

// sweeper sends a sweep in waves: each has the pairs that the switch ports have room to introduce,
// and the paths whose destinations have room to count a SYN. On warm tables one wave has them all.
type sweeper struct {
	*run
	ev               *evidence.Evidence
	rows             []*sweepRow
	patience, stride time.Duration
	awaitStart       func(context.Context, *evidence.Node)
	ramp             *ramp
	silent           silences

	lastWave time.Time // when it began
}

// turns is, for each row, some of its turns.
type turns [][]int

func (t turns) empty() bool {
	return !slices.ContainsFunc(t, func(row []int) bool { return len(row) > 0 })
}

func (s *sweeper) sendAll(ctx context.Context) {
	all := make(turns, len(s.rows))
	for i, row := range s.rows {
		all[i] = make([]int, len(row.destinations))
		for turn := range all[i] {
			all[i][turn] = turn
		}
	}
	s.sendInWaves(ctx, all)

	for due, rationed := s.nextRationed(); rationed && s.canWait(ctx, due); due, rationed = s.nextRationed() {
		s.hold(ctx, pb.Stage_STAGE_SWEEP, pb.Hold_HOLD_CONNECTION_LIMIT, due)
		s.sendInWaves(ctx, s.reopenRationed())
	}
}

func (s *sweeper) sendInWaves(ctx context.Context, waiting turns) {
	for begun := time.Now(); !waiting.empty() && ctx.Err() == nil; {
		wave := s.neighbors.NewWave(time.Now())
		var picked turns
		if picked, waiting = s.pick(wave, waiting, time.Since(begun) > s.timeout/8); !picked.empty() {
			s.send(ctx, wave, picked)
		} else if !waiting.empty() {
			s.holdForARP(ctx, pb.Stage_STAGE_SWEEP)
		}
	}
}

// pick parts the turns that a wave has room for from those that wait. It gives up on the hopeless.
func (s *sweeper) pick(wave *pace.Wave, due turns, hurried bool) (picked, waiting turns) {
	if wave.Warm() {
		return due, nil
	}
	var pairs []evidence.Pair
	for i, row := range s.rows {
		pairs = append(pairs, each.Map(due[i], row.pairAt)...)
	}
	fits := wave.Pick(pairs)
	picked, waiting = make(turns, len(due)), make(turns, len(due))
	for i, row := range s.rows {
		for _, turn := range due[i] {
			switch {
			case fits[0]:
				picked[i] = append(picked[i], turn)
			case wave.Hopeless(row.pairAt(turn), hurried):
				replace(row.outcomesAt(turn), pb.Outcome_OUTCOME_UNSPECIFIED, pb.Outcome_OUTCOME_LINK_SILENT)
			default:
				waiting[i] = append(waiting[i], turn)
			}
			fits = fits[1:]
		}
	}
	return picked, waiting
}

func replace(outcomes []byte, old, with pb.Outcome) (replaced bool) {
	for i, outcome := range outcomes {
		if pb.Outcome(outcome) == old {
			outcomes[i], replaced = byte(with), true
		}
	}
	return replaced
}

func (s *sweeper) send(ctx context.Context, wave *pace.Wave, picked turns) {
	s.lastWave = time.Now()
	byNode := map[*evidence.Node][]int{}
	for i, row := range s.rows {
		if len(picked[i]) > 0 {
			s.ration(row, picked[i])
			byNode[row.source.Node] = append(byNode[row.source.Node], i)
		}
	}
	s.onNodes(s.ev, pb.Stage_STAGE_SWEEP, func(node *evidence.Node, a *agent) {
		if len(byNode[node]) == 0 {
			return
		}
		s.awaitStart(ctx, node)
		defer s.ramp.enter(ctx, a.conn)()
		order := &pb.SweepOrder{Patience: durationpb.New(s.patience), Stride: durationpb.New(s.stride)}
		for _, i := range byNode[node] {
			s.silent.putFirst(s.rows[i], picked[i])
			order.Rows = append(order.Rows, s.rows[i].order(picked[i]))
		}
		results := a.order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Sweep{Sweep: order}}).GetSweep().GetRows()
		for position, i := range byNode[node] {
			s.rows[i].read(picked[i], at(results, position))
			s.silent.learn(s.rows[i], picked[i])
		}
	})
	s.ramp = nil // Later waves are small.
	s.refreshCosts(ctx, wave.Askers())
	wave.End(time.Now())
}

// refreshCosts asks once every node has finished, since a peer's probe changes a table too.
func (s *sweeper) refreshCosts(ctx context.Context, nodes map[*evidence.Node]bool) {
	var ledger sync.Mutex
	var asking sync.WaitGroup
	for node := range nodes {
		asking.Go(func() {
			response := s.agents[node.GetName()].order(ctx, &pb.SessionRequest{Order: &pb.SessionRequest_Sweep{Sweep: new(pb.SweepOrder)}})
			ledger.Lock()
			defer ledger.Unlock()
			if response != nil {
				s.neighbors.Learn(node, response.GetNeighbors())
			}
		})
	}
	asking.Wait()
}

// ration spends a SYN for each counted path of some turns, and holds back those for which there is none.
func (s *sweeper) ration(row *sweepRow, some []int) {
	for _, turn := range some {
		if len(row.pairAt(turn).To.Node.GetCountedPorts()) == 0 {
			continue
		}
		outcomes := row.outcomesAt(turn)
		for j := range outcomes {
			path := row.pathAt(turn, j)
			if pb.Outcome(outcomes[j]) == pb.Outcome_OUTCOME_UNSPECIFIED && path.Counted() && !s.syns.First(path, s.lastWave) {
				outcomes[j] = byte(pb.Outcome_OUTCOME_RATIONED)
			}
		}
	}
}

// nextRationed returns when the first of the paths that were held back may go.
func (s *sweeper) nextRationed() (first time.Time, rationed bool) {
	for _, row := range s.rows {
		for position, outcome := range row.outcomes {
			if pb.Outcome(outcome) != pb.Outcome_OUTCOME_RATIONED {
				continue
			}
			if due := s.syns.Due(row.pathAt(position/len(row.ports), position%len(row.ports))); !rationed || due.Before(first) {
				first, rationed = due, true
			}
		}
	}
	return first, rationed
}

// reopenRationed returns the turns with paths that were held back, and clears their outcomes.
func (s *sweeper) reopenRationed() turns {
	reopened := make(turns, len(s.rows))
	for i, row := range s.rows {
		for turn := range row.destinations {
			if replace(row.outcomesAt(turn), pb.Outcome_OUTCOME_RATIONED, pb.Outcome_OUTCOME_UNSPECIFIED) {
				reopened[i] = append(reopened[i], turn)
			}
		}
	}
	return reopened
}
