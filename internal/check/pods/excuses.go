package pods

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/netpol"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// excuse says, as a clause, why a loss need be no fault of the network. It is empty for any other.
func (in *inquiry) excuse(p *evidence.PodProbe) string {
	switch {
	case p.Destination.GetGone():
		return "the pod was deleted during the run"
	case slices.ContainsFunc(in.Pods.On(p.PodPath), func(other *evidence.PodProbe) bool { return isLostControl(other, p) }):
		return "the network also drops a like packet that has nothing to do with pods"
	case in.underlayIsUnexplained(p):
		return "the two nodes do not reach each other"
	}
	if why := in.policyExcuse(p); why != "" || p.Method() != pb.PodMethod_POD_METHOD_SYN {
		return why
	}
	return hostSideExcuse(p)
}

func isLostControl(control, p *evidence.PodProbe) bool {
	return control.Trace.GetControl() && control.Trace.GetFullSize() == p.Trace.GetFullSize() && control.Stage != evidence.PodDelivered
}

// mayBePolicy reports whether a packet ended where a plug-in enforces policies, with nothing else to account for it.
func mayBePolicy(p *evidence.PodProbe) bool {
	_, passage := p.OnNode()
	if p.Trace.GetFullSize() || !at(evidence.AtSendingNode, evidence.AtReceivingNode)(p) {
		return false
	}
	routed := passage.GetHop() == nil || passage.GetHop().GetNextHop() != nil
	return routed && passage.GetForwardingOff() == "" && passage.GetReversePath() == nil && !slices.ContainsFunc(passage.GetCrossings(), isMisdelivered)
}

func isMisdelivered(c *pb.Crossing) bool { return c.GetOtherHost() || c.GetBadChecksum() }

func (in *inquiry) policyExcuse(p *evidence.PodProbe) string {
	node, passage := p.OnNode()
	unseen := p.Stage == evidence.PodUnwitnessed || at(evidence.InSendingPod, evidence.InReceivingPod)(p) && !p.Trace.GetFullSize()
	if !mayBePolicy(p) && !unseen {
		return ""
	}
	match, pod := passage.GetFirewall(), podOn(p, node)
	byPolicyRule := isPolicyRule(match, pod)
	if evidence.Blocks(match) && !byPolicyRule && !isByProgram(passage.GetDrop()) {
		return ""
	}
	denying := netpol.Denying(in.cluster, partyOf(p.Source), partyOf(p.Destination), p.Port)
	switch hidden := pod != nil && pod.Hidden(); {
	case len(denying) > 0:
		return netpol.Why(denying)
	case byPolicyRule && match.GetChain() != "":
		return fmt.Sprintf("a network policy on %s does not allow it, in chain %s", node.GetName(), match.GetChain())
	case byPolicyRule:
		return fmt.Sprintf("a network policy on %s may not allow it", node.GetName())
	case hidden && (!pod.IsProbePod() || netpol.Unknown(in.cluster)):
		return fmt.Sprintf("the packets end on %s in eBPF or Open vSwitch, where a network policy may drop them", node.GetName())
	default:
		return ""
	}
}

// podOn returns the pod at a node's end of a probe's path, or nil.
func podOn(p *evidence.PodProbe, n *evidence.Node) *evidence.PodEnd {
	for _, end := range []*evidence.PodEnd{p.Source, p.Destination} {
		if end.Node == n && end.IsPod() {
			return end
		}
	}
	return nil
}

func partyOf(end *evidence.PodEnd) netpol.End {
	if end.IsProbePod() {
		return netpol.End{Party: netpol.ProbePod, Addr: end.Addr}
	}
	return netpol.End{Party: netpol.Outside, Addr: end.Addr}
}

var (
	// policyChains is where plug-ins are known to enforce policies.
	policyChains = regexp.MustCompile(`\b(cali-|KUBE-(NWPLCY|POD-FW)|WEAVE-NPC|AZURE-NPM|ANTREA-POL)|-network-policies\b`)
	// unknownPod is what Calico says of a pod that it has not set up, which no policy asked for.
	unknownPod = regexp.MustCompile(`Unknown interface`)
)

// isPolicyRule knows a policy by its chains' names, or by its being in a chain that is there for one pod.
func isPolicyRule(match *pb.FirewallMatch, pod *evidence.PodEnd) bool {
	chains := strings.Join(slices.Concat([]string{match.GetTable(), match.GetChain()}, match.GetVia()), " ")
	switch {
	case match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_ACCEPT, unknownPod.MatchString(match.GetRule()):
		return false
	case policyChains.MatchString(chains + " " + match.GetDoubt()):
		return true
	case pod == nil || pod.IsProbePod() || len(match.GetVia()) == 0 || pod.Link().GetKind() != pb.LinkKind_LINK_KIND_VETH:
		return false
	default:
		return strings.Contains(chains, pod.GetInterface()) || slices.Contains(strings.Fields(match.GetRule()), pod.Addr.String())
	}
}

func isByProgram(drop *pb.Drop) bool {
	return strings.HasPrefix(drop.GetReason(), "TC_") || drop.GetByXdp()
}

// hostSideExcuse covers what a node's own packet to someone else's pod need not get past.
func hostSideExcuse(p *evidence.PodProbe) string {
	node, passage := p.OnNode()
	match, unresolved := passage.GetFirewall(), passage.GetHop().GetNeighbor() == pb.NeighborState_NEIGHBOR_STATE_UNRESOLVED
	switch {
	case p.Stage == evidence.PodUnwitnessed:
		return "a capture missed packets"
	case p.Stage == evidence.InReceivingPod && !p.Trace.GetFullSize() && !p.Corrupted():
		return "the pod gets the packets and does not answer"
	case p.Stage == evidence.AtReceivingNode && mayBePolicy(p) && unresolved && p.To.IsPod() && !evidence.Blocks(match) && deadCable(p.To) == nil:
		return "the pod does not answer its own node"
	case p.Stage == evidence.AtSendingNode && !p.Reply && evidence.Blocks(match):
		return fmt.Sprintf("the firewall of %s does not let the node itself call pods on %s", node.GetName(), p.Port)
	case passage.GetAdmitsPods() && !p.Reply:
		return fmt.Sprintf("the firewall of %s forwards only what comes from pods", node.GetName())
	case mayBePolicy(p) && podOn(p, node) != nil && match.GetAction() == pb.FirewallAction_FIREWALL_ACTION_UNSPECIFIED && match.GetDoubt() != "" && !unresolved:
		return fmt.Sprintf("the packets end on %s, and its rules do not show whether by a network policy", node.GetName())
	default:
		return ""
	}
}
