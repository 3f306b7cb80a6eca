package fragments

import (
	"fmt"
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const (
	// largestFragment is the size of packet that a pair must carry for the loss of a fragment to be no matter of size.
	largestFragment = 1280

	consequence = "Large DNS answers, IKE with certificates, and tunnels whose packets exceed the MTU need fragments."
)

func allLost(probes []*evidence.Probe) bool {
	return each.Count(probes, (*evidence.Probe).Lost) == len(probes)
}

func losesWhole(ev *evidence.Evidence, path evidence.Path) bool {
	return slices.ContainsFunc(ev.On(path), func(p *evidence.Probe) bool { return p.Ordinary() && p.Lost() })
}

// convincing returns the probes of the paths that lose fragments, and nothing else.
func convincing(c *check.Case) (lost []*evidence.Probe) {
	for _, path := range each.GroupBy(c.Fragmented, check.PathOf) {
		otherwiseSound := !losesWhole(c.Evidence, path.Key) && !path.Key.Interrupted() && c.Largest(path.Key.Pair()) >= largestFragment
		if otherwiseSound && allLost(path.Items) && len(path.Items) >= convincingLosses {
			lost = append(lost, path.Items...)
		}
	}
	return lost
}

func lostFragments(c *check.Case) (found []*finding.Finding) {
	lost := convincing(c)
	at := func(location evidence.Location) []*evidence.Probe {
		return each.Where(lost, func(p *evidence.Probe) bool { return p.LastSeen == location })
	}
	for _, host := range each.GroupBy(at(evidence.SourceFilter), func(p *evidence.Probe) *evidence.Node { return p.Source.Node }) {
		found = append(found, heldBack(host.Key, host.Items))
	}
	for _, host := range each.GroupBy(at(evidence.DestinationFilter), func(p *evidence.Probe) *evidence.Node { return p.Destination.Node }) {
		found = append(found, notAdmitted(host.Key, host.Items))
	}
	crossed := each.Set(each.Map(each.Where(c.Fragmented, func(p *evidence.Probe) bool { return p.LastSeen.Past(evidence.WireOut) }), (*evidence.Probe).Pair))
	for _, block := range cut.InEachNetwork(c.Evidence, cut.Failure{
		Probes: at(evidence.WireOut), Way: (*evidence.Probe).Pair, Works: func(way evidence.Pair) bool { return crossed[way] },
	}) {
		found = append(found, lostOnTheWay(block))
	}
	return found
}

func warning(code finding.Code, place finding.Place, lost []*evidence.Probe, fate string) *finding.Finding {
	place.Ports = check.PortsOf(lost)
	for _, p := range lost {
		place.Peers = append(place.Peers, p.Source.Node.GetName(), p.Destination.Node.GetName())
	}
	return &finding.Finding{Code: code, Where: place, Harmless: true, Evidence: []string{
		fmt.Sprintf("%s of two fragments each were lost, such as from %s. Whole ones arrive.", words.Count(len(lost), "datagram"), lost[0].Path), fate, consequence,
	}}
}

func heldBack(n *evidence.Node, lost []*evidence.Probe) *finding.Finding {
	f := warning(finding.FirewallBlock, finding.Place{Node: n.GetName()}.Egress(), lost, "Not every fragment reached its network card.")
	f.Message = fmt.Sprintf("%s itself drops the IP fragments that it sends to %s", n.GetName(), say.Peers(n, lost))
	f.Remedy = "Look on that host for a firewall rule or a tc filter that matches fragments."
	return f
}

func notAdmitted(n *evidence.Node, lost []*evidence.Probe) *finding.Finding {
	f := warning(finding.FirewallBlock, finding.Place{Node: n.GetName()}.Ingress(), lost, "Both fragments reached its network card, and the datagram was not admitted.")
	f.Message = fmt.Sprintf("%s itself drops the IP fragments that come from %s", n.GetName(), say.Peers(n, lost))
	f.Remedy = "Look on that host for a firewall rule or a tc filter that matches fragments, and at the sysctls net.ipv4.ipfrag_high_thresh and net.ipv6.ip6frag_high_thresh."
	return f
}

func lostOnTheWay(block *cut.Cut) *finding.Finding {
	fate := "Both fragments left, and the first never arrived."
	if block.Probes[0].Trace.GetAtDestination().GetRequest() != nil {
		fate = "Both fragments left, and only the first arrived. The second has no ports, so a rule that admits by port does not match it."
	}
	f := warning(finding.NetworkBlock, block.Place(), block.Probes, fate)
	f.Message = "IP fragments are lost " + block.Where()
	f.Remedy = "Have the ACLs, security groups and firewalls between the hosts pass fragments, or keep every datagram within the MTU."
	return f
}
