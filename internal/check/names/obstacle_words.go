package names

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

const acceptTraffic = "Accept this traffic ahead of that rule, or remove it, with the program that keeps the host's firewall."

func (d *directory) obstacleFinding(o obstacle, visits []*visit, states map[netip.AddrPort]socketState) *finding.Finding {
	f := d.wordObstacle(o, visits, states)
	f.Evidence = append(f.Evidence, d.addressLines(visits)...)
	if target := visits[0].target; target.GetOfCluster() && o.node == nil {
		f.Evidence = append(f.Evidence, "It is the cluster's endpoint, from "+target.GetOrigin()+".")
	}
	place := placeOf(visits)
	f.Where.Peers, f.Where.Ports = place.Peers, place.Ports
	switch inService := f.Code == finding.ServiceStalled || f.Code == finding.ServiceAbsent || f.Code == finding.TLSInvalid; {
	case o.node != nil:
		f.Where.Node = o.node.GetName()
	case !inService:
		f.Where.Node = place.Node
	default:
		if holders := each.Distinct(visits, d.holderOf); len(holders) == 1 && d.Policy.Member(holders[0]) != nil {
			f.Where.Node = holders[0]
		}
	}
	return f
}

func (d *directory) wordObstacle(o obstacle, visits []*visit, states map[netip.AddrPort]socketState) *finding.Finding {
	v, service, from := visits[0], words.List(each.Distinct(visits, (*visit).service)), callerList(visits)
	switch o.kind {
	case nameUnresolved:
		return unresolvedFinding(visits)
	case nameCutShort:
		return cutShortFinding(each.Distinct(visits, func(v *visit) *answer { return v.answer }), callers(visits))
	case ownFirewall:
		if why := d.whyStraySourceFails(v); why != "" {
			return straySourceFinding(v, service, why)
		}
		return ownFirewallFinding(v, service)
	case ownLinkDown:
		return linkDownFinding(evidence.Device{Node: v.Node, Link: v.downLink()}, service)
	case ownRoute:
		return &finding.Finding{
			Code: finding.RouteConflict, Where: finding.Place{Interface: v.exit().GetName()}.Egress(),
			Message: fmt.Sprintf("%s cannot reach %s: %s", from, service, o.subject),
			Evidence: each.Distinct(visits, func(v *visit) string {
				return fmt.Sprintf("To %s: %s.", v.Addr, say.Route(v.Node.Host, v.GetHop(), v.Addr))
			}),
			Remedy: routeRemedy(v),
		}
	case addressUnusable:
		return unusableFinding(o.node, visits, service)
	case holderFirewall:
		return &finding.Finding{
			Code: finding.FirewallBlock, Where: finding.Place{}.Ingress(), Remedy: say.RuleRemedy(acceptTraffic, v.target.Port, v.GetHolderFirewall()),
			Message: fmt.Sprintf("%s's firewall %s connections to %s from %s", o.node.GetName(), verbOf(v.GetHolderFirewall()), service, from),
			Evidence: slices.Concat(say.Rule(v.GetHolderFirewall()), say.Sets(v.GetHolderFirewall()),
				[]string{"The rule was found by reading the ruleset. No packet was followed to it."}),
		}
	case addressVacant:
		return &finding.Finding{
			Code: finding.ServiceAbsent, Message: "no machine answers for the address of " + service,
			Evidence: []string{fmt.Sprintf("%s got no answer to %s.", callerList(each.Where(visits, (*visit).nextHopSilent)), say.Resolution(v.Addr))},
			Remedy:   "Start the machine, or the program that announces a virtual IP, such as keepalived or kube-vip. See whether the address is the right one.",
		}
	case portClosed:
		return &finding.Finding{
			Code: finding.ServiceAbsent, Message: fmt.Sprintf("%s refuses connections from %s", service, from),
			Remedy: "Start the service, or correct the address or the port. If it does listen there, look for a firewall that rejects.",
		}
	case wrongStatus:
		return statusFinding(visits)
	case wayBlocked:
		return d.blockedFinding(visits, states[v.socket()].connected, service)
	default:
		spared := 0
		for _, socket := range each.Distinct(visits, (*visit).socket) {
			spared += states[socket].spared
		}
		f := exchanges.FindingOf(v.GetExchange(), service, from)
		f.Evidence = append(f.Evidence, exchanges.SparedLine(spared))
		return f
	}
}

func statusFinding(visits []*visit) *finding.Finding {
	target := visits[0].target
	number := func(status uint32) string { return fmt.Sprint(status) }
	got := each.Distinct(visits, func(v *visit) string { return number(v.GetExchange().GetHttpStatus()) })
	f := &finding.Finding{
		Code: finding.ServiceAbsent, Message: fmt.Sprintf("%s is not serving: it answers with HTTP status %s", target.GetUrl(), words.List(got)),
		Evidence: []string{fmt.Sprintf("That was the answer to %s. The network delivers.", callerList(visits))},
		Remedy:   "Read the service's log; a balancer answers 502 to 504 when it has no backend. If this status is the right one, give it as the endpoint's status.",
	}
	if wanted := target.GetStatuses(); len(wanted) > 0 {
		f.Message = fmt.Sprintf("%s answers with HTTP status %s, not %s", target.GetUrl(), words.List(got), strings.Join(each.Map(wanted, number), " or "))
	}
	return f
}

func routeRemedy(v *visit) string {
	switch {
	case v.unroutable():
		return "Add a route to the address. If a route or a routing rule discards it, remove that, and correct the program that installs it."
	case v.Node.Host.Captor(v.exit()) != nil:
		return say.MoveToMaster(v.exit(), v.Node.Host.Captor(v.exit()))
	default:
		return "Add or correct the route. Move a container network that covers the address to another range."
	}
}

// addressLines says which addresses failed, whose they are, and where the callers had them from.
func (d *directory) addressLines(visits []*visit) (lines []string) {
	const mostLines = 6
	for _, v := range visits {
		switch {
		case v.answer.found():
			lines = append(lines, fmt.Sprintf("%s led to %s, by %s.", v.host(), d.whose(v.Addr), v.answer.origin()))
		case d.isHeld(v.Addr):
			lines = append(lines, fmt.Sprintf("%s is an address of %s.", v.Addr, say.Nodes(d.holders[v.Addr])))
		}
	}
	return each.AtMost(mostLines, each.Unique(lines))
}

func unresolvedFinding(visits []*visit) *finding.Finding {
	f := &finding.Finding{
		Code:    finding.DNSFailure,
		Message: fmt.Sprintf("%s cannot resolve %s", callerList(visits), words.List(each.Distinct(visits, (*visit).host))),
		Remedy:  "Add the name to DNS or to /etc/hosts. If it is there, check the servers and the search domains in /etc/resolv.conf.",
	}
	if visits[0].answer.resolverFailed() {
		f.Remedy = "Mend that server or the way to its port 53, or name another in /etc/resolv.conf."
	}
	for _, reason := range each.GroupBy(visits, func(v *visit) string { return v.answer.GetDetail() }) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("On %s: %s.", callerList(reason.Items), reason.Key))
	}
	return f
}

func ownFirewallFinding(v *visit, service string) *finding.Finding {
	place, what := finding.Place{}.Egress(), "connections to"
	if v.GetFirewallInbound() {
		place, what = place.Ingress(), "the answers of"
	}
	return &finding.Finding{
		Code: finding.FirewallBlock, Where: place, Remedy: say.RuleRemedy(acceptTraffic, v.target.Port, v.GetFirewall()),
		Message:  fmt.Sprintf("%s's own firewall %s %s %s", v.Node.GetName(), verbOf(v.GetFirewall()), what, service),
		Evidence: slices.Concat(say.Rule(v.GetFirewall()), say.Sets(v.GetFirewall()), []string{straySourceLine(v)}),
	}
}

func verbOf(match *pb.FirewallMatch) string {
	switch match.GetAction() {
	case pb.FirewallAction_FIREWALL_ACTION_REJECT:
		return "rejects"
	case pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		return "redirects"
	default:
		return "drops"
	}
}

func linkDownFinding(down evidence.Device, service string) *finding.Finding {
	state, remedy := "is administratively down", "Bring it up, and find out why its configuration did not."
	if down.Link.GetUp() {
		state, remedy = "has no carrier", "Check the cable and "+say.SwitchPort(down.Link)+"."
	}
	return &finding.Finding{
		Code: finding.LinkDown, Where: finding.On(down), Message: fmt.Sprintf("%s %s, and is the way to %s", down, state, service), Remedy: remedy,
	}
}

func (d *directory) blockedFinding(blocked, connected []*visit, service string) *finding.Finding {
	v := blocked[0]
	f := &finding.Finding{
		Code: finding.NetworkBlock, Message: fmt.Sprintf("%s cannot connect to %s", callerList(blocked), service),
		Remedy: "Check the firewalls, ACLs and routes on the way and on the endpoint, and that it is up.",
	}
	for _, alike := range each.GroupBy(blocked, whatItGot) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s got %s.", callerList(alike.Items), alike.Key))
	}
	if len(connected) > 0 {
		f.Evidence = append(f.Evidence, fmt.Sprintf("%s did connect to %s.", callerList(connected), v.socket()))
		f.Remedy = "Check the firewalls, ACLs and routes on the way and on the endpoint."
	}
	f.Evidence = append(f.Evidence, "No route or rule of the caller's was found to stop it. Where it was lost, and in which direction, was not seen.")
	if holder := d.remoteHolder(v); holder != nil {
		probe := shell.Command{"probemeshctl", "probe", "--port", fmt.Sprint(v.target.Port.Number)}.Operands(v.Node.GetName(), holder.GetName())
		f.Remedy = fmt.Sprintf("Run %s, which sees both ends.", probe)
	}
	return f
}

func whatItGot(v *visit) string {
	switch x := v.GetExchange(); {
	case v.nextHopSilent():
		return "no answer to " + say.Resolution(v.Addr)
	case x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_TIMEOUT:
		return fmt.Sprintf("no answer in %s", exchanges.Patience(x))
	default:
		return fmt.Sprintf("%q", x.GetError())
	}
}
