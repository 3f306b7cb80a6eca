package pods

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// prove passes a path whose probes of both sizes got through. A path to one of the cluster's own pods
// is tried unasked, so where it shows nothing it does not count.
func prove(c *check.Case) func(evidence.PodPath) check.PodAnswer {
	in, claimed := newInquiry(c), claimants(c.Entries())
	return func(path evidence.PodPath) check.PodAnswer {
		if in.standingOf(path, false) == carried && (path.FullSize() == 0 || in.standingOf(path, true) == carried) {
			return check.PodAnswer{Answer: check.Proved}
		}
		unasked := path.Method() == pb.PodMethod_POD_METHOD_SYN
		if faults := in.faultsOn(path); len(faults) > 0 {
			p := faults[0]
			if f := claimed[p]; f != nil {
				return check.PodAnswer{Answer: check.Open("of the " + string(f.Code) + " warning"), Optional: true}
			}
			mayBeFault := p.Stage == evidence.PodUnwitnessed || in.underlayIsUnexplained(p)
			return check.PodAnswer{Answer: check.Open(in.excuse(p)), Optional: unasked && !mayBeFault}
		}
		why, final := in.whyUntried(path)
		return check.PodAnswer{Answer: check.Open(why), Optional: unasked && final}
	}
}

// whyUntried says why a path has too few probes, and whether another run would fare the same.
func (in *inquiry) whyUntried(path evidence.PodPath) (why string, final bool) {
	for _, absence := range in.Pods.GetAbsences() {
		if name := absence.GetNode(); name == path.Source.Node.GetName() || name == path.Destination.Node.GetName() {
			if len(in.Pods.GetAbsences()) > check.MostNamed {
				name = "one of its nodes"
			}
			return fmt.Sprintf("on %s %s", name, absence.GetReason()), false
		}
	}
	probes := in.Pods.On(path)
	forbidden := func(p *evidence.PodProbe) bool { return p.Trace.GetSent().GetOutcome() == pb.Outcome_OUTCOME_FORBIDDEN }
	switch {
	case slices.ContainsFunc(probes, forbidden):
		return fmt.Sprintf("the agent on %s may not probe pods, by its --allow-cidr or --allow-port", path.Source.Node.GetName()), true
	case slices.ContainsFunc(probes, (*evidence.PodProbe).Translated) && path.Source.IsForeign():
		return fmt.Sprintf("NAT on %s rewrites the foreign source", path.Source.Node.GetName()), true
	case len(probes) > 0 && !slices.ContainsFunc(probes, (*evidence.PodProbe).Lost):
		return fmt.Sprintf("the agent on %s could not send to the pod network", path.Source.Node.GetName()), false
	default:
		return "the run had no time left for the pod network, or too many of its paths had failed", false
	}
}

func caveats(c *check.Case) (all []check.Caveat) {
	request := c.Report.GetRequest()
	has := func(is func(*evidence.PodEnd) bool) bool { return slices.ContainsFunc(c.Pods.Ends, is) }
	if request.GetProbeForeign() && !has((*evidence.PodEnd).IsForeign) && !has((*evidence.PodEnd).IsPod) {
		all = append(all, check.Unchecked(true,
			"--probe-foreign sent nothing. It needs podRanges in the spec with an address that is not in use, and two nodes that reach each other."))
	}
	for _, alike := range each.GroupBy(c.Pods.GetAbsences(), (*pb.PodAbsence).GetReason) {
		note := check.Unchecked(request.GetProbeForeign() || alike.Items[0].GetFailed(), "The pod network is not fully checked on %s, where %s.",
			words.List(each.Distinct(alike.Items, (*pb.PodAbsence).GetNode)), alike.Key)
		note.Routine = !note.Blocking && !has((*evidence.PodEnd).IsPod) // There may be no pod network at all.
		all = append(all, note)
	}
	if len(c.Pods.GetRows()) == 0 {
		return all
	}
	in := newInquiry(c)
	all = append(all, in.excusedNotes()...)
	if most := c.Pods.GetMostPeers(); most > 0 {
		all = append(all, check.Note("Each node probes the pods of %d others. --kube checks every pair.", most))
	}
	if has(func(e *evidence.PodEnd) bool { return e.Is(pb.PodEndKind_POD_END_KIND_POD) }) {
		all = append(all, check.Routine("%s", HostSide))
	}
	podless := each.Where(in.nodes, func(n *evidence.Node) bool {
		return c.Member(n).Joined() && !slices.ContainsFunc(in.ends[n], (*evidence.PodEnd).IsPod)
	})
	if len(podless) > 0 {
		all = append(all, check.Routine("No pod was found on %s, so forwarding is not checked there.", say.Nodes(podless)))
	}
	if hidden := each.Where(c.Pods.Ends, (*evidence.PodEnd).Hidden); len(hidden) > 0 {
		all = append(all, check.Routine("On %s, eBPF or Open vSwitch carries the pods' packets. A loss there is placed on its node, and not on a stage.",
			say.Nodes(each.Map(hidden, func(e *evidence.PodEnd) *evidence.Node { return e.Node }))))
	}
	return all
}

// HostSide is the note on a pod network that was checked without probe pods.
const HostSide = "The pod network is checked from the nodes, with SYNs to some of their pods. Only --kube proves pod to pod, UDP, Services and cluster DNS."

// excusedNotes tells of the paths that do not count, which nothing else shows.
func (in *inquiry) excusedNotes() (notes []check.Caveat) {
	const mostNotes = 4
	unasked := each.Where(in.faults(), func(p *evidence.PodProbe) bool { return p.Method() == pb.PodMethod_POD_METHOD_SYN })
	for _, alike := range each.AtMost(mostNotes, groupBy(unasked, in.excuse)) {
		pods := each.Distinct(alike.Items, func(p *evidence.PodProbe) string { return p.Destination.String() })
		notes = append(notes, check.Note("The way to %s is not proved, because %s.", words.List(pods), alike.Key))
	}
	return notes
}
