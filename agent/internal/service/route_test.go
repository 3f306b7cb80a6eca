package service

import (
	"testing"

	"github.com/probemesh/probemesh/agent/internal/probe"
	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// The coordinator plans from a description that a failover may have overtaken.
func TestNoFrameDivertsTheHostsTraffic(t *testing.T) {
	const bonds, eth1s, foreign = "02:00:5e:00:00:10", "02:00:5e:00:00:11", "02:00:5e:00:00:99"
	for _, c := range []struct {
		mode    pb.BondMode
		standby bool
		source  string
		want    bool
	}{
		{pb.BondMode_BOND_MODE_LACP, false, bonds, false},
		{pb.BondMode_BOND_MODE_LACP, true, bonds, true},
		{pb.BondMode_BOND_MODE_ACTIVE_BACKUP, true, bonds, true},
		{pb.BondMode_BOND_MODE_ACTIVE_BACKUP, true, eth1s, true},
		{pb.BondMode_BOND_MODE_ACTIVE_BACKUP, true, foreign, false},
		{pb.BondMode_BOND_MODE_BALANCE_ALB, false, bonds, true},
		{pb.BondMode_BOND_MODE_BALANCE_TLB, true, eth1s, false},
	} {
		host := topology.NewHost(fixture.Bonded("n1", c.mode))
		host.Link("eth1").Slave.Standby = c.standby
		source, _ := wire.ParseMAC(c.source)
		frame := &probe.Frame{Device: int(host.Link("eth1").GetIndex()), Envelope: wire.Envelope{Source: source}}
		if got := wouldDivert(host, frame); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
