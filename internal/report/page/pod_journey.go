package page

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// podJourneys puts the losses first. It leaves out the probes that were sent only for comparison.
func podJourneys(probes []*evidence.PodProbe) []Journey {
	type fate struct {
		stage       evidence.PodStage
		reply, full bool
	}
	tried := each.Where(probes, func(p *evidence.PodProbe) bool { return p.Stage != evidence.PodUntried && !p.Trace.GetControl() })
	groups := each.GroupBy(tried, func(p *evidence.PodProbe) fate { return fate{p.Stage, p.Reply && p.Lost(), p.Trace.GetFullSize()} })
	slices.SortStableFunc(groups, func(a, b each.Group[fate, *evidence.PodProbe]) int { return cmp.Compare(b.Key.stage, a.Key.stage) })

	var journeys []Journey
	for _, alike := range groups {
		// The kernel is asked for its reasons only once a loss has been seen, so the last probe tells most.
		p := alike.Items[len(alike.Items)-1]
		j := Journey{Probes: words.Count(len(alike.Items), "probe"), Lost: p.Lost(), Story: words.Clean(podStory(p))}
		if size := p.Trace.GetSent().GetSize(); size > 0 {
			j.Probes += fmt.Sprintf(" of %d bytes", size)
		}
		if p.Stage > evidence.PodUnwitnessed {
			j.Steps = podSteps(p)
		}
		if i := slices.IndexFunc(journeys, func(other Journey) bool { return other.Story == j.Story }); i >= 0 {
			journeys[i].Probes += ", and " + j.Probes // Size makes no difference.
		} else {
			journeys = append(journeys, j)
		}
	}
	return journeys
}

func podStory(p *evidence.PodProbe) string {
	what, from, to := "it", p.From.Node.GetName(), p.To.Node.GetName()
	if p.Reply {
		what = "the answer"
	}
	switch p.Stage {
	case evidence.PodDelivered:
		return "delivered"
	case evidence.InSendingPod:
		return fmt.Sprintf("%s was not seen to leave the pod on %s", what, from)
	case evidence.AtSendingNode:
		return fmt.Sprintf("%s got no further than %s", what, from)
	case evidence.InTunnel:
		return fmt.Sprintf("%s entered a tunnel device of %s, and never left the node", what, from)
	case evidence.BetweenNodes:
		return fmt.Sprintf("%s left %s and never reached %s", what, from, to)
	case evidence.StillWrapped:
		return fmt.Sprintf("%s reached %s inside the tunnel's packet, and never came out of that", what, to)
	case evidence.AtReceivingNode:
		return fmt.Sprintf("%s reached %s and got no further", what, to)
	case evidence.InReceivingPod:
		return fmt.Sprintf("%s was handed to %s, and nothing came of it", what, p.To)
	default:
		return "it got no answer, and no capture could tell more"
	}
}

// podSteps follows a lost packet over each device of both nodes.
func podSteps(p *evidence.PodProbe) []Step {
	from, to := p.From.Node.GetName(), p.To.Node.GetName()
	steps := []Step{newStep(crossed, from, endKinds[p.From.GetKind()]+" "+cmp.Or(p.FromAddr, p.From.Addr).String(), routeText(p.Sent))}
	steps = append(steps, crossingSteps(from, p.Sent)...)
	if p.Crosses() && p.Stage > evidence.BetweenNodes {
		steps = append(append(steps, newStep(crossed, "", "wire")), crossingSteps(to, p.Received)...)
	}

	last := endKinds[p.To.GetKind()] + " " + cmp.Or(p.ToAddr, p.To.Addr).String()
	switch node, passage := p.OnNode(); {
	case p.Stage == evidence.InReceivingPod:
		return append(steps, newStep(lostThere, to, last, refusalText(p)))
	case p.Stage == evidence.InSendingPod:
		steps = append(steps, newStep(lostThere, from, "lost in the pod"))
	case node == nil:
		steps = append(steps, newStep(lostThere, "", "lost on the wire", refusalText(p)))
	default:
		steps = append(steps, newStep(lostThere, node.GetName(), "lost on "+node.GetName(), append(reasonsOf(passage), refusalText(p))...))
	}
	return append(steps, newStep(unreached, to, last))
}

func routeText(passage *pb.Passage) string {
	if passage.GetRoute() == "" || hopText(passage.GetHop()) == "" {
		return ""
	}
	return "route " + passage.GetRoute() + " " + hopText(passage.GetHop())
}

func crossingSteps(node string, passage *pb.Passage) []Step {
	return each.Map(passage.GetCrossings(), func(c *pb.Crossing) Step {
		text, details := "in "+c.GetInterface(), []string(nil)
		if c.GetOutgoing() {
			text = "out " + c.GetInterface()
		}
		if outer := c.GetOuter(); outer != nil {
			details = append(details, outerText(outer))
		}
		if c.GetTranslatedSource() != "" {
			details = append(details, "NAT makes its source "+c.GetTranslatedSource())
		}
		if c.GetOtherHost() {
			details = append(details, "addressed to another MAC")
		}
		if c.GetBadChecksum() {
			details = append(details, "wrong checksum")
		}
		return newStep(crossed, node, text, details...)
	})
}

func outerText(outer *pb.Encapsulation) string {
	text := fmt.Sprintf("inside %s, %s → %s", port.FromProto(outer.GetPort()), outer.GetSource(), outer.GetDestination())
	if outer.GetVni() != 0 {
		text += fmt.Sprintf(", VNI %d", outer.GetVni())
	}
	return text
}

// reasonsOf returns what a node's kernel and settings say of a packet that it lost.
func reasonsOf(passage *pb.Passage) (reasons []string) {
	if drop := passage.GetDrop(); drop != nil {
		reasons = append(reasons, "the kernel says "+evidence.DropText(drop))
	}
	if passage.GetForwardingOff() != "" {
		reasons = append(reasons, passage.GetForwardingOff()+" is off")
	}
	if evidence.Blocks(passage.GetFirewall()) {
		reasons = append(reasons, evidence.RuleText(passage.GetFirewall()))
	}
	return reasons
}

func refusalText(p *evidence.PodProbe) string {
	kind, from := p.Refusal()
	if say.Answer(kind) == "" {
		return ""
	}
	return from + " answers with " + say.Answer(kind)
}
