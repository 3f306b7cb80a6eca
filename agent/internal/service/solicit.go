package service

import (
	"net/netip"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/host"
	"github.com/probemesh/probemesh/agent/internal/segment"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// solicitation is a next hop that has been asked for.
type solicitation struct{ source, target netip.Addr }

// questionsFor finds the next hop to each peer. It passes over one that the source's own link does
// not lead to, or that this agent may not probe.
func (t *tracer) questionsFor(orders []*pb.Solicitation) ([]segment.Question, error) {
	if len(orders) == 0 || t.survey == nil {
		return nil, nil
	}
	router, err := host.NewRouter(t.host.GetLinks())
	if err != nil {
		return nil, internal(err)
	}
	defer router.Close()

	var questions []segment.Question
	for _, order := range orders {
		addrs, err := parseAddrs([]string{order.GetSource(), order.GetTarget()})
		if err != nil {
			return nil, err
		}
		source, peer := addrs[0], addrs[1]
		if err := sameFamily(source, peer); err != nil {
			return nil, err
		}
		link := t.host.LinkOf(source)
		hop, _ := router.Hop(source, peer)
		mac, ethernet := wire.ParseMAC(link.GetMac())
		asked := solicitation{source, host.NextHopAddr(hop, peer)}
		if ethernet && hop.GetNextHop().GetInterface() == link.GetName() &&
			t.agent.Policy.AllowsAddr(peer) && !slices.Contains(t.solicited, asked) {
			t.solicited = append(t.solicited, asked)
			questions = append(questions, segment.Question{Target: asked.target, Link: link, Asker: source,
				Device: int(link.GetIndex()), Envelope: wire.Envelope{Source: mac}})
		}
	}
	return questions, nil
}

func (t *tracer) solicitations() []*pb.Solicitation {
	results := make([]*pb.Solicitation, len(t.solicited))
	for i, asked := range t.solicited {
		results[i] = &pb.Solicitation{Source: asked.source.String(), Target: asked.target.String()}
		if mac, answered := t.survey.Holder(asked.target); answered {
			results[i].Mac = mac.String()
		}
	}
	return results
}
