package size

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func undersized(c *check.Case, e *evidence.Endpoint) bool {
	least, _ := c.Policy.MTU(c.Member(e.Node), e.Addr())
	return e.MTU() < least
}

func tooLargeForReceiver(p *evidence.Probe) bool {
	return p.Vanished() && p.Size() > int(p.Destination.MTU())
}

// undersizedLinks finds interfaces below the MTU that their network is declared to have.
func undersizedLinks(c *check.Case) (found []*finding.Finding) {
	small := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return undersized(c, e) })
	for _, group := range each.GroupBy(small, (*evidence.Endpoint).Device) {
		device, addresses := group.Key, group.Items
		least, network := c.Policy.MTU(c.Member(device.Node), addresses[0].Addr())
		f := &finding.Finding{
			Code: finding.MTUMismatch, Where: finding.On(device), Affects: finding.Touching(addresses),
			Message:  fmt.Sprintf("%s has MTU %d, and %s needs %d", device, addresses[0].MTU(), network.Prefix, least),
			Evidence: []string{network.GetOrigin() + " asks for that MTU."},
			Remedy:   fmt.Sprintf("Set MTU %d on it and on %s.", least, say.SwitchPort(addresses[0].Cables()...)),
			Claims: c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
				return slices.Contains(addresses, p.Destination) && tooLargeForReceiver(p)
			}),
		}
		if len(f.Claims) > 0 {
			f.Evidence = append(f.Evidence, fmt.Sprintf("%s larger than that never arrived.", words.Count(len(f.Claims), "packet")))
		}
		found = append(found, f)
	}
	return found
}

// narrowRouters finds routers that report less than the MTU that a network is declared to have.
func narrowRouters(c *check.Case) (found []*finding.Finding) {
	narrowed := each.Where(c.Telling, func(p *evidence.Probe) bool {
		if p.ReportedMTU() == 0 {
			return false
		}
		least, _ := c.Policy.MTU(c.Member(p.Source.Node), p.Source.Addr())
		return p.ReportedMTU() < int(least) && !undersized(c, p.Destination)
	})
	for _, router := range each.GroupBy(narrowed, func(p *evidence.Probe) string { return p.Trace.GetAtSource().GetErrorFrom() }) {
		sample, ways := router.Items[0], each.Set(each.Map(router.Items, (*evidence.Probe).Pair))
		least, network := c.Policy.MTU(c.Member(sample.Source.Node), sample.Source.Addr())
		found = append(found, &finding.Finding{
			Code: finding.MTUMismatch, Claims: router.Items, Affects: func(path evidence.Path) bool { return ways[path.Pair()] },
			Message:  fmt.Sprintf("the router %s carries only %d bytes, and %s needs %d", router.Key, sample.ReportedMTU(), network.Prefix, least),
			Evidence: []string{fmt.Sprintf(`It answers "too big" on the way from %s to %s.`, sample.Source.Addr(), sample.Destination.Addr())},
			Remedy:   "Raise the MTU on that router's links, or lower the one at " + network.GetOrigin() + ".",
		})
	}
	return found
}

// mtuMismatches finds neighbours with different MTUs.
func mtuMismatches(c *check.Case) (found []*finding.Finding) {
	voters := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return !undersized(c, e) })
	if len(each.Distinct(voters, func(e *evidence.Endpoint) uint32 { return e.Link.GetMtu() })) < 2 {
		return nil
	}
	for _, group := range each.GroupBy(voters, (*evidence.Endpoint).Device) {
		addresses := group.Items
		usual, holders := usualMTU(each.Where(voters, func(peer *evidence.Endpoint) bool { return slices.ContainsFunc(addresses, peer.OnLinkWith) }))
		if usual == group.Key.Link.GetMtu() {
			continue
		}
		oversized := c.UnclaimedOfAnySize(func(p *evidence.Probe) bool {
			return slices.ContainsFunc(addresses, p.Touches) && p.Source.OnLinkWith(p.Destination) && tooLargeForReceiver(p)
		})
		found = append(found, describeMismatch(addresses[0], usual, holders, oversized))
	}
	return found
}

// usualMTU returns that of most interfaces, or else the larger, and the nodes that have it.
func usualMTU(neighbors []*evidence.Endpoint) (uint32, []*evidence.Node) {
	votes := each.GroupBy(each.Distinct(neighbors, (*evidence.Endpoint).Device), func(d evidence.Device) uint32 { return d.Link.GetMtu() })
	usual := slices.MaxFunc(votes, func(a, b each.Group[uint32, evidence.Device]) int {
		return cmp.Or(cmp.Compare(len(a.Items), len(b.Items)), cmp.Compare(a.Key, b.Key))
	})
	return usual.Key, each.Map(usual.Items, func(d evidence.Device) *evidence.Node { return d.Node })
}

func describeMismatch(e *evidence.Endpoint, usual uint32, holders []*evidence.Node, oversized []*evidence.Probe) *finding.Finding {
	f := &finding.Finding{
		Code: finding.MTUMismatch, Where: finding.On(e.Device()), Harmless: len(oversized) < evidence.ConvincingLosses,
		Message:  fmt.Sprintf("%s has MTU %d, and its neighbours on %s have %d", e.Device(), e.Link.GetMtu(), e.Masked(), usual),
		Evidence: []string{fmt.Sprintf("%s %s MTU %d.", say.Nodes(holders), words.Agree(len(holders), "has", "have"), usual)},
		Remedy:   "Set one MTU on every interface and switch port of the segment.",
	}
	f.Where.Peers = say.Names(holders)
	if !f.Harmless {
		ways := each.Set(each.Map(oversized, (*evidence.Probe).Pair))
		f.Claims, f.Affects = oversized, func(path evidence.Path) bool { return ways[path.Pair()] }
		f.Evidence = append(f.Evidence, fmt.Sprintf("Packets larger than %d bytes are lost between them. TCP agrees on the smaller size; UDP and overlays do not.",
			min(e.Link.GetMtu(), usual)))
	}
	return f
}
