package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/words"
)

// mostRoutingRules bounds a description: a cloud's pod network adds two rules for each pod.
const mostRoutingRules = 1024

var routingActions = map[uint8]pb.RoutingAction{
	unix.FR_ACT_TO_TBL:      pb.RoutingAction_ROUTING_ACTION_LOOKUP,
	unix.FR_ACT_GOTO:        pb.RoutingAction_ROUTING_ACTION_GOTO,
	unix.FR_ACT_BLACKHOLE:   pb.RoutingAction_ROUTING_ACTION_BLACKHOLE,
	unix.FR_ACT_UNREACHABLE: pb.RoutingAction_ROUTING_ACTION_UNREACHABLE,
	unix.FR_ACT_PROHIBIT:    pb.RoutingAction_ROUTING_ACTION_PROHIBIT,
}

// routingRules returns none if the kernel has no policy routing, or there are too many: a part of
// them would mislead. The library's own listing leaves out what a rule does.
func routingRules() (rules []*pb.RoutingRule, err error) {
	messages, err := dump("routing rules", func() ([][]byte, error) {
		request := nl.NewNetlinkRequest(unix.RTM_GETRULE, unix.NLM_F_DUMP)
		request.AddData(new(nl.RtMsg))
		return request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWRULE)
	})
	if errors.Is(err, unix.EOPNOTSUPP) || len(messages) > mostRoutingRules {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, message := range messages {
		header := nl.DeserializeRtMsg(message) // A rule's header has the layout of a route's.
		if header.Family != unix.AF_INET && header.Family != unix.AF_INET6 {
			continue
		}
		attributes, err := nl.ParseRouteAttr(message[header.Len():])
		if err != nil {
			return nil, fmt.Errorf("reading a routing rule: %w", err)
		}
		rule := &pb.RoutingRule{
			Ipv6: header.Family == unix.AF_INET6, Invert: header.Flags&unix.FIB_RULE_INVERT != 0,
			Tos: uint32(header.Tos), Action: routingActions[header.Type],
		}
		for _, attribute := range attributes {
			setRuleAttribute(rule, header, attribute.Attr.Type, attribute.Value)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func setRuleAttribute(rule *pb.RoutingRule, header *nl.RtMsg, kind uint16, value []byte) {
	const noSuppression = 1<<32 - 1
	order := binary.NativeEndian
	ports := func() *pb.NumberRange {
		return &pb.NumberRange{First: uint32(order.Uint16(value)), Last: uint32(order.Uint16(value[2:]))}
	}
	switch kind {
	case unix.FRA_PRIORITY:
		rule.Priority = order.Uint32(value)
	case unix.FRA_SRC:
		rule.From = netip.PrefixFrom(addrOf(value), int(header.Src_len)).String()
	case unix.FRA_DST:
		rule.To = netip.PrefixFrom(addrOf(value), int(header.Dst_len)).String()
	case unix.FRA_IIFNAME:
		rule.InputInterface = words.Clean(unix.ByteSliceToString(value))
	case unix.FRA_OIFNAME:
		rule.OutputInterface = words.Clean(unix.ByteSliceToString(value))
	case unix.FRA_FWMARK:
		rule.Mark = order.Uint32(value)
	case unix.FRA_FWMASK:
		rule.MarkMask = order.Uint32(value)
	case unix.FRA_IP_PROTO:
		rule.IpProtocol = uint32(value[0])
	case unix.FRA_SPORT_RANGE:
		rule.SourcePorts = ports()
	case unix.FRA_DPORT_RANGE:
		rule.DestinationPorts = ports()
	case unix.FRA_UID_RANGE:
		rule.Users = &pb.NumberRange{First: order.Uint32(value), Last: order.Uint32(value[4:])}
	case unix.FRA_TABLE, unix.FRA_GOTO: // The one that does not apply is zero.
		rule.Target = max(rule.GetTarget(), order.Uint32(value))
	case unix.FRA_L3MDEV:
		rule.Action = pb.RoutingAction_ROUTING_ACTION_LOOKUP_VRF
	case unix.FRA_SUPPRESS_PREFIXLEN:
		if length := order.Uint32(value); length != noSuppression {
			rule.SuppressPrefixLength = &length
		}
	}
}
