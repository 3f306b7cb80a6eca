package service

import (
	"context"
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/firewall"
	"github.com/probemesh/probemesh/agent/internal/host"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
)

const (
	mostServiceFlows = 256
	mostBackends     = 16
)

// ReadServiceRules implements pb.AgentServiceServer.
func (a *Agent) ReadServiceRules(_ context.Context, request *pb.ReadServiceRulesRequest) (*pb.ReadServiceRulesResponse, error) {
	packets, err := parseServiceFlows(request.GetFlows())
	if err != nil {
		return nil, err
	}
	pod, err := parseAddr(request.GetPodAddress())
	if err != nil {
		return nil, err
	}
	self, router, err := openRouter()
	if err != nil {
		return nil, internal(err)
	}
	defer router.Close()
	linkTo := func(addr netip.Addr) *pb.Link {
		hop, _ := router.Hop(netip.Addr{}, addr) // No hop is no evidence.
		return self.Link(hop.GetNextHop().GetInterface())
	}

	reading := new(pb.ServiceRules)
	if link := linkTo(pod); link.GetKind() == pb.LinkKind_LINK_KIND_BRIDGE {
		if reading.Bridge, err = host.PodBridge(link, request.GetPodMac(), pod.Is6()); err != nil {
			return nil, internal(err)
		}
	}
	ruleset, err := a.rules.Open()
	if err != nil {
		reading.Unread = words.Clean(err.Error())
		return &pb.ReadServiceRulesResponse{Rules: reading}, nil
	}
	defer ruleset.Close()
	virtual, err := host.VirtualServers()
	if err != nil {
		return nil, internal(err)
	}
	for i, packet := range packets {
		if link := linkTo(packet.Source.Addr()); link != nil {
			packet.Devices = []firewall.Device{deviceOf(link)}
		}
		t := ruleset.Translate(packet, self.LinkOf(packet.Destination.Addr()) != nil)
		// IPVS takes what the NAT rules have left alone.
		backends, balanced := virtual[host.VirtualServer{Address: packet.Destination, Protocol: packet.Protocol}]
		if balanced && t.State == pb.TranslationState_TRANSLATION_STATE_ABSENT {
			if t.State, t.Backends = pb.TranslationState_TRANSLATION_STATE_PRESENT, backends; len(backends) == 0 {
				t.State = pb.TranslationState_TRANSLATION_STATE_NO_ENDPOINTS
			}
		}
		slices.SortFunc(t.Backends, netip.Addr.Compare)
		reading.Translations = append(reading.Translations, &pb.Translation{
			Flow: request.GetFlows()[i], State: t.State, Block: t.Block, KeepsSource: t.KeepsSource,
			Backends: each.Map(each.AtMost(mostBackends, t.Backends), netip.Addr.String), BackendsOmitted: len(t.Backends) > mostBackends,
		})
	}
	if err := ruleset.Unread(); err != nil {
		reading.Translations, reading.Unread = nil, words.Clean(err.Error())
	}
	return &pb.ReadServiceRulesResponse{Rules: reading}, nil
}

func parseServiceFlows(flows []*pb.ServiceFlow) (packets []firewall.Packet, err error) {
	if len(flows) > mostServiceFlows {
		return nil, invalid("%d flows are more than the limit of %d", len(flows), mostServiceFlows)
	}
	for _, flow := range flows {
		source, err := parseAddr(flow.GetSource())
		if err != nil {
			return nil, err
		}
		destination, p, err := parseSocket(flow.GetAddress(), flow.GetPort())
		if err != nil {
			return nil, err
		}
		packets = append(packets, firewall.Packet{
			Direction: firewall.Inbound, Protocol: p.Protocol, Source: netip.AddrPortFrom(source, ephemeralPort), Destination: destination,
		})
	}
	return packets, nil
}
