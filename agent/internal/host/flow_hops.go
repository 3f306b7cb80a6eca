package host

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// FlowHop is Hop for one TCP or UDP flow, which rules on ports and routes with several next hops may
// send another way. It has no MTU. The library's look-up takes no ports.
func (r *Router) FlowHop(protocol uint8, local, remote netip.AddrPort) (*pb.Hop, error) {
	header, bits := new(nl.RtMsg), uint8(remote.Addr().BitLen())
	header.Family, header.Src_len, header.Dst_len = uint8(nl.GetIPFamily(remote.Addr().AsSlice())), bits, bits
	header.Flags = unix.RTM_F_LOOKUP_TABLE
	request := nl.NewNetlinkRequest(unix.RTM_GETROUTE, 0)
	request.AddData(header)
	request.AddData(nl.NewRtAttr(unix.RTA_SRC, local.Addr().AsSlice()))
	request.AddData(nl.NewRtAttr(unix.RTA_DST, remote.Addr().AsSlice()))
	request.AddData(nl.NewRtAttr(unix.RTA_OIF, nl.Uint32Attr(r.vrfs[local.Addr()].GetIndex())))
	request.AddData(nl.NewRtAttr(unix.RTA_IP_PROTO, []byte{protocol}))
	request.AddData(nl.NewRtAttr(unix.RTA_SPORT, nl.BEUint16Attr(local.Port())))
	request.AddData(nl.NewRtAttr(unix.RTA_DPORT, nl.BEUint16Attr(remote.Port())))

	messages, err := request.Execute(unix.NETLINK_ROUTE, unix.RTM_NEWROUTE)
	if errno, _ := errors.AsType[unix.Errno](err); routeErrors[errno] != pb.RouteError_ROUTE_ERROR_UNSPECIFIED {
		return &pb.Hop{Error: routeErrors[errno]}, nil
	}
	if len(messages) == 0 {
		return nil, fmt.Errorf("looking up the route from %s to %s: %w", local, remote, err)
	}
	attributes, err := nl.ParseRouteAttr(messages[0][header.Len():])
	if err != nil {
		return nil, fmt.Errorf("reading the route from %s to %s: %w", local, remote, err)
	}
	hop := &pb.Hop{NextHop: new(pb.NextHop)}
	for _, attribute := range attributes {
		switch attribute.Attr.Type {
		case unix.RTA_OIF:
			hop.NextHop.Interface = r.names[int(binary.NativeEndian.Uint32(attribute.Value))]
		case unix.RTA_TABLE:
			hop.Table = binary.NativeEndian.Uint32(attribute.Value)
		case unix.RTA_GATEWAY:
			hop.NextHop.Gateway = addrText(attribute.Value)
		case unix.RTA_VIA: // The address follows its family.
			hop.NextHop.Gateway = addrText(attribute.Value[2:])
		}
	}
	r.addNeighbor(hop, NextHopAddr(hop, remote.Addr()))
	return hop, nil
}
