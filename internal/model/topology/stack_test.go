package topology_test

import (
	"fmt"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestStackFindsTheSlavesUnderOpenVSwitch(t *testing.T) {
	described := fixture.Bonded("n1", pb.BondMode_BOND_MODE_LACP)
	vlan, storage := fixture.Link(pb.LinkKind_LINK_KIND_VLAN, "bond0.100"), fixture.NIC("eth2")
	datapath := fixture.Link(pb.LinkKind_LINK_KIND_OPEN_VSWITCH, "ovs-system")
	bridge := fixture.Link(pb.LinkKind_LINK_KIND_OPEN_VSWITCH, "br-ex")
	host := fixture.Host("n1", append(described.GetLinks(), vlan, storage, datapath, bridge)...)
	bond := host.GetLinks()[0]
	vlan.Parent, vlan.Vlan, vlan.Mac, bridge.Mac = bond.GetIndex(), &pb.Vlan{Id: 100}, bond.GetMac(), bond.GetMac()
	vlan.Master, storage.Master = datapath.GetIndex(), datapath.GetIndex() // eth2 is another bridge's uplink.

	stack := topology.NewHost(host).Stack(bridge)
	got := fmt.Sprint(each.Map(stack.Links, (*pb.Link).GetName), each.Map(stack.VLANs, (*pb.Vlan).GetId), each.Map(stack.Slaves, (*pb.Link).GetName))
	if want := "[br-ex bond0.100 bond0] [100] [eth0 eth1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
