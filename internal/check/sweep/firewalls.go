package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

func onFilter(f evidence.Filter) finding.Place {
	return finding.Place{Node: f.Node.GetName()}.Facing(!f.Inbound, f.Inbound)
}

func limitingFirewalls(c *check.Case) (found []*finding.Finding) {
	limited := func(p *evidence.Probe) bool {
		return p.LastSeen.Filtered() && p.Firewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_LIMIT
	}
	for _, group := range each.GroupBy(c.Unclaimed(limited), (*evidence.Probe).Filter) {
		filter, lost := group.Key, group.Items
		found = append(found, &finding.Finding{
			Code: finding.RateLimit, Where: onFilter(filter), Harmless: true,
			Message:     fmt.Sprintf("%s's firewall limits the rate of %s", filter.Node.GetName(), say.Ports(lost)),
			Evidence:    []string{filter.Rule, fmt.Sprintf("It dropped %s.", words.Count(len(lost), "probe"))},
			Remedy:      "Nothing, if the limit is above what the cluster sends when many nodes connect at once.",
			Claims:      c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return limited(p) && p.Filter() == filter }),
			RetrySlowly: each.Where(each.Distinct(lost, check.PathOf), func(path evidence.Path) bool { return !c.Works(path) }),
		})
	}
	return found
}

// forwardedPorts finds ports that a host passes on, as to a container, where no witness can follow.
// A rule that takes a port from the host's own service, or sends it nowhere, is left to be a block.
func forwardedPorts(c *check.Case) (found []*finding.Finding) {
	forwarded := c.Unclaimed(func(p *evidence.Probe) bool {
		redirected := p.LastSeen == evidence.DestinationFilter && p.Firewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT
		reset := p.Trace.GetAtDestination().GetAnswerKind() == pb.AnswerKind_ANSWER_KIND_RESET
		return redirected && !p.Destination.Served(p.Port) && (p.Port.IsOneWay() || reset)
	})
	for _, group := range each.GroupBy(forwarded, (*evidence.Probe).Filter) {
		found = append(found, &finding.Finding{
			Code: finding.FirewallBlock, Where: onFilter(group.Key), Harmless: true, Claims: group.Items,
			Message:  fmt.Sprintf("%s forwards %s elsewhere, and delivery there cannot be checked", group.Key.Node.GetName(), say.Ports(group.Items)),
			Evidence: []string{group.Key.Rule, "The probes reached the host."},
			Remedy:   "Nothing, if the port is meant to be forwarded. Leave it out of the check.",
		})
	}
	return found
}

// block is the probes that one rule, or one host's unknown filter, has stopped.
type block = each.Group[evidence.Filter, *evidence.Probe]

func blockingFirewalls(c *check.Case) (found []*finding.Finding) {
	// A frame skips the sender's firewall, and surprises the receiver's.
	filtered := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Filtered() && !p.Framed() && !isNoFirewalls(p) })
	blocks := each.Where(each.GroupBy(filtered, (*evidence.Probe).Filter), func(b block) bool { return isBlock(c, b.Items) })

	// One intention often takes two rules, one for each address family.
	type intention struct {
		node    *evidence.Node
		inbound bool
		ports   string
	}
	intentionOf := func(b block) intention {
		return intention{b.Key.Node, b.Key.Inbound, fmt.Sprint(port.Strings(check.PortsOf(b.Items)))}
	}
	for _, alike := range each.GroupBy(blocks, intentionOf) {
		f := describeBlocks(c, alike.Items)
		filters := each.Set(each.Map(alike.Items, func(b block) evidence.Filter { return b.Key }))
		f.Claims = c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Filtered() && filters[p.Filter()] })
		found = append(found, f)
	}
	return found
}

// isBlock rules out what a busy host does now and then, such as not answering a SYN.
func isBlock(c *check.Case, lost []*evidence.Probe) bool {
	persistent := func(p *evidence.Probe) bool {
		alike := stats.Of(each.Where(c.On(p.Path), (*evidence.Probe).Ordinary), func(other *evidence.Probe) bool { return other.LastSeen == p.LastSeen })
		return !c.Works(p.Path) && alike.Share() >= 0.5
	}
	certain := evidence.Blocks(lost[0].Firewall()) || !lost[0].LastSeen.OnReturn()
	return certain && len(lost) >= stats.FewestLosses || slices.ContainsFunc(lost, persistent)
}
