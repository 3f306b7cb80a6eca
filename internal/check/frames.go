package check

import (
	"crypto/sha256"
	"net"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// AddFrames sends n frames by each device that the source is using.
func (p *Planner) AddFrames(path evidence.Path, purpose pb.Purpose, n int) {
	for _, device := range WaysOut(path.Source) {
		for range n {
			p.AddFrame(Order{Flow: evidence.Flow{Path: path}, Purpose: purpose}, device)
		}
	}
}

// WaysOut returns the devices by which an address is sending.
func WaysOut(e *evidence.Endpoint) []*pb.Link {
	if e.Stack.Bond != nil {
		return each.Where(e.Stack.Slaves, e.Stack.Active)
	}
	return []*pb.Link{e.Link}
}

// AddFrame puts an order on a device: the source's own, or one of the slaves under it.
func (p *Planner) AddFrame(order Order, device *pb.Link) {
	source := order.Source
	if !order.Witnessed() || source.Link.GetMac() == "" || !p.routedByOwnLink(order.Path) {
		return
	}
	order.Method, order.Frame = pb.Method_METHOD_FRAME, &pb.Frame{Interface: device.GetName(), SourceMac: source.Link.GetMac()}
	if device != source.Link {
		order.Frame.Vlans = p.tags(source)
		switch {
		case source.Stack.Standby(device):
			order.Frame.SourceMac, order.Frame.Standby = StandbyMAC(source.Node.GetName(), device), true
		case source.Stack.OwnMACs():
			order.Frame.SourceMac = device.GetMac()
		}
	}
	switch {
	case order.AimedAt != "":
		order.Frame.DestinationMac = order.Destination.Node.Host.Link(order.AimedAt).GetMac()
	case p.Stalled(order.Path) && p.latest(order.Path).Gateway() == "":
		order.Frame.DestinationMac = order.Destination.Link.GetMac()
	}
	p.Add(order)
}

// routedByOwnLink rules out a path that the routes send by another device. A frame could not take its way.
func (p *Planner) routedByOwnLink(path evidence.Path) bool {
	latest := p.latest(path)
	way := ""
	if latest != nil {
		way = latest.Trace.GetAtSource().GetHop().GetNextHop().GetInterface()
	}
	return way == "" || way == path.Source.Link.GetName()
}

// tags returns the VLAN tags of an endpoint's frames. A bridge may add one that netlink does not
// show; the witness has seen it on the ordinary probes.
func (p *Planner) tags(e *evidence.Endpoint) []*pb.Vlan {
	if len(e.Stack.VLANs) > 0 || len(e.Stack.Links) == 1 {
		return e.Stack.VLANs
	}
	tags, known := p.seenTags[e]
	if !known {
		i := slices.IndexFunc(p.Probes, func(probe *evidence.Probe) bool {
			return probe.Source == e && probe.Ordinary() && probe.Trace.GetAtSource().GetRequest().GetVlan() != 0
		})
		if i >= 0 {
			tags = []*pb.Vlan{{Id: p.Probes[i].Trace.GetAtSource().GetRequest().GetVlan()}}
		}
		p.seenTags[e] = tags
	}
	return tags
}

// StandbyMAC returns a locally administered address for probes on a standby. The bond's would draw
// the host's traffic there, and so may the slave's own, which is often the same. It is the same in
// every run, so that the switch learns only one.
func StandbyMAC(node string, slave *pb.Link) string {
	const multicast, local = 0x01, 0x02
	sum := sha256.Sum256([]byte(node + " " + slave.GetSlave().GetPermanentMac()))
	sum[0] = sum[0]&^multicast | local
	return net.HardwareAddr(sum[:6]).String()
}
