// Package check is what the kinds of check have in common. Each is a package below this one, with
// what it probes next and its rules. None does I/O.
package check

import (
	"fmt"

	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Check is one kind of question that a run asks. Any of its parts may be nil.
type Check struct {
	// Plan returns what adds the check's probes to each round of one run.
	Plan func(*Planner) (addProbes func())
	// Rules name the faults that it finds.
	Rules []Rule
	// Prove returns its question about the paths that must work, and ProveBlocked about those that must or may not.
	Prove, ProveBlocked func(*Case) Question
	// ProvePods returns its question about the paths of the pod network.
	ProvePods func(*Case) func(evidence.PodPath) PodAnswer
	// Visits returns its attempts on what runs no agent.
	Visits func(*Case) []Visit
	// Caveats says, once all rules have run, what it did not look at or could not tell.
	Caveats func(*Case) []Caveat
}

// Rule finds one kind of cause. It changes nothing, and sees as unclaimed only the losses that no
// earlier rule has explained, which is how a cause hides its symptoms.
type Rule struct {
	Rank Rank
	Find func(*Case) []*finding.Finding
}

// Rank is the precedence between kinds of cause. Rules of one rank run in the order of their checks.
type Rank int

// The ranks, the first first.
const (
	// Presence is who takes part.
	Presence Rank = iota

	// What a host's own description shows.
	HostSetup
	BondState
	Identity // Two machines have one address or MAC.
	Listeners

	// Losses on a host.
	Dropper // A filter on a device, an IPsec policy or a wrong checksum is shown to be what dropped them.
	Routing
	Filtering

	// Losses between hosts, from the narrowest place to the widest.
	SlaveLoss
	DeadLink
	ErraticLoss
	Block

	// Packets that arrive, but not as they were sent.
	HostMTU
	SlaveMTU
	PathMTU
	Rewriting

	// What needs the causes above to be known.
	Coverage
	Exchanges
	Names
	Pods
	Virtual // Virtual IPs and balancers.
	Endpoints
	Services

	// What loses no packet.
	Health

	// What adds evidence to the findings of all others.
	Remarks
)

// Question is put to every path, of which a run may have millions.
type Question func(evidence.Path) Answer

// Answer is what the evidence says to one question about a path. The zero Answer is no proof.
type Answer struct {
	proved, notAsked bool
	// Why says what left it open.
	Why string
}

var (
	// Proved is a question that the evidence settles in the path's favour.
	Proved = Answer{proved: true}
	// NotAsked is one that the run did not put to the path. It passes no path by itself.
	NotAsked = Answer{notAsked: true}
)

// Open returns an answer that leaves a path unchecked, for a reason that is a clause.
func Open(why string) Answer { return Answer{Why: why} }

// Settled reports whether the answer does not stand in the way of a pass.
func (a Answer) Settled() bool { return a.proved || a.notAsked }

// PodAnswer is an Answer about a path of the pod network.
type PodAnswer struct {
	Answer
	// Optional says that the path counts only if it passes or fails.
	Optional bool
}

// Caveat keeps a pass from being taken for more than it is.
type Caveat struct {
	// Note is whole sentences for the report, or empty.
	Note string
	// Routine says that a sound run has the note every time, so that only JSON shows it.
	Routine bool
	// Blocking says that what was not checked had been asked for, so that the run cannot pass.
	Blocking bool
	// Unchecks is the paths that cannot pass, and Why the reason, as a clause.
	Unchecks finding.PathSet
	Why      string
	// Excuses is lost probes that say nothing of the network.
	Excuses []*evidence.Probe
}

// Note returns a caveat that only informs.
func Note(format string, args ...any) Caveat { return Caveat{Note: fmt.Sprintf(format, args...)} }

// Routine returns a caveat on a limit that every such run has.
func Routine(format string, args ...any) Caveat {
	return Caveat{Note: fmt.Sprintf(format, args...), Routine: true}
}

// Unchecked returns a caveat on something that was not checked, which keeps the run from passing if it was asked for.
func Unchecked(asked bool, format string, args ...any) Caveat {
	return Caveat{Note: fmt.Sprintf(format, args...), Blocking: asked}
}

// Visit is an attempt on one of the spec's endpoints, or on a cluster's Service. It fails if a finding lists it.
type Visit struct {
	finding.Visit
	Answer Answer
	// Optional says that it counts only if it passes.
	Optional bool
	// What the report shows of it.
	URL, Holder, Origin, Detail string
	// ServicePort is set for a call to a cluster's Service.
	ServicePort port.Port
}

// MostNamed is how many hindered nodes the reasons for unchecked paths may call by name. A verdict is
// shared only by paths with the same reason, so naming many takes one for each pair. The notes name them all.
const MostNamed = 8
