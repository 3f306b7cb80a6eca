package cabling_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func TestBondOnOneSwitch(t *testing.T) {
	for name, test := range map[string]struct {
		switches []string // of each host's two slaves, as name/chassis
		warned   []string
	}{
		"MLAG":                     {[]string{"a b", "a b", "a b"}, nil},
		"one wrong cable":          {[]string{"a b", "a a", "a b"}, []string{"n2"}},
		"a stack":                  {[]string{"a a", "a a", "a a"}, nil},
		"another rack has a stack": {[]string{"a b", "a b", "c c", "c c"}, nil},
		"the factory's name":       {[]string{"a b", "s/1 s/2", "a b"}, nil},
	} {
		var hosts []*pb.Host
		for k, switches := range test.switches {
			host := fixture.Bonded(fmt.Sprint("n", k+1), pb.BondMode_BOND_MODE_ACTIVE_BACKUP, fmt.Sprintf("10.20.0.%d/24", k+1))
			for i, id := range strings.Fields(switches) {
				system, chassis, _ := strings.Cut(id, "/")
				host.Links[i+1].SwitchPort = &pb.SwitchPort{System: system, Chassis: chassis, Port: "p"}
			}
			hosts = append(hosts, host)
		}
		report := fixture.Report(hosts, "6443")
		if err := diagnose.Conclude(report); err != nil {
			t.Fatal(err)
		}
		warnings := each.Where(report.GetFindings(), func(f *pb.Finding) bool { return f.GetCode() == "cabling-mismatch" })
		if got := each.Map(warnings, (*pb.Finding).GetNode); !slices.Equal(got, test.warned) {
			t.Errorf("%s: want a warning on %v, and got one on %v", name, test.warned, got)
		}
	}
}
