package pace

import (
	"cmp"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// crowd is how many sources may begin on one address together: a service's backlog may be ten.
	crowd = 8
	// crowdGap is the time between the sources of a larger crowd.
	crowdGap = time.Millisecond
	// longestStride is the most that an agent waits between two destinations.
	longestStride = time.Minute
	// unevenness allows for staggered starts that fall closer together than their mean.
	unevenness = 1.25
)

// For returns the pacing that a sweep of some rows needs, or nil if it needs none.
func For(ev *evidence.Evidence, rows []*pb.Row) *pb.Pacing {
	sweep := measure(ev, rows)
	var least time.Duration
	if sweep.crowd > crowd {
		least = time.Duration(sweep.crowd) * crowdGap
	}
	// A stride spaces what a node sends. What it receives is spaced by either means.
	byStride, byStagger := schedule{turns: sweep.turns, stagger: least}, schedule{turns: sweep.turns, stagger: least}
	for _, l := range sweep.loads {
		if l.fits(ev) {
			continue
		}
		sent, received := l.shares()
		out := min(l.out.stride(sent, l.hold), longestStride)
		byStride.allow(l, max(out, l.in.stride(received, l.hold)), 0)
		byStagger.allow(l, out, l.in.stagger(received, l.hold))
	}
	if byStride.stride > longestStride || byStagger.length() < byStride.length() {
		return byStagger.proto()
	}
	return byStride.proto()
}

// Start returns how long the node at a position in the report waits before its first turn. Multiples
// of the golden ratio spread evenly, and so does any run of them, such as the nodes of one role.
func Start(pacing *pb.Pacing, position int) time.Duration {
	_, share := math.Modf(float64(position) * math.Phi)
	return time.Duration(share * float64(pacing.GetStagger().AsDuration()))
}

// schedule is the slowest of what the loads so far have asked for.
type schedule struct {
	turns           int
	stride, stagger time.Duration
	tightest        *load
	itsLength       time.Duration
}

func (s *schedule) length() time.Duration {
	return s.stagger + time.Duration(max(s.turns-1, 0))*s.stride
}

func (s *schedule) allow(l *load, stride, stagger time.Duration) {
	s.stride, s.stagger = max(s.stride, stride), max(s.stagger, stagger)
	if own := (schedule{turns: s.turns, stride: stride, stagger: stagger}); own.length() > s.itsLength {
		s.tightest, s.itsLength = l, own.length()
	}
}

func (s *schedule) proto() *pb.Pacing {
	if cmp.Or(s.stride, s.stagger) == 0 {
		return nil
	}
	pacing := &pb.Pacing{Stride: durationpb.New(s.stride), Stagger: durationpb.New(s.stagger), Sweep: durationpb.New(s.length())}
	if s.tightest != nil {
		pacing.Node, pacing.Table = s.tightest.node.GetName(), proto.CloneOf(s.tightest.table)
	}
	return pacing
}
