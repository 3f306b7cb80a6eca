package host

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const bondStatus = `Bonding Mode: IEEE 802.3ad Dynamic link aggregation
System MAC address: 02:00:5e:00:00:01

Slave Interface: eth0
Actor Churn State: none
Partner Churn State: churned
details actor lacp pdu:
    system mac address: 02:00:5e:00:00:01
    oper key: 9
details partner lacp pdu:
    system mac address: 02:00:5e:00:00:02
    oper key: 14

Slave Interface: eth1
Actor Churn State: churned
Partner Churn State: monitoring
details actor lacp pdu:
    system mac address: 02:00:5e:00:00:01
`

func TestBondStatusKeepsActorAndPartnerApart(t *testing.T) {
	want := map[string]*pb.Lacp{
		"eth0": {PartnerSystem: "02:00:5e:00:00:02", PartnerKey: 14, PartnerChurned: true},
		"eth1": {ActorChurned: true},
	}
	if diff := cmp.Diff(want, parseBondStatus(bondStatus), protocmp.Transform()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func FuzzBondStatus(f *testing.F) {
	f.Add(bondStatus)
	f.Add("details partner lacp pdu:\noper key: 99999999999")
	f.Fuzz(func(t *testing.T, text string) {
		for name, lacp := range parseBondStatus(text) {
			if !strings.Contains(text, name) || lacp.GetPartnerKey() > 0xffff {
				t.Errorf("made up %q: %v", name, lacp)
			}
		}
	})
}
