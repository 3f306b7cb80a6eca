package diagnose

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// obstacle is what kept a visit from passing.
type obstacle int

const (
	nameUnresolved obstacle = iota
	// On the caller.
	ownFirewall
	ownLinkDown
	ownRoute
	// Beyond it.
	holderFirewall
	addressVacant
	portClosed
	wayBlocked
	exchangeFailed
)

// setback is equal for the visits that have one cause.
type setback struct {
	obstacle obstacle
	node     *node // if the cause is on the caller, or in the firewall of the address's holder
	subject  string
}

// targetState is what the callers of one address and port have seen between them.
type targetState struct {
	connected []*visit
	refused   bool
	vacant    bool // A caller on its link got no answer to ARP.
}

func (d *diagnosis) explainVisits(failed []*visit) {
	states := map[netip.AddrPort]targetState{}
	for _, v := range each.Where(d.visits, func(v *visit) bool { return d.loop(v) == "" && v.GetFirewall() == nil }) {
		state := states[v.socket()]
		if v.connected() {
			state.connected = append(state.connected, v)
		}
		state.refused = state.refused || v.ended(pb.ExchangeEnd_EXCHANGE_END_REFUSED)
		state.vacant = state.vacant || neighbourSilent(v) && v.GetHop().GetNextHop().GetGateway() == "" && routeFlaw(v) == ""
		states[v.socket()] = state
	}
	for _, group := range each.GroupBy(failed, func(v *visit) setback { return d.setbackOf(v, states[v.socket()]) }) {
		due := each.Where(group.Items, func(v *visit) bool { return !v.target.Excused })
		if len(due) == 0 && group.Key.node == nil { // What stops it on the node will still be there once it is up.
			continue
		}
		c := d.earlierCause(group.Items, group.Key)
		if c == nil {
			code, finding := d.setbackFinding(group.Key, group.Items, states[group.Items[0].socket()])
			c = d.add(code, severity(len(due) > 0), finding)
		}
		c.involves(group.Items)
		for _, v := range due {
			v.cause = c
			c.Paths++
		}
	}
}

func (c *cause) involves(visits []*visit) {
	for _, v := range visits {
		c.peers[v.node.GetName()], c.ports[v.target.Port] = true, true
	}
}

func (v *visit) exit() *pb.Link { return v.node.Host.Link(v.GetHop().GetNextHop().GetInterface()) }

// downLink returns the caller's way to the address, if that is down. A link that is switched off
// takes its routes along, so the subnet tells which it was.
func (v *visit) downLink() *pb.Link {
	host := v.node.Host
	down := func(link *pb.Link) bool {
		return link != nil && host.Reach(link) != topology.Internal && !topology.Running(link)
	}
	if down(v.exit()) {
		return v.exit()
	}
	if v.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED {
		for _, address := range host.Addresses {
			if address.Contains(v.addr) && down(address.Link) {
				return address.Link
			}
		}
	}
	return nil
}

func neighbourSilent(v *visit) bool {
	return v.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
}

// routeFlaw says what is wrong with the route, or returns "" if it seems sound.
func routeFlaw(v *visit) string {
	switch exit, gateway := v.exit(), v.GetHop().GetNextHop().GetGateway(); {
	case v.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED:
		return "it has " + deadEnds[v.GetHop().GetError()]
	case exit == nil || exit.GetKind() == pb.LinkKind_LINK_KIND_LOOPBACK || v.ended(pb.ExchangeEnd_EXCHANGE_END_REFUSED):
		return ""
	case v.node.Host.Reach(exit) == topology.Internal && exit.GetKind() != pb.LinkKind_LINK_KIND_TUNNEL: // A tunnel may be a VPN.
		return "its route leads into " + exit.GetName() + ", and not to the network"
	case gateway != "" && neighbourSilent(v):
		return "its gateway " + gateway + " does not answer"
	default:
		return ""
	}
}

func (d *diagnosis) setbackOf(v *visit, state targetState) setback {
	x := v.GetExchange()
	switch refused := v.ended(pb.ExchangeEnd_EXCHANGE_END_REFUSED); {
	case !v.addr.IsValid(): // A resolver that does not work is one cause for all names.
		return setback{nameUnresolved, nil, pick(v.answer.GetOutcome() == pb.NameOutcome_NAME_OUTCOME_FAILED, v.answer.GetDetail(), v.target.Host)}
	case v.connected():
		return setback{exchangeFailed, nil, fmt.Sprint(v.target.HostPort(), faultOf(x), x.GetCertificate().GetFingerprint(), x.GetCertificate().GetVerdict())}
	case evidence.Blocks(v.GetFirewall()) || v.GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT && d.loop(v) == "":
		return setback{ownFirewall, v.node, ruleText(v.GetFirewall())}
	case v.downLink() != nil:
		return setback{ownLinkDown, v.node, v.downLink().GetName()}
	case routeFlaw(v) != "":
		return setback{ownRoute, v.node, routeFlaw(v)}
	case v.GetHolderFirewall() != nil && len(d.holders[v.addr]) == 1 && d.holders[v.addr][0] != v.node && !neighbourSilent(v) &&
		(!refused || v.GetHolderFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT):
		return setback{holderFirewall, d.holders[v.addr][0], ruleText(v.GetHolderFirewall())}
	case refused && (len(state.connected) == 0 || d.loop(v) != ""):
		return setback{portClosed, nil, v.target.HostPort()}
	case state.vacant && !state.refused && len(state.connected) == 0 && len(d.holders[v.addr]) == 0:
		return setback{addressVacant, nil, v.target.Host}
	default:
		return setback{wayBlocked, nil, v.target.HostPort()}
	}
}

// earlierCause returns the error, found on the paths between nodes, that accounts for all of some visits too.
func (d *diagnosis) earlierCause(visits []*visit, s setback) *cause {
	for _, c := range each.Where(d.causes, (*cause).isError) {
		code := Code(c.GetCode())
		cutOff := code == LinkDown || code == LinkLoss
		explains := func(v *visit) bool {
			onCaller, way := c.GetNode() == v.node.GetName(), cmp.Or(v.downLink(), v.exit())
			onHolder := slices.ContainsFunc(d.holders[v.addr], func(n *node) bool {
				return n.GetName() == c.GetNode() && (!cutOff || n.Host.Stack(n.Host.LinkOf(v.addr)).Has(c.GetInterface()))
			})
			switch {
			case !v.addr.IsValid() || v.connected():
				return false
			case s.obstacle == ownFirewall:
				return code == FirewallBlock && onCaller && c.ports[v.target.Port] && slices.Contains(c.GetEvidence(), ruleLines(filter{rule: s.subject}, v.GetFirewall())[0])
			case s.obstacle == holderFirewall:
				return code == FirewallBlock && onHolder && slices.Contains(c.GetEvidence(), ruleLines(filter{rule: s.subject}, v.GetHolderFirewall())[0])
			case s.obstacle == portClosed:
				return onHolder && c.ports[v.target.Port] && (code == ServiceAbsent || code == ServiceMisbound || code == FirewallBlock)
			case cutOff:
				return onHolder || onCaller && way != nil && v.node.Host.Stack(way).Has(c.GetInterface())
			default:
				return s.obstacle == wayBlocked && (onHolder || onCaller) && len(d.holders[v.addr]) > 0 && c.ports[v.target.Port] &&
					(code == FirewallBlock && onHolder || code == NetworkBlock)
			}
		}
		if each.Count(visits, explains) == len(visits) {
			return c
		}
	}
	return nil
}

func ruleText(match *pb.FirewallMatch) string {
	return fmt.Sprintf("table %s %s, chain %s: %s", match.GetFamily(), match.GetTable(), match.GetChain(), match.GetRule())
}

func (d *diagnosis) setbackFinding(s setback, visits []*visit, state targetState) (code Code, finding *pb.Finding) {
	v, nodes := visits[0], callers(visits)
	service, from := words.List(each.Distinct(visits, func(v *visit) string { return v.target.HostPort() })), nodeList(nodes)
	switch s.obstacle {
	case nameUnresolved:
		code, finding = DNSFailure, unresolvedFinding(visits)
	case ownFirewall:
		code, finding = FirewallBlock, ownFirewallFinding(v, service)
	case holderFirewall:
		code, finding = FirewallBlock, holderFirewallFinding(s, v.GetHolderFirewall(), service, from)
	case ownLinkDown:
		link := v.downLink()
		code, finding = LinkDown, &pb.Finding{
			Interface: s.subject,
			Message:   fmt.Sprintf("%s %s, and is the way to %s", device{v.node, link}, pick(link.GetUp(), "has no carrier", "is administratively down"), service),
			Remedy:    pick(link.GetUp(), "Check the cable and "+switchPort(link)+".", "Bring it up, and find out why its configuration did not."),
		}
	case ownRoute:
		code, finding = RouteConflict, &pb.Finding{
			Interface: v.exit().GetName(), Direction: pb.Direction_DIRECTION_EGRESS, Message: fmt.Sprintf("%s cannot reach %s: %s", from, service, s.subject),
			Evidence: each.Distinct(visits, func(v *visit) string {
				return fmt.Sprintf("To %s: %s.", v.addr, routeTaken(v.node.Host, v.GetHop(), v.addr))
			}),
			Remedy: "Add or correct the route. Move a container network that covers the address to another range.",
		}
	case addressVacant:
		code, finding = ServiceAbsent, &pb.Finding{
			Message:  "no machine answers for the address of " + service,
			Evidence: []string{fmt.Sprintf("%s got no answer to %s.", nodeList(callers(each.Where(visits, neighbourSilent))), pick(v.addr.Is4(), "ARP", "neighbour discovery"))},
			Remedy:   "Start the machine, or the program that announces a virtual IP, such as keepalived or kube-vip. See whether the address is the right one.",
		}
	case portClosed:
		code, finding = ServiceAbsent, &pb.Finding{
			Message: fmt.Sprintf("%s refuses connections from %s", service, from),
			Remedy:  "Start the service, or correct the address or the port. If it does listen there, look for a firewall that rejects.",
		}
	case wayBlocked:
		code, finding = NetworkBlock, d.blockedFinding(visits, state, service)
	default:
		code, finding = exchangeFinding(v.GetExchange(), service, from)
		finding.Evidence = append(finding.Evidence, sparedLine(d.sparedVisits(visits)))
	}
	finding.Evidence = append(finding.Evidence, d.addressLines(visits)...)
	holders := each.Distinct(visits, d.holderFor)
	onService := s.obstacle == portClosed || code == ServiceStalled || code == ServiceAbsent || code == TLSInvalid
	switch {
	case s.obstacle == holderFirewall:
		finding.Node = s.node.GetName()
	case onService && len(holders) == 1 && d.policy.Member(holders[0]) != nil:
		finding.Node = holders[0]
	case !onService && len(nodes) == 1:
		finding.Node = nodes[0].GetName()
	}
	return code, finding
}

// sparedVisits counts the visits to the same addresses that were not tried after they had stalled.
func (d *diagnosis) sparedVisits(failed []*visit) int {
	sockets := each.Distinct(failed, (*visit).socket)
	return each.Count(d.visits, func(v *visit) bool {
		return v.GetExchange().GetSpared() && v.verdict == pb.Verdict_VERDICT_UNCHECKED && slices.Contains(sockets, v.socket())
	})
}

// addressLines says which addresses failed, whose they are, and where the callers had them from.
func (d *diagnosis) addressLines(visits []*visit) []string {
	const mostLines = 6
	lines := each.Where(each.Distinct(visits, func(v *visit) string {
		switch {
		case v.answer != nil && v.answer.found():
			return fmt.Sprintf("%s led to %s, by %s.", v.target.Host, d.whose(v.addr), v.answer.origin())
		case len(d.holders[v.addr]) > 0:
			return fmt.Sprintf("%s is an address of %s.", v.addr, nodeList(d.holders[v.addr]))
		default:
			return ""
		}
	}), func(line string) bool { return line != "" })
	return lines[:min(len(lines), mostLines)]
}

func unresolvedFinding(visits []*visit) *pb.Finding {
	names := words.List(each.Distinct(visits, func(v *visit) string { return v.target.Host }))
	return &pb.Finding{
		Message: fmt.Sprintf("%s cannot resolve %s", nodeList(callers(visits)), names),
		Evidence: each.Map(each.GroupBy(visits, func(v *visit) string { return v.answer.GetDetail() }), func(g each.Group[string, *visit]) string {
			return fmt.Sprintf("On %s: %s.", nodeList(callers(g.Items)), g.Key)
		}),
		Remedy: pick(visits[0].answer.GetOutcome() == pb.NameOutcome_NAME_OUTCOME_FAILED,
			"Mend that server or the way to its port 53, or name another in /etc/resolv.conf.",
			"Add the name to DNS or to /etc/hosts. If it is there, check the servers and the search domains in /etc/resolv.conf."),
	}
}

func ownFirewallFinding(v *visit, service string) *pb.Finding {
	match, inbound := v.GetFirewall(), v.GetFirewallInbound()
	verb := map[pb.FirewallAction]string{pb.FirewallAction_FIREWALL_ACTION_REJECT: "rejects", pb.FirewallAction_FIREWALL_ACTION_REDIRECT: "redirects"}[match.GetAction()]
	return &pb.Finding{
		Direction: direction(!inbound, inbound),
		Message:   fmt.Sprintf("%s's own firewall %s %s %s", v.node.GetName(), pick(verb == "", "drops", verb), pick(inbound, "the answers of", "connections to"), service),
		Evidence:  ruleLines(filter{rule: ruleText(match)}, match),
		Remedy: pick(verb == "redirects", "Remove that rule, or mend what it forwards to.",
			"Accept this traffic ahead of that rule, or remove it, with the program that keeps the host's firewall."),
	}
}

func holderFirewallFinding(s setback, match *pb.FirewallMatch, service, from string) *pb.Finding {
	return &pb.Finding{
		Direction: pb.Direction_DIRECTION_INGRESS,
		Message: fmt.Sprintf("%s's firewall %s connections to %s from %s", s.node.GetName(),
			pick(match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT, "rejects", "drops"), service, from),
		Evidence: append(ruleLines(filter{rule: s.subject}, match), "The rule was found by reading the ruleset. No packet was followed to it."),
		Remedy:   "Accept this traffic ahead of that rule, or remove it, with the program that keeps the host's firewall.",
	}
}

func (d *diagnosis) blockedFinding(visits []*visit, state targetState, service string) *pb.Finding {
	finding := &pb.Finding{
		Message: fmt.Sprintf("%s cannot connect to %s", nodeList(callers(visits)), service),
		Remedy:  "Check the firewalls, ACLs and routes on the way and on the endpoint" + pick(len(state.connected) == 0, ", and that it is up.", "."),
	}
	for _, group := range each.GroupBy(visits, func(v *visit) string {
		switch x := v.GetExchange(); {
		case neighbourSilent(v):
			return "no answer to " + pick(v.addr.Is4(), "ARP", "neighbour discovery")
		case v.ended(pb.ExchangeEnd_EXCHANGE_END_TIMEOUT):
			return fmt.Sprintf("no answer in %s", time.Duration(x.GetPatienceMicros())*time.Microsecond)
		default:
			return fmt.Sprintf("%q", x.GetError())
		}
	}) {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s got %s.", nodeList(callers(group.Items)), group.Key))
	}
	if len(state.connected) > 0 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("%s did connect to %s.", nodeList(callers(state.connected)), visits[0].socket()))
	}
	finding.Evidence = append(finding.Evidence, "No route or rule of the caller's was found to stop it. Where it was lost, and in which direction, was not seen.")
	if v, holders := visits[0], d.holders[visits[0].addr]; len(holders) == 1 && holders[0] != v.node {
		finding.Remedy = fmt.Sprintf("Run %s, which sees both ends.",
			shell.Command{"probemeshctl", "probe", "--port", fmt.Sprint(v.target.Port.Number)}.Operands(v.node.GetName(), holders[0].GetName()))
	}
	return finding
}
