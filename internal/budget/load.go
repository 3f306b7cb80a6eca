package budget

const (
	// FollowUps is how many failed exchanges with one service are followed up in a run. Each takes
	// up to two connections.
	FollowUps = 8
	// MostStalls is how many callers in a row may wait in vain for a service. One or two may have
	// a fault of their own.
	MostStalls = 3

	// firstWindow is enough to find a service stalled.
	firstWindow = MostStalls
	// openWindow fits a short accept queue.
	openWindow = 8
	// blockedWindow is allowed for each firstWindow errands in a row that cannot connect. They hand
	// the service nothing, and each may take its whole patience to say so.
	blockedWindow = 128
)

// load is what a run has put on one service.
type load struct {
	waiting   []*Errand
	underWay  int
	followUps int

	proven    bool            // An errand has connected, and ended with no stall.
	unreached int             // errands in a row
	stalls    map[string]bool // the callers that have waited in vain since the last answer
	stopped   bool
}

// hasRoom counts stalls as under way, so that the first of three does not make room for a fourth.
func (l *load) hasRoom() bool { return l.underWay+len(l.stalls) < l.window() }

func (l *load) window() int {
	switch {
	case l.unreached >= firstWindow:
		return l.unreached / firstWindow * blockedWindow
	case l.proven:
		return openWindow
	default:
		return firstWindow
	}
}

// end takes in the last outcome of an errand.
func (l *load) end(caller string, outcome Outcome) {
	l.underWay--
	switch outcome {
	case Nothing:
	case Unreached:
		l.unreached++
	case Connected, Reset:
		l.unreached, l.proven = 0, true
	case Answered:
		l.unreached, l.proven = 0, true
		clear(l.stalls)
	case Stalled, TimedOut: // With no follow-up to be had, more timeouts would show nothing.
		l.unreached, l.stalls[caller] = 0, true
		l.stopped = l.stopped || len(l.stalls) >= MostStalls
	}
}
