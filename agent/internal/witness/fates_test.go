package witness

import (
	"net/netip"
	"testing"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func TestOnlyAFlowThatNoAnswerCanComeInIsFiltered(t *testing.T) {
	flow := wire.Flow{Source: netip.MustParseAddrPort("192.0.2.1:40000"), Destination: netip.MustParseAddr("192.0.2.2"), Port: port.TCP(6443)}
	first, second := wire.Packet{Flow: flow, Tag: 1}, wire.Packet{Flow: flow, Tag: 3}
	reset := wire.Packet{Flow: flow, Tag: 1, Answer: pb.AnswerKind_ANSWER_KIND_RESET}
	for name, c := range map[string]struct {
		events          []event
		reason          string // why the first was dropped
		expected        int
		filtered, known bool
	}{
		"dropped by a rule":           {[]event{{Packet: first}}, "NETFILTER_DROP", 1, true, true},
		"while another is on its way": {[]event{{Packet: first}}, "NETFILTER_DROP", 2, true, false},
		"rejected":                    {[]event{{Packet: first}, {Packet: reset}}, "NETFILTER_DROP", 1, false, true},
		"only a copy was dropped":     {[]event{{Packet: first}, {Packet: first, admitted: true}}, "NETFILTER_DROP", 1, false, true},
		"for another host's MAC":      {[]event{{Packet: first}}, "OTHERHOST", 1, false, false},
		"the flow's next got through": {[]event{{Packet: first}, {Packet: second, admitted: true}}, "NETFILTER_DROP", 2, false, true},
	} {
		round := Round{Complete: true, received: map[wire.Flow][]event{flow: c.events},
			drops: map[wire.Flow][]drop{ownFlow(flow): {{first, &pb.Drop{Reason: c.reason}}}}}
		if flows, known := round.filtered(c.expected, netip.Addr.IsValid); (len(flows) > 0) != c.filtered || known != c.known {
			t.Errorf("%s: got %v, %v", name, flows, known)
		}
		if flows, known := round.filtered(c.expected, netip.Addr.IsLoopback); len(flows) > 0 || known {
			t.Errorf("%s, for another host: got %v, %v", name, flows, known)
		}
	}
}
