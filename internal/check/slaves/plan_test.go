package slaves_test

import (
	"maps"
	"testing"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/ration"
	"github.com/probemesh/probemesh/internal/check/slaves"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestEachSlaveSendsUnderAMACThatIsSafeOnIt(t *testing.T) {
	const bonds, eth1s = "02:00:5e:00:00:10", "02:00:5e:00:00:11"
	spare := check.StandbyMAC("n1", &pb.Link{Slave: &pb.Slave{PermanentMac: eth1s}})
	for _, c := range []struct {
		mode                  pb.BondMode
		standby, probeStandby bool
		want                  map[string]string
	}{
		{pb.BondMode_BOND_MODE_LACP, false, false, map[string]string{"eth0": bonds, "eth1": bonds}},
		{pb.BondMode_BOND_MODE_LACP, true, false, map[string]string{"eth0": bonds}},
		{pb.BondMode_BOND_MODE_ACTIVE_BACKUP, true, false, map[string]string{"eth0": bonds}},
		{pb.BondMode_BOND_MODE_ACTIVE_BACKUP, true, true, map[string]string{"eth0": bonds, "eth1": spare}},
		{pb.BondMode_BOND_MODE_BALANCE_TLB, true, false, map[string]string{"eth0": bonds, "eth1": eth1s}},
	} {
		host := fixture.Bonded("n1", c.mode, "10.20.0.1/16")
		host.GetLinks()[2].Slave.Standby = c.standby
		report := fixture.Report([]*pb.Host{host, fixture.Flat(2)[1]}, "80")
		report.Request.ProbeStandby = c.probeStandby
		ev, err := evidence.Load(report)
		if err != nil {
			t.Fatal(err)
		}
		planner, got := check.NewPlanner(ev, []check.Check{slaves.Check}, ration.NewLedger(), time.Second), map[string]string{}
		for range check.LastRound {
			round, _ := planner.Next(time.Time{})
			for _, order := range round.Orders {
				if order.Frame != nil {
					got[order.Frame.GetInterface()] = order.Frame.GetSourceMac()
				}
			}
		}
		if !maps.Equal(got, c.want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
