package service

import (
	"net/netip"

	"github.com/probemesh/probemesh/agent/internal/neighbor"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func parseNeighbors(lists []*pb.NeighborList) (peers []neighbor.Peer, err error) {
	for _, list := range lists {
		source, err := parseAddr(list.GetSource())
		if err != nil {
			return nil, err
		}
		if len(list.GetMacs()) != len(list.GetAddresses()) {
			return nil, invalid("the neighbours of %s and their MACs do not pair up", source)
		}
		for i, raw := range list.GetAddresses() {
			addr, _ := netip.AddrFromSlice(raw)
			if err := sameFamily(source, addr); err != nil {
				return nil, err
			}
			peers = append(peers, neighbor.Peer{Source: source, Addr: addr, MACs: list.GetMacs()[i]})
		}
	}
	return peers, nil
}
