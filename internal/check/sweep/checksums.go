package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func senderOf(p *evidence.Probe) evidence.Device   { return p.Way().From.Device() }
func receiverOf(p *evidence.Probe) evidence.Device { return p.Way().To.Device() }

// checksumErrors blames a wrong sum on its sender, unless the packets have only their receiver in common.
func checksumErrors(c *check.Case) (found []*finding.Finding) {
	corrupted := c.UnclaimedOfAnySize((*evidence.Probe).Corrupted)
	for _, group := range each.GroupBy(corrupted, receiverOf) {
		if isReceiversFault(c, group.Items, corrupted) {
			f := checksumError(c, group.Key, group.Items, true)
			found, c = append(found, f), c.With(f)
		}
	}
	for _, group := range each.GroupBy(c.UnclaimedOfAnySize((*evidence.Probe).Corrupted), senderOf) {
		if isFault(c, group.Items) {
			found = append(found, checksumError(c, group.Key, group.Items, false))
		}
	}
	return found
}

// isReceiversFault reports whether several senders' packets are spoilt at one receiver, and sound at another.
func isReceiversFault(c *check.Case, here, all []*evidence.Probe) bool {
	spoiltElsewhere := each.Set(each.Map(each.Where(all, func(p *evidence.Probe) bool { return receiverOf(p) != receiverOf(here[0]) }), senderOf))
	soundElsewhere := func(sent each.Group[evidence.Device, *evidence.Probe]) bool {
		lost := sent.Items[0].Channel()
		return !spoiltElsewhere[sent.Key] && slices.ContainsFunc(c.Endpoints, func(other *evidence.Endpoint) bool {
			return other.Node != lost.To.Node && c.Carries(evidence.Channel{Pair: evidence.Pair{From: lost.From, To: other}, Stream: lost.Stream})
		})
	}
	return each.Count(each.GroupBy(here, senderOf), soundElsewhere) >= 2 && isFault(c, here)
}

func checksumError(c *check.Case, at evidence.Device, lost []*evidence.Probe, receiving bool) *finding.Finding {
	what, peers := traffic(c, lost), say.Peers(at.Node, lost)
	if allWork(c, lost) {
		what = "some of " + what
	}
	f := &finding.Finding{
		Code: finding.ChecksumError, Where: finding.On(at).Facing(!receiving, receiving), Claims: lost,
		Message:  fmt.Sprintf("%s: wrong checksums on %s to %s", at, what, peers),
		Evidence: []string{fmt.Sprintf("%s arrived with a wrong checksum, and the receiver discarded them.", words.Count(len(lost), "packet"))},
	}
	offload := "tx"
	if receiving {
		offload, f.Message = "rx", fmt.Sprintf("%s: wrong checksums on %s from %s", at, what, peers)
		f.Evidence = append(f.Evidence, "The same senders' packets reach other hosts intact.")
	}
	stack := at.Node.Host.Stack(at.Link)
	cards := stack.Slaves
	if len(cards) == 0 {
		cards = stack.Links[len(stack.Links)-1:]
	}
	turnOff := each.Map(cards, func(card *pb.Link) shell.Command {
		return shell.Command{"ethtool", "-K", card.GetName(), offload, "off"}
	})
	f.Remedy = "Turn checksum offload off with " + listCommands(turnOff) + ", and keep that across restarts. " +
		"If it does not help, suspect the hypervisor's switch, or a device on the way that rewrites packets."
	if !receiving {
		f.Evidence = append(f.Evidence, craftedSumsLine(c, lost))
	}
	return f
}

// craftedSumsLine compares the packets whose sums the agent computed with those that it left to the card.
func craftedSumsLine(c *check.Case, lost []*evidence.Probe) string {
	requests := each.Where(lost, func(p *evidence.Probe) bool { return p.LastSeen == evidence.DestinationFilter })
	if slices.ContainsFunc(requests, (*evidence.Probe).Crafted) {
		return "So did packets whose sum was computed in software, which offload seldom harms."
	}
	intact := func(p *evidence.Probe) bool {
		return p.Crafted() && p.LastSeen.Past(evidence.DestinationFilter) && p.Witnessed()
	}
	if slices.ContainsFunc(requests, func(p *evidence.Probe) bool { return slices.ContainsFunc(c.On(p.Path), intact) }) {
		return "Packets whose sum was computed in software arrive intact, which points to offload."
	}
	return ""
}
