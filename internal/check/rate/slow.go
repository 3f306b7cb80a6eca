package rate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

func slowLinks(c *check.Case) (found []*finding.Finding) {
	lanes := newSurvey(c.Evidence).lanes()
	for _, link := range each.GroupBy(each.Where(lanes, (*lane).slow), func(l *lane) evidence.Device { return l.Device }) {
		found = append(found, slowLink(c, link.Key, link.Items))
	}
	var ways [][2]*lane
	for _, l := range lanes {
		way := [2]*lane{l, l.slowWith()}
		if l.side.Inbound {
			way = [2]*lane{way[1], l}
		}
		if l.slowWith() != nil && !slices.Contains(ways, way) {
			ways, found = append(ways, way), append(found, slowWay(c, way[0], way[1]))
		}
	}
	return found
}

// slowLink is one finding for all the directions and networks in which a link is slow.
func slowLink(c *check.Case, link evidence.Device, lanes []*lane) *finding.Finding {
	byDirection := each.GroupBy(lanes, func(l *lane) bool { return l.side.Inbound })
	first := byDirection[0].Items[0]
	f := &finding.Finding{
		Code: finding.LinkSlow, Where: finding.On(link).Facing(!first.side.Inbound || len(byDirection) > 1, first.side.Inbound || len(byDirection) > 1),
		Affects: crossing(lanes...),
		Remedy:  "Check the cable, the transceivers and " + say.SwitchPort(link.Link) + ", and look for a policer or shaper there and on the host.",
	}
	var rates []string
	for _, direction := range byDirection {
		l := direction.Items[0]
		peers := each.Map(l.blaming(), func(s sample) *evidence.Node { return s.peer.Node })
		rates = append(rates, l.verb()+" "+say.Bits(l.carried()))
		f.Where.Peers = append(f.Where.Peers, say.Names(peers)...)
		f.Evidence = append(f.Evidence, describeSamples(l, peers))
	}
	f.Message = fmt.Sprintf("%s %s, where %s %s", about(link), strings.Join(rates, " and "), heldAgainst(first), say.Bits(first.expected))
	f.Evidence = append(f.Evidence, "No processor was busy enough to account for that.", describeSpeed(link.Link))
	if !slices.ContainsFunc(first.blaming(), func(s sample) bool { return s.From.OnLinkWith(s.To) }) {
		f.Evidence = append(f.Evidence, "Those peers are beyond a router, so the limit may be on any link that only this host's traffic takes.")
	}
	if link.Link.GetSlave() != nil {
		f.Remedy += " Until it is mended, take the slave down."
	}
	f.Ticket = ticket(c, f.Message, first.blaming()[0], link)
	return f
}

// about returns "n1 eth0", or "n1 bond0: slave eth0".
func about(link evidence.Device) string {
	if link.Link.GetSlave() == nil {
		return link.String()
	}
	return fmt.Sprintf("%s %s: slave %s", link.Node.GetName(), link.Node.Host.LinkAt(link.Link.GetMaster()).GetName(), link.Link.GetName())
}

// heldAgainst returns "its peers receive", or "eth0 receives" if a sibling sets the bar.
func heldAgainst(l *lane) string {
	for _, sibling := range l.siblings() {
		if sibling.carried() == l.expected {
			return sibling.Link.GetName() + " " + l.verb()
		}
	}
	if l.expected == builtFor(l.Link) {
		return "its card is built for"
	}
	return "its peers " + strings.TrimSuffix(l.verb(), "s")
}

func describeSamples(l *lane, peers []*evidence.Node) string {
	towards, back := "to", "receive"
	if l.side.Inbound {
		towards, back = "from", "send"
	}
	samples := l.blaming()
	least := slices.Min(each.Map(samples, func(s sample) float64 { return s.peer.carried() }))
	return fmt.Sprintf("%s %s %s carried at most %s. %s %s or more on other ways.", words.Count(len(samples), "transfer"), towards, say.Nodes(peers),
		say.Bits(slices.Max(each.Map(samples, sample.rate))),
		words.Agree(len(each.Unique(peers)), "That host can "+back, "Those hosts can "+back), say.Bits(least))
}

// slowWay is for two lanes that have been tried only with each other.
func slowWay(c *check.Case, out, in *lane) *finding.Finding {
	i := slices.IndexFunc(out.samples, func(s sample) bool { return s.peer == in })
	f := &finding.Finding{
		Code: finding.LinkSlow, Where: finding.Place{Node: out.Node.GetName(), Peers: []string{in.Node.GetName()}}.Egress(),
		Affects: func(path evidence.Path) bool {
			return path.Takes(func(way evidence.Pair) bool { return way == out.samples[i].Pair })
		},
		Message: fmt.Sprintf("%s to %s carries %s, where other ways carry %s", out.Device, in.Device,
			say.Bits(max(out.carried(), in.carried())), say.Bits(min(out.expected, in.expected))),
		Evidence: []string{
			"No processor was busy enough to account for that.",
			"No third host shows which end is slow, or whether it is a link between them.",
			describeSpeed(out.Link), describeSpeed(in.Link),
		},
		Remedy: fmt.Sprintf("Run again with a third host. Or check both ends: on %s %s, and on %s %s.",
			out.Node.GetName(), say.SwitchPort(out.Link), in.Node.GetName(), say.SwitchPort(in.Link)),
	}
	f.Ticket = ticket(c, f.Message, out.samples[i], out.Device, in.Device)
	return f
}

// crossing returns the paths whose requests or answers take some lanes, whichever of an interface's addresses they have.
func crossing(lanes ...*lane) finding.PathSet {
	return func(path evidence.Path) bool {
		return slices.ContainsFunc(lanes, func(l *lane) bool {
			own := path.EndAt(l.Node)
			return own.Link == l.side.Link && path.Crosses(own, !l.side.Inbound)
		})
	}
}

// ticket shows a slow transfer with iperf3, on that program's own port, which no service needs.
func ticket(c *check.Case, message string, s sample, links ...evidence.Device) finding.Ticket {
	caller, listener := s.From, s.To
	if s.GetPulled() {
		caller, listener = listener, caller
	}
	text := fmt.Sprintf("At %s: %s. %s", say.RunTime(c.Report), message, strings.Join(each.Map(links, say.Cable), " "))
	text += fmt.Sprintf(" TCP from %s to %s carried %s, on connections from %s to port %d of %s.", s.From.Addr(), s.To.Addr(), say.Bits(s.rate()),
		caller.Addr(), port.FromProto(s.GetPort()).Number, listener.Addr())
	if slices.ContainsFunc(links, func(link evidence.Device) bool { return link.Link.GetSlave() != nil }) {
		text += " Only the connections that hash to that member of the aggregation are slow."
	}
	return finding.Ticket{Text: text + " Please check the port's speed, errors and policers.", Commands: []finding.Command{
		say.On(s.To.Node, shell.Command{"iperf3", "--server", "--one-off", "--bind", s.To.Held().String()}),
		say.On(s.From.Node, shell.Command{"iperf3", "--client", s.To.Addr().String(), "--bind", s.From.Held().String(), "--parallel", "8"}),
	}}
}
