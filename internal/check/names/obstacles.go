package names

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// obstacleKind is what kept a visit from passing.
type obstacleKind int

const (
	nameUnresolved obstacleKind = iota
	nameCutShort                // by nsswitch.conf
	// On the caller.
	ownFirewall
	ownLinkDown
	ownRoute
	// Beyond it.
	addressUnusable
	holderFirewall
	addressVacant
	portClosed
	wayBlocked
	exchangeFailed
	wrongStatus
)

// obstacle is equal for the visits that have one cause.
type obstacle struct {
	kind    obstacleKind
	node    *evidence.Node // if the cause is on the caller, or in the firewall of the address's holder
	subject string
}

// socketState is what the callers of one address and port have seen between them.
type socketState struct {
	connected []*visit
	refused   bool
	vacant    bool // A caller on its link got no answer to ARP.
	spared    int  // the visits that were not tried after it had stalled
}

// failedVisits finds the causes of the visits that failed, and that no earlier finding accounts for.
func failedVisits(d *directory, visits []*visit) (found []*finding.Finding) {
	misled := map[finding.Visit]bool{}
	for _, f := range d.Entries() {
		for _, key := range f.Visits {
			misled[key] = true
		}
	}
	states := socketStates(visits, misled)
	unexplained := each.Where(visits, func(v *visit) bool { return v.outcome() == failed && !misled[v.Visit] })
	c := d.Case
	for _, stopped := range each.GroupBy(unexplained, func(v *visit) obstacle { return d.obstacleOf(v, states[v.socket()]) }) {
		failing := due(stopped.Items)
		if len(failing) == 0 && stopped.Key.node == nil && stopped.Key.kind != nameCutShort { // Only what stops it on a node will still be there once the endpoint is up.
			continue
		}
		f := &finding.Finding{Joins: d.knownCause(c, stopped.Key, stopped.Items), Where: placeOf(stopped.Items)}
		if f.Joins == nil {
			f = d.obstacleFinding(stopped.Key, stopped.Items, states)
			f.Harmless = len(failing) == 0
		}
		f.Visits = failing
		found, c = append(found, f), c.With(f)
	}
	return found
}

func socketStates(visits []*visit, misled map[finding.Visit]bool) map[netip.AddrPort]socketState {
	states := map[netip.AddrPort]socketState{}
	for _, v := range visits {
		state := states[v.socket()]
		if v.GetExchange().GetSpared() && v.outcome() == undecided && !misled[v.Visit] {
			state.spared++
		}
		if unhindered := v.loop == "" && v.GetFirewall() == nil; unhindered {
			if v.connected() {
				state.connected = append(state.connected, v)
			}
			state.refused = state.refused || v.refused()
			state.vacant = state.vacant || v.nextHopSilent() && v.gateway() == "" && v.routeFlaw() == ""
		}
		states[v.socket()] = state
	}
	return states
}

func (d *directory) obstacleOf(v *visit, state socketState) obstacle {
	x, noneConnected := v.GetExchange(), len(state.connected) == 0
	switch {
	case !v.Addr.IsValid() && v.answer.cutShort():
		return obstacle{nameCutShort, nil, v.answer.hostsLine()}
	case !v.Addr.IsValid() && v.answer.resolverFailed(): // That is one cause for all names.
		return obstacle{nameUnresolved, nil, v.answer.GetDetail()}
	case !v.Addr.IsValid():
		return obstacle{nameUnresolved, nil, v.host()}
	case v.hasWrongStatus():
		return obstacle{wrongStatus, nil, fmt.Sprint(v.Endpoint)}
	case v.connected():
		certificate := x.GetCertificate()
		return obstacle{exchangeFailed, nil, fmt.Sprintln(v.service(), exchanges.FaultOf(x), certificate.GetFingerprint(), certificate.GetVerdict())}
	case evidence.Blocks(v.GetFirewall()), v.redirected() && v.loop == "":
		return obstacle{ownFirewall, v.Node, evidence.RuleText(v.GetFirewall())}
	case v.downLink() != nil:
		return obstacle{ownLinkDown, v.Node, v.downLink().GetName()}
	case v.routeFlaw() != "":
		return obstacle{ownRoute, v.Node, v.routeFlaw()}
	case noneConnected && !state.refused && d.heldInVain(v.Addr):
		return obstacle{addressUnusable, d.holders[v.Addr][0], v.Addr.String()}
	case d.remoteHolder(v) != nil && v.fitsHolderFirewall():
		return obstacle{holderFirewall, d.remoteHolder(v), evidence.RuleText(v.GetHolderFirewall())}
	case v.refused() && (noneConnected || v.loop != ""):
		return obstacle{portClosed, nil, v.service()}
	case state.vacant && !state.refused && noneConnected && !d.isHeld(v.Addr):
		return obstacle{addressVacant, nil, v.host()}
	default:
		return obstacle{wayBlocked, nil, v.service()}
	}
}

// remoteHolder returns the one node that holds a visit's address, unless that is the caller.
func (d *directory) remoteHolder(v *visit) *evidence.Node {
	if holders := d.holders[v.Addr]; len(holders) == 1 && holders[0] != v.Node {
		return holders[0]
	}
	return nil
}

// fitsHolderFirewall reports whether the holder has a rule against the visit that would end it as it ended.
func (v *visit) fitsHolderFirewall() bool {
	rejects := v.GetHolderFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REJECT
	return v.GetHolderFirewall() != nil && !v.nextHopSilent() && (rejects || !v.refused())
}

func (v *visit) exit() *pb.Link  { return v.Node.Host.Link(v.GetHop().GetNextHop().GetInterface()) }
func (v *visit) gateway() string { return v.GetHop().GetNextHop().GetGateway() }
func (v *visit) unroutable() bool {
	return v.GetHop().GetError() != pb.RouteError_ROUTE_ERROR_UNSPECIFIED
}
func (v *visit) nextHopSilent() bool {
	return v.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
}

// downLink returns the caller's way to the address, if that is down. A link that is switched off
// takes its routes along, so the subnet tells which it was.
func (v *visit) downLink() *pb.Link {
	host := v.Node.Host
	down := func(link *pb.Link) bool {
		return link != nil && host.Reach(link) != topology.Internal && !topology.Running(link)
	}
	if down(v.exit()) {
		return v.exit()
	}
	for _, address := range host.Addresses {
		if v.unroutable() && address.Contains(v.Addr) && down(address.Link) {
			return address.Link
		}
	}
	return nil
}

// routeFlaw says what is wrong with the route, or returns "" if it seems sound.
func (v *visit) routeFlaw() string {
	switch exit := v.exit(); {
	case v.unroutable():
		return "it has " + say.DeadEnd(v.GetHop().GetError())
	case exit == nil || exit.GetKind() == pb.LinkKind_LINK_KIND_LOOPBACK || v.refused():
		return ""
	case v.nextHopSilent() && v.Node.Host.Captor(exit) != nil:
		return "its route leaves by " + exit.GetName() + ", which is a port of " + v.Node.Host.Captor(exit).GetName()
	case v.Node.Host.Reach(exit) == topology.Internal && exit.GetKind() != pb.LinkKind_LINK_KIND_TUNNEL: // A tunnel may be a VPN.
		return "its route leads into " + exit.GetName() + ", and not to the network"
	case v.gateway() != "" && v.nextHopSilent():
		return "its gateway " + v.gateway() + " does not answer"
	default:
		return ""
	}
}

// knownCause returns the earlier fault that accounts for all of some visits too, or nil.
func (d *directory) knownCause(c *check.Case, o obstacle, visits []*visit) *finding.Finding {
	if o.kind == nameUnresolved || o.kind == nameCutShort || o.kind == exchangeFailed || o.kind == wrongStatus {
		return nil
	}
	for _, f := range c.Faults() {
		if !slices.ContainsFunc(visits, func(v *visit) bool { return !d.accountsFor(knownFault{f, c}, o.kind, v) }) {
			return f
		}
	}
	return nil
}

func (d *directory) accountsFor(f knownFault, kind obstacleKind, v *visit) bool {
	holder := slices.IndexFunc(d.holders[v.Addr], func(n *evidence.Node) bool { return n.GetName() == f.Where.Node })
	onCaller, onHolder, filters := f.Where.Node == v.Node.GetName(), holder >= 0, f.Code == finding.FirewallBlock
	switch {
	case (kind == wayBlocked || kind == ownRoute) && f.cutsOff(v):
		return true
	case kind == ownFirewall:
		return filters && onCaller && f.concerns(v.target.Port) && f.cites(v.GetFirewall())
	case kind == holderFirewall:
		return filters && onHolder && f.cites(v.GetHolderFirewall())
	case kind == addressUnusable:
		return onHolder && f.Code == finding.AddressMissing && slices.Contains(d.Member(d.holders[v.Addr][holder]).Declared, v.Addr)
	case kind == ownRoute && f.Code == finding.RouteConflict:
		return onCaller && v.Node.Host.Captor(v.exit()) != nil && f.Where.Interface == v.exit().GetName()
	case kind == portClosed:
		closes := filters || f.Code == finding.ServiceAbsent || f.Code == finding.ServiceMisbound
		return closes && onHolder && f.concerns(v.target.Port)
	case f.Code == finding.LinkDown || f.Code == finding.LinkLoss:
		if onHolder {
			host := d.holders[v.Addr][holder].Host
			onHolder = f.isBelow(host, host.LinkOf(v.Addr))
		}
		return onHolder || onCaller && f.isBelow(v.Node.Host, cmp.Or(v.downLink(), v.exit()))
	case kind == wayBlocked && d.isHeld(v.Addr):
		blocks := filters && onHolder || f.Code == finding.NetworkBlock && (onHolder || onCaller)
		return blocks && f.concerns(v.target.Port)
	default:
		return false
	}
}

// knownFault is a finding with the case that has those which join it.
type knownFault struct {
	*finding.Finding
	c *check.Case
}

func (f knownFault) anyPart(has func(*finding.Finding) bool) bool {
	return has(f.Finding) || slices.ContainsFunc(f.c.Entries(), func(part *finding.Finding) bool { return part.Joins == f.Finding && has(part) })
}

func (f knownFault) concerns(p port.Port) bool {
	return f.anyPart(func(part *finding.Finding) bool { return part.Concerns(p) })
}

// cutsOff reports whether the fault has kept all probes from going the way of a visit.
func (f knownFault) cutsOff(v *visit) bool {
	goesWithVisit := func(way evidence.Pair) bool { return way.From.Node == v.Node && way.To.Addr() == v.Addr }
	sameWay := func(p *evidence.Probe) bool {
		alike := p.Port == v.target.Port && goesWithVisit(p.Pair()) || p.LastSeen.Stalled() && (goesWithVisit(p.Pair()) || goesWithVisit(p.Way()))
		return alike && !p.Padded() && !f.c.Works(check.PathOf(p))
	}
	return f.anyPart(func(part *finding.Finding) bool { return slices.ContainsFunc(part.Claims, sameWay) })
}

func (f knownFault) cites(rule *pb.FirewallMatch) bool {
	return f.anyPart(func(part *finding.Finding) bool { return slices.Contains(part.Evidence, say.Rule(rule)[0]) })
}

// isBelow reports whether the fault's interface carries a link's traffic.
func (f knownFault) isBelow(host *topology.Host, link *pb.Link) bool {
	return link != nil && host.Stack(link).Has(f.Where.Interface)
}
