package pods

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// restartPlugin is the remedy for what only a plug-in should write.
func restartPlugin(nodes string) string {
	return "Restart the network plug-in's pod on " + nodes + ", which writes that afresh, and read its log if it does not."
}

// journey tells how far a lost packet got, device by device.
func journey(p *evidence.PodProbe) string {
	what := fmt.Sprintf("%s from %s to %s", p.Port, p.From, p.To)
	switch {
	case p.Reply:
		what = fmt.Sprintf("The answer from %s to %s", p.From, p.To)
	case p.Trace.GetFullSize():
		what = fmt.Sprintf("%s, %d bytes", what, p.Trace.GetSent().GetSize())
	}
	if p.Stage == evidence.PodUnwitnessed {
		return what + ": no capture shows where it ends."
	}
	steps := []string{passageText(p.From.Node, p.Sent)}
	if p.Crosses() && p.Stage >= evidence.BetweenNodes {
		steps = append(steps, passageText(p.To.Node, p.Received))
	}
	if _, passage := p.OnNode(); passage.GetDrop() != nil {
		steps = append(steps, "the kernel drops it with the reason "+evidence.DropText(passage.GetDrop()))
	}
	if kind, from := p.Refusal(); say.Answer(kind) != "" {
		steps = append(steps, fmt.Sprintf("%s answers with %s", from, say.Answer(kind)))
	}
	return what + ": " + strings.Join(steps, "; ") + "."
}

func passageText(n *evidence.Node, passage *pb.Passage) string {
	if len(passage.GetCrossings()) == 0 {
		return "on no device of " + n.GetName()
	}
	return "on " + n.GetName() + " " + strings.Join(each.Map(passage.GetCrossings(), crossingText), ", ")
}

func crossingText(c *pb.Crossing) string {
	text := "in " + c.GetInterface()
	if c.GetOutgoing() {
		text = "out " + c.GetInterface()
	}
	switch outer := c.GetOuter(); {
	case outer != nil && c.GetOutgoing():
		return text + " wrapped for " + outer.GetDestination()
	case outer != nil:
		return text + " wrapped"
	case c.GetTranslatedSource() != "":
		return text + " as " + c.GetTranslatedSource()
	default:
		return text
	}
}

// claiming completes a finding with its losses, and the journey of the one that tells most.
func claiming(f *finding.Finding, lost losses) *finding.Finding {
	example := lost[max(slices.IndexFunc(lost, func(p *evidence.PodProbe) bool { return p.From.IsPod() && p.To.IsPod() }), 0)]
	f.PodClaims, f.Evidence = lost, append(f.Evidence, journey(example))
	return f
}

// on returns the place of a fault on a node, facing the way in which it loses packets.
func on(n *evidence.Node, device string, lost losses) finding.Place {
	sends := slices.ContainsFunc(lost, func(p *evidence.PodProbe) bool { return p.From.Node == n })
	receives := slices.ContainsFunc(lost, func(p *evidence.PodProbe) bool { return p.To.Node == n })
	return finding.Place{Node: n.GetName(), Interface: device}.Facing(sends, receives)
}

// among returns the place of a fault that some nodes share. It is on a node only if there is one.
func among(nodes []*evidence.Node, lost losses) finding.Place {
	if len(nodes) == 1 {
		return on(nodes[0], "", lost)
	}
	return finding.Place{Peers: say.Names(nodes)}
}

// nodesOf returns the nodes at either end of some probes.
func nodesOf(lost losses) []*evidence.Node {
	return each.Unique(slices.Concat(each.Map(lost, senderOf), each.Map(lost, receiverOf)))
}

// peersOf lists the nodes at the far end of a node's probes.
func peersOf(n *evidence.Node, lost losses) string {
	return say.Nodes(each.Where(nodesOf(lost), func(other *evidence.Node) bool { return other != n }))
}

// withPeers returns "between n1 and n2", or "between n1 and its peers n2 and n3".
func withPeers(n *evidence.Node, lost losses) string {
	if len(nodesOf(lost)) > 2 {
		return fmt.Sprintf("between %s and its peers %s", n.GetName(), peersOf(n, lost))
	}
	return fmt.Sprintf("between %s and %s", n.GetName(), peersOf(n, lost))
}
