package round

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// FlowLists is some TCP flows, by the node that they lead to.
type FlowLists map[*evidence.Node][]*pb.FlowList

func listFlows(flows []evidence.Flow) FlowLists {
	lists := FlowLists{}
	for _, path := range each.GroupBy(flows, func(flow evidence.Flow) evidence.Path { return flow.Path }) {
		node := path.Key.Destination.Node
		lists[node] = append(lists[node], &pb.FlowList{
			Source: path.Key.Source.Addr().AsSlice(), Port: path.Key.Port.Proto(),
			SourcePorts: each.Distinct(path.Items, func(flow evidence.Flow) uint32 { return uint32(flow.SourcePort) }),
		})
	}
	return lists
}

// SentFlows returns the flows of the round's TCP probes, given the source ports that each node has used.
func (r Part) SentFlows(used map[*evidence.Node][]uint32) FlowLists {
	var flows []evidence.Flow
	taken := map[*evidence.Node]int{}
	for _, order := range r.Orders {
		node := order.Source.Node
		if taken[node] < len(used[node]) && order.Port.IsTCP() {
			flows = append(flows, evidence.Flow{Path: order.Path, SourcePort: uint16(used[node][taken[node]])})
		}
		taken[node]++
	}
	return listFlows(flows)
}

// ToSuspects returns all the TCP probes to each node that is sent a repeat of one which vanished in the sweep.
func (r Part) ToSuspects(ev *evidence.Evidence) map[*evidence.Node][]check.Order {
	suspect := map[*evidence.Node]bool{}
	for _, order := range r.Orders {
		doubt, _ := ev.Doubt(order.Path)
		unanswered := doubt.Outcome == pb.Outcome_OUTCOME_TIMEOUT && !doubt.Admitted
		if unanswered && order.Purpose == pb.Purpose_PURPOSE_REPEAT && order.Port.IsTCP() {
			suspect[order.Destination.Node] = true
		}
	}
	inbound := each.Where(r.Orders, func(o check.Order) bool { return o.Port.IsTCP() && suspect[o.Destination.Node] })
	return each.Index(inbound, func(o check.Order) *evidence.Node { return o.Destination.Node })
}

func meetsProxy(o check.Order) bool {
	return o.Proxied() && o.Method == pb.Method_METHOD_SOCKET && o.Witnessed()
}

// PortsToReserve returns how many source ports each node needs for its probes through SYN proxies.
func (r Part) PortsToReserve() map[*evidence.Node]int {
	needed := map[*evidence.Node]int{}
	for _, path := range each.GroupBy(each.Where(r.Orders, meetsProxy), func(o check.Order) evidence.Path { return o.Path }) {
		node := path.Key.Source.Node
		needed[node] = max(needed[node], len(path.Items))
	}
	return needed
}

// WithReserved gives those probes their nodes' reserved ports, as far as they go, and returns the flows to shield.
func (r Part) WithReserved(reserved map[*evidence.Node][]uint32) (Part, FlowLists) {
	var flows []evidence.Flow
	taken := map[evidence.Path]int{}
	r.Orders = slices.Clone(r.Orders)
	for i, order := range r.Orders {
		if ports := reserved[order.Source.Node]; meetsProxy(order) && taken[order.Path] < len(ports) {
			r.Orders[i].SourcePort, r.Orders[i].ThroughProxy = uint16(ports[taken[order.Path]]), true
			flows = append(flows, r.Orders[i].Flow)
			taken[order.Path]++
		}
	}
	return r, listFlows(flows)
}

// WithShielded lets only those probes go through whose ports their destinations have shielded.
func (r Part) WithShielded(shielded map[*evidence.Node][]port.Port) Part {
	r.Orders = each.Map(r.Orders, func(order check.Order) check.Order {
		order.ThroughProxy = order.ThroughProxy && slices.Contains(shielded[order.Destination.Node], order.Port)
		return order
	})
	return r
}
