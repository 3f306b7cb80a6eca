package budget

const (
	// FollowUps is how many failed exchanges with one service are followed up in a run. Each takes
	// up to two connections.
	FollowUps = 8
	// Spare is how many connections a service gets in a run beyond one for each path.
	Spare       = FollowUps * perFollowUp
	perFollowUp = 2
	// MostStalls is how many callers in a row may wait in vain for a service. One or two may have
	// a fault of their own. It is also how often in a row one caller may.
	MostStalls = 3

	// firstWindow is enough to find a service stalled.
	firstWindow = MostStalls
	// openWindow fits a short accept queue.
	openWindow = 8
	// blockedGrowth is how many errands may be under way for each in a row that could not connect.
	// Those hand the service nothing, and each may take its whole patience to say so. The window
	// grows by steps, since the next callers may not be blocked.
	blockedGrowth = 4
	// endlessProofs is how many follow-ups show that a reply has no end, and not that a path loses it.
	endlessProofs = 3
)

// load is what a run has put on one service.
type load struct {
	waiting  []*Errand
	underWay int
	spent    int // connections beyond one for each path

	proven    bool           // An errand has connected, and ended with no stall.
	unreached int            // errands in a row
	stalls    map[string]int // by caller, the errands that have waited in vain since the last answer
	endless   map[string]int // by request
	stopped   bool
}

func newLoad() *load { return &load{stalls: map[string]int{}, endless: map[string]int{}} }

func (l *load) isStoppedFor(caller string) bool { return l.stopped || l.stalls[caller] >= MostStalls }

// hasRoom counts stalls as under way, so that the first of three does not make room for a fourth.
func (l *load) hasRoom() bool { return l.underWay+len(l.stalls) < l.window() }

func (l *load) window() int {
	switch {
	case l.unreached >= firstWindow:
		return l.unreached * blockedGrowth
	case l.proven:
		return openWindow
	default:
		return firstWindow
	}
}

// end takes in the last outcome of an errand.
func (l *load) end(e *Errand, outcome Outcome) {
	l.underWay--
	// A stalled service stops answering SYNs once its accept queue is full.
	if outcome == Unreached && (e.Reachable || len(l.stalls) > 0) {
		outcome = Stalled
	}
	switch outcome {
	case Nothing:
	case Unreached:
		l.unreached++
	case Connected, Reset:
		l.unreached, l.proven = 0, true
	case Answered, Endless:
		l.unreached, l.proven = 0, true
		clear(l.stalls)
	case Stalled, TimedOut, Unfinished: // With no follow-up to be had, more timeouts would show nothing.
		l.unreached = 0
		l.stalls[e.Caller]++
		l.stopped = l.stopped || len(l.stalls) >= MostStalls
	}
	if outcome == Endless {
		l.endless[e.Request]++
	}
}
