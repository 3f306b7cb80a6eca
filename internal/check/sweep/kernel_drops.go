package sweep

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/stats"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// knownReasons is the kernel's reasons that have a remedy, and no rule of their own.
var knownReasons = map[string]struct {
	code   finding.Code
	remedy string
}{
	"IP_RPFILTER":       {finding.ReversePathFilter, "Route the answers back by the interface that the packets come in on, or set rp_filter to 2 on it."},
	"BPF_CGROUP_EGRESS": {finding.FirewallBlock, "A BPF program on a cgroup refuses them, as systemd's IPAddressDeny= does. `bpftool cgroup tree` lists those programs."},
	"TCP_MD5NOTFOUND":   {finding.KernelDrop, "The service wants a TCP-MD5 signature from these peers, which a probe cannot give. The network delivers; waive this if that is meant."},
	"TCP_MINTTL":        {finding.KernelDrop, "The service wants a higher TTL, as BGP's TTL security does. The network delivers; waive this if that is meant."},
}

// kernelDrops names, in the kernel's own word, what a host discards for a reason that no other rule knows.
func kernelDrops(c *check.Case) (found []*finding.Finding) {
	type cause struct {
		node    *evidence.Node
		inbound bool
		reason  string
	}
	told := c.Unclaimed(func(p *evidence.Probe) bool {
		return p.LostOnHost() && p.Drop() != nil && isNoFirewalls(p) && !p.Framed()
	})
	for _, group := range each.GroupBy(told, func(p *evidence.Probe) cause { return cause{p.Filter().Node, p.Filter().Inbound, p.Drop().GetReason()} }) {
		lost, filter := group.Items, group.Items[0].Filter()
		if !isBlock(c, lost) {
			continue
		}
		what := traffic(c, lost)
		if lost[0].Drop().GetPastFirewall() { // It is not the answers that are lost.
			filter.Inbound, what = true, say.PortsAsAsked(c.Policy, lost)
		}
		f := &finding.Finding{
			Code: finding.KernelDrop, Where: onFilter(filter), Claims: withUntold(c, lost),
			Message: fmt.Sprintf("%s's kernel %s %s %s, giving the reason %s",
				filter.Node.GetName(), dropsHowMany(c, lost), what, farEnds(filter, lost), group.Key.reason),
			Remedy: "That reason is not the firewall's. Look it up in the kernel's include/net/dropreason-core.h; `nstat` on the host shows which counters rise.",
		}
		if known, isKnown := knownReasons[group.Key.reason]; isKnown {
			f.Code, f.Remedy = known.code, known.remedy
		}
		f.Where.Interface = soleInterface(filter.Node, lost)
		found, c = append(found, f), c.With(f)
	}
	return found
}

// isNoFirewalls reports whether something else is known to have lost a probe. What a rule has
// redirected is dropped for where it was sent, so that stays the rule's doing.
func isNoFirewalls(p *evidence.Probe) bool {
	return p.Corrupted() || p.ClearsFirewall() && p.Firewall().GetAction() != pb.FirewallAction_FIREWALL_ACTION_REDIRECT
}

func dropsHowMany(c *check.Case, lost []*evidence.Probe) string {
	if allWork(c, lost) {
		return "drops some of"
	}
	return "drops"
}

// soleInterface returns the one that holds the node's end of all of some probes, or "".
func soleInterface(n *evidence.Node, lost []*evidence.Probe) string {
	if links := each.Distinct(lost, func(p *evidence.Probe) *pb.Link { return p.EndAt(n).Link }); len(links) == 1 {
		return links[0].GetName()
	}
	return ""
}

// isFault rules out a few losses, of a known cause, on paths that work.
func isFault(c *check.Case, lost []*evidence.Probe) bool {
	return len(lost) >= stats.FewestLosses || !allWork(c, lost)
}

// isUntold reports whether neither the kernel nor the ruleset explains a loss on a host.
func isUntold(c *check.Case, p *evidence.Probe) bool {
	toldOfAnother := func(other *evidence.Probe) bool {
		return other.LastSeen == p.LastSeen && other.Drop() != nil && !other.ClearsFirewall()
	}
	return p.LostOnHost() && p.Drop() == nil && p.Filter().Rule == "" && !slices.ContainsFunc(c.On(p.Path), toldOfAnother)
}

// withUntold adds to some probes those that ended alike with no word of the kernel's: before it was
// asked, or when it had too much to tell.
func withUntold(c *check.Case, lost []*evidence.Probe) []*evidence.Probe {
	type fate struct {
		node *evidence.Node
		evidence.Stream
		evidence.Location
	}
	fateOf := func(p *evidence.Probe) fate { return fate{p.Filter().Node, p.Channel().Stream, p.LastSeen} }
	fates := each.Set(each.Map(lost, fateOf))
	return each.Unique(slices.Concat(lost, c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
		sameReason := p.Drop() != nil && p.Drop().GetReason() == lost[0].Drop().GetReason()
		return p.LostOnHost() && fates[fateOf(p)] && (p.Padded() && sameReason || isUntold(c, p))
	})))
}

// withStalls adds the probes that wait for a MAC between the same ends, or at an address where
// nothing gets past: what drops every packet takes ARP and neighbour discovery too.
func withStalls(c *check.Case, n *evidence.Node, lost []*evidence.Probe) []*evidence.Probe {
	stalled := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && !c.AnyWorks(p.Way()) })
	ways := each.Set(each.Map(stalled, (*evidence.Probe).Way))
	sideOf := func(p *evidence.Probe) check.Side {
		return check.Side{Endpoint: p.EndAt(n), Inbound: p.Way().To.Node == n}
	}
	cutOff := map[*evidence.Endpoint]bool{}
	for _, side := range each.GroupBy(lost, sideOf) {
		dropsByPort := slices.ContainsFunc(side.Items, func(p *evidence.Probe) bool { return c.AnyWorks(p.Way()) })
		sameEnds := slices.ContainsFunc(side.Items, func(p *evidence.Probe) bool { return ways[p.Way()] || ways[p.Way().Reverse()] })
		if sameEnds && !dropsByPort || nothingWorks(c, side.Key) {
			cutOff[side.Key.Endpoint] = true
		}
	}
	return slices.Concat(lost, each.Where(stalled, func(p *evidence.Probe) bool { return cutOff[p.Source] || cutOff[p.Destination] }))
}

func nothingWorks(c *check.Case, side check.Side) bool {
	return !slices.ContainsFunc(c.Endpoints, func(peer *evidence.Endpoint) bool {
		way := evidence.Pair{From: side.Endpoint, To: peer}
		if side.Inbound {
			way = way.Reverse()
		}
		return c.AnyWorks(way)
	})
}

// directions splits the probes that a host lost by whether they were on their way in.
func directions(lost []*evidence.Probe) (out, in []*evidence.Probe) {
	return each.Where(lost, func(p *evidence.Probe) bool { return !p.Filter().Inbound }),
		each.Where(lost, func(p *evidence.Probe) bool { return p.Filter().Inbound })
}

// lostTraffic returns "6443/tcp from n2", "6443/tcp to n2" or "6443/tcp to and from n2".
func lostTraffic(c *check.Case, n *evidence.Node, lost []*evidence.Probe, out, in bool) string {
	way := "to and from"
	switch {
	case !in:
		way = "to"
	case !out:
		way = "from"
	}
	return fmt.Sprintf("%s %s %s", traffic(c, lost), way, say.Peers(n, lost))
}
