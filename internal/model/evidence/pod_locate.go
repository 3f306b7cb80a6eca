package evidence

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
)

// PodStage is where a packet of the pod network was last seen.
type PodStage int

// The stages. Those of a loss are in the packet's order.
const (
	// PodUntried is a probe that was not sent, or not as it was meant.
	PodUntried PodStage = iota
	PodDelivered
	// PodUnwitnessed is a loss that a witness missed, or could not have seen.
	PodUnwitnessed

	InSendingPod
	AtSendingNode
	// InTunnel has entered a tunnel device, and has not left the node inside the tunnel's packet.
	InTunnel
	BetweenNodes
	// StillWrapped has reached the other node inside the tunnel's packet, and has not come out of it.
	StillWrapped
	AtReceivingNode
	InReceivingPod
)

// PodProbe is a probe of the pod network, with the packet that decided its fate.
type PodProbe struct {
	PodPath
	Trace *pb.PodTrace
	Stage PodStage

	// Reply says that the packet is the probe's answer.
	Reply bool
	// From and To are its ends, and FromAddr and ToAddr its addresses as it was sent.
	From, To         *PodEnd
	FromAddr, ToAddr netip.Addr
	// Sent and Received are its ways through their nodes. They are one if the ends share a node.
	Sent, Received *pb.Passage
}

// Locate says how a trace between two of the ends fared.
func (n *Pods) Locate(trace *pb.PodTrace) *PodProbe {
	path, atSource, atDestination := n.PathAt(trace.GetSource(), trace.GetDestination(), trace.GetPort()), trace.GetAtSource(), trace.GetAtDestination()
	if !path.Crosses() {
		atDestination = atSource
	}
	p := &PodProbe{
		PodPath: path, Trace: trace, From: path.Source, To: path.Destination, ToAddr: path.Destination.Addr,
		Sent: atSource.GetRequest(), Received: atDestination.GetRequest(),
	}
	p.FromAddr, _ = netip.ParseAddr(trace.GetSent().GetSource())
	outcome := trace.GetSent().GetOutcome()
	switch {
	case outcome == pb.Outcome_OUTCOME_ANSWERED:
		p.Stage = PodDelivered
		return p
	case !tried(outcome), path.Source.IsForeign() && p.Translated():
		return p
	case p.requestArrived() && path.Source.IsForeign():
		p.Stage = PodDelivered
	case p.requestArrived() && path.Destination.Is(pb.PodEndKind_POD_END_KIND_GATEWAY) && !p.Received.GetAdmitted():
		p.Stage = PodDelivered // The node need not admit that port, and the packet has come all the way.
	case p.requestArrived() && p.answered(atDestination.GetAnswer()):
		p.Reply, p.From, p.To, p.FromAddr, p.ToAddr = true, p.To, p.From, p.ToAddr, p.FromAddr
		p.Sent, p.Received = atDestination.GetAnswer(), atSource.GetAnswer()
		if p.Stage = p.lastSeen(); p.answerArrived() {
			p.Stage = PodDelivered
		}
	default:
		p.Stage = p.lastSeen()
	}
	if p.Stage != PodDelivered && (!atSource.GetComplete() || !atDestination.GetComplete()) {
		p.Stage = PodUnwitnessed
	}
	return p
}

func cameInBare(c *pb.Crossing) bool { return !c.GetOutgoing() && c.GetOuter() == nil }

func (p *PodProbe) requestArrived() bool {
	if p.Crosses() {
		return slices.ContainsFunc(p.Received.GetCrossings(), func(c *pb.Crossing) bool { return cameInBare(c) && !c.GetOtherHost() })
	}
	return len(p.Received.GetCrossings()) > 0
}

// answered reports whether the destination itself has answered, and not a firewall in its name.
func (p *PodProbe) answered(answer *pb.Passage) bool {
	switch {
	case !p.Destination.IsPod():
		return p.Received.GetAdmitted() && (len(answer.GetCrossings()) > 0 || !p.Corrupted())
	case slices.ContainsFunc(answer.GetCrossings(), func(c *pb.Crossing) bool { return cameInBare(c) && c.GetInterface() != loopback }):
		return true
	default: // A BPF program may take it from the pod unseen.
		return len(answer.GetCrossings()) > 0 && !Blocks(p.Received.GetFirewall()) && p.Destination.Hidden()
	}
}

// answerArrived takes the reset of a closed port for an answer, where no data was to be sent.
func (p *PodProbe) answerArrived() bool {
	switch p.Method() {
	case pb.PodMethod_POD_METHOD_SYN:
		return p.Received.GetAdmitted() && !p.Corrupted() // A raw socket gets it before TCP checks the sum.
	case pb.PodMethod_POD_METHOD_CONNECT:
		return p.Trace.GetSent().GetOutcome() == pb.Outcome_OUTCOME_REFUSED
	default:
		return false
	}
}

const loopback = "lo"

func (p *PodProbe) lastSeen() PodStage {
	switch {
	case p.handedOver():
		return InReceivingPod
	case !p.Crosses() && (len(p.Sent.GetCrossings()) > 0 || !p.From.IsPod()):
		return p.onSharedNode()
	case slices.ContainsFunc(p.Received.GetCrossings(), cameInBare):
		return AtReceivingNode
	case len(p.Received.GetCrossings()) > 0:
		return StillWrapped
	case p.Outer() != nil:
		return BetweenNodes
	case slices.ContainsFunc(p.Sent.GetCrossings(), p.entersTunnel):
		return InTunnel
	case p.Departure() != nil:
		return BetweenNodes
	case len(p.Sent.GetCrossings()) == 0 && p.From.IsPod():
		return InSendingPod
	default:
		return AtSendingNode
	}
}

func (p *PodProbe) onSharedNode() PodStage {
	if p.From.IsPod() {
		return AtSendingNode
	}
	return AtReceivingNode
}

func (p *PodProbe) handedOver() bool {
	if !p.To.IsPod() {
		return p.Received.GetAdmitted()
	}
	return slices.ContainsFunc(p.Received.GetCrossings(), func(c *pb.Crossing) bool { return c.GetOutgoing() && c.GetInterface() == p.To.GetInterface() })
}

func (p *PodProbe) entersTunnel(c *pb.Crossing) bool {
	return c.GetOutgoing() && p.From.Node.Host.Link(c.GetInterface()).GetTunnel() != nil
}

// Departure returns the last crossing by which the packet left its sender's node, or nil.
func (p *PodProbe) Departure() *pb.Crossing {
	host := p.From.Node.Host
	for _, c := range slices.Backward(p.Sent.GetCrossings()) {
		link := host.Link(c.GetInterface())
		if c.GetOutgoing() && (host.Reach(link) != topology.Internal || topology.IsTunnel(link)) {
			return c
		}
	}
	return nil
}

// Outer returns the tunnel's packet in which it left its sender's node, or nil.
func (p *PodProbe) Outer() *pb.Encapsulation { return p.Departure().GetOuter() }

// Translated reports whether NAT gave it another source on its sender's node.
func (p *PodProbe) Translated() bool {
	return slices.ContainsFunc(p.Sent.GetCrossings(), func(c *pb.Crossing) bool { return c.GetTranslatedSource() != "" })
}

// Corrupted reports whether the packet arrived with a wrong checksum. For one that came in a tunnel,
// the kernel's word that the sum was checked may be about the outer one.
func (p *PodProbe) Corrupted() bool {
	crossings := p.Received.GetCrossings()
	unwrapped := slices.ContainsFunc(crossings, func(c *pb.Crossing) bool { return c.GetOuter() != nil })
	return slices.ContainsFunc(crossings, func(c *pb.Crossing) bool { return c.GetBadChecksum() || unwrapped && c.GetOddChecksum() }) ||
		strings.HasSuffix(p.Received.GetDrop().GetReason(), "_CSUM")
}

// Lost reports whether the probe was sent, and did not get through.
func (p *PodProbe) Lost() bool { return p.Stage >= PodUnwitnessed }

// OnNode returns the node on which the packet was lost, with its way there. It is nil for any other loss.
func (p *PodProbe) OnNode() (*Node, *pb.Passage) {
	switch p.Stage {
	case AtSendingNode, InTunnel:
		return p.From.Node, p.Sent
	case StillWrapped, AtReceivingNode:
		return p.To.Node, p.Received
	default:
		return nil, nil
	}
}

// Refusal returns the ICMP error that the probe drew, and its sender.
func (p *PodProbe) Refusal() (kind pb.AnswerKind, from string) {
	source, destination := p.Trace.GetAtSource(), p.Trace.GetAtDestination()
	return cmp.Or(source.GetError(), destination.GetError()), cmp.Or(source.GetErrorFrom(), destination.GetErrorFrom())
}

// Hidden reports whether a BPF program or Open vSwitch takes a pod's packets, where no capture follows them.
func (e *PodEnd) Hidden() bool {
	isProgram := func(f *pb.DeviceFilter) bool { return f.GetProgram() != 0 }
	link := e.Link()
	return slices.ContainsFunc(e.GetFilters(), isProgram) || link.GetDriver() == "netkit" ||
		link != nil && e.Node.Host.Captor(link).GetKind() == pb.LinkKind_LINK_KIND_OPEN_VSWITCH
}
