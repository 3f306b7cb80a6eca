package hosts

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// The values of arp_ignore that can silence a device for its own address.
const (
	ignoreOtherSubnets = 2
	ignoreAll          = 8
)

// arpSetting is a sysctl that keeps a device from answering. The zero one is none.
type arpSetting struct {
	on    evidence.Device
	name  string
	value uint32
}

// withheldARP finds hosts whose sysctls forbid the answer that a peer is waiting for, or soon will be.
func withheldARP(c *check.Case) (found []*finding.Finding) {
	waiting := c.Unclaimed(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && !p.WaitsForGateway() })
	for _, group := range each.GroupBy(slices.Concat(waiting, each.Where(c.Telling, goesByOverheardMAC)), withholder) {
		if group.Key.name == "" {
			continue
		}
		ways := each.Set(each.Map(group.Items, (*evidence.Probe).Way))
		f := describeWithheldARP(group.Key, group.Items)
		f.Claims = c.UnclaimedOfAnySize(func(p *evidence.Probe) bool { return p.LastSeen.Stalled() && ways[p.Way()] })
		f.Affects = func(path evidence.Path) bool { return ways[evidence.Pair{From: path.Source, To: path.Destination}] }
		c, found = c.With(f), append(found, f)
	}
	return found
}

// goesByOverheardMAC reports whether a probe arrived by an entry that arp_ignore may keep from being
// renewed. A host's own requests tell its peers its MAC, which hides that it answers none of theirs.
func goesByOverheardMAC(p *evidence.Probe) bool {
	hop, holder := p.Trace.GetAtSource().GetHop(), p.Destination
	if p.Lost() || !silences(holder.Link.GetArpIgnore()) || hop.GetNextHop().GetGateway() != "" {
		return false
	}
	answersInstead := func(a topology.Address) bool {
		return a.Link != holder.Link && a.Contains(p.Source.Addr()) && a.Link.GetArpIgnore() == 0
	}
	return hop.GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_LEARNT && hop.GetNeighborMac() == holder.Link.GetMac() &&
		!slices.ContainsFunc(holder.Node.Host.Addresses, answersInstead)
}

func silences(arpIgnore uint32) bool {
	return arpIgnore == ignoreOtherSubnets || arpIgnore == ignoreAll
}

func withholder(p *evidence.Probe) arpSetting {
	if !p.Source.Addr().Is4() {
		return arpSetting{}
	}
	asker, holder := p.Way().From, p.Way().To
	host, back := holder.Node.Host, wayBack(p)
	inSubnet := slices.ContainsFunc(host.Addresses, func(a topology.Address) bool { return a.Addr() == holder.Held() && a.Contains(asker.Addr()) })
	returnsElsewhere := back.GetNextHop() != nil && back.GetNextHop().GetInterface() != holder.Link.GetName() &&
		len(host.RouteIn(back.GetTable(), asker.Addr()).GetNextHops()) < 2
	switch ignore := holder.Link.GetArpIgnore(); {
	case host.Reach(holder.Link) != topology.Uplink: // Requests do not arrive on it.
		return arpSetting{}
	case ignore == ignoreAll, ignore == ignoreOtherSubnets && !inSubnet:
		return arpSetting{holder.Device(), "arp_ignore", ignore}
	case p.Lost() && holder.Link.GetArpFilter() && returnsElsewhere:
		return arpSetting{holder.Device(), "arp_filter", 1}
	default:
		return arpSetting{}
	}
}

// linksWithoutARP finds cards with the NOARP flag, which send to their own MAC and answer no one.
func linksWithoutARP(c *check.Case) (found []*finding.Finding) {
	flagged := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return e.Link.GetNoArp() && e.Link.GetMac() != "" })
	for _, device := range each.GroupBy(flagged, (*evidence.Endpoint).Device) {
		link := device.Key.Link
		sentToItself := func(p *evidence.Probe) bool {
			return p.Way().From.Link == link && p.Sender().GetHop().GetNeighborMac() == link.GetMac()
		}
		lost := lossesAt(c, device.Items...)
		if link.GetKind() == pb.LinkKind_LINK_KIND_MACVLAN || device.Key.Node.Host.Reach(link) != topology.Uplink || !slices.ContainsFunc(lost, sentToItself) {
			continue // An ipvlan in L3 mode has the flag, and its parent does the asking.
		}
		found = append(found, &finding.Finding{
			Code: finding.RouteConflict, Where: finding.On(device.Key), Claims: lost,
			Message:  fmt.Sprintf("%s has ARP and neighbour discovery turned off", device.Key),
			Evidence: []string{"It has the NOARP flag, so it addresses every frame to its own MAC."},
			Remedy:   fmt.Sprintf("Run %s, and correct its configuration.", shell.Command{"ip", "link", "set", "dev", link.GetName(), "arp", "on"}),
		})
	}
	return found
}

func describeWithheldARP(s arpSetting, probes []*evidence.Probe) *finding.Finding {
	asker, holder, link := probes[0].Way().From, probes[0].Way().To, s.on.Link.GetName()
	turnOff := shell.Command{"sysctl", "-w", "net.ipv4.conf.all." + s.name + "=0", "net.ipv4.conf." + strings.ReplaceAll(link, ".", "/") + "." + s.name + "=0"}
	f := &finding.Finding{
		Code: finding.RouteConflict, Where: finding.On(s.on),
		Message:  fmt.Sprintf("%s does not answer ARP from %s, because of %s=%d", s.on, say.Peers(s.on.Node, probes), s.name, s.value),
		Evidence: []string{fmt.Sprintf("%s could not learn the MAC of %s.", asker.Device(), holder.Addr())},
		Remedy:   fmt.Sprintf("Run %s, and save the change.", turnOff),
	}
	if !probes[0].Lost() {
		f.Evidence = []string{"Packets pass for now, by entries that were learnt from its own requests and that will expire."}
	}
	switch s.value {
	case ignoreAll:
		f.Evidence = append(f.Evidence, "With that value it answers no one.")
	case ignoreOtherSubnets:
		f.Evidence = append(f.Evidence, fmt.Sprintf("With that value it answers only its own subnet, which %s is not in.", asker.Addr()))
	default:
		f.Evidence = append(f.Evidence, fmt.Sprintf("It answers only those that it would route through %s, and the way back to %s is %s.",
			link, asker.Addr(), say.Route(s.on.Node.Host, wayBack(probes[0]), asker.Addr())))
		f.Remedy = fmt.Sprintf("Route what comes from %s through %s, with a routing rule and a table of its own. Or run %s.", holder.Held(), shell.Quote(link), turnOff)
	}
	return f
}
