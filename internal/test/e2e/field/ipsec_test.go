package field

import (
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

func addPolicy(host *lab.Host, policy string) {
	host.Must("ip", append([]string{"xfrm", "policy", "add"}, strings.Fields(policy)...)...)
}

func TestIPsecPolicy(t *testing.T) {
	t.Parallel()
	const demand = " tmpl proto esp mode transport"
	in, out := "src "+lab.DataNetwork+" dst "+lab.Data(2)+"/32", "src "+lab.Data(2)+"/32 dst "+lab.DataNetwork
	in6 := "src " + lab.Data6Network + " dst ::/0 proto 17 dport 8472 dir in"
	for name, c := range map[string]struct {
		policies  []string
		counted   bool // The kernel gives no reason.
		direction pb.Direction
		texts     []string
	}{
		"demanded of peers":      {[]string{in + " dir in" + demand}, false, lab.Ingress, []string{in + " dir in", "came without it", "XFRM_POLICY in"}},
		"one IPv6 port, counted": {[]string{in6 + demand}, true, lab.Ingress, []string{in6, "XfrmInTmplMismatch"}},
		"no association":         {[]string{out + " dir out" + demand}, false, lab.Egress, []string{out + " dir out", "lacks an association"}},
		"answers blocked":        {[]string{out + " proto tcp sport 6443 dir out action block"}, false, lab.Egress, []string{"sport 6443 dir out\" blocks it"}},
		"left by a daemon":       {[]string{in + " dir in" + demand, out + " dir out" + demand}, false, lab.Both, []string{"dir in", "dir out"}},
	} {
		t.Run(name, func(t *testing.T) {
			l := dropsLab(t)
			lab.NeedBPF(t)
			if c.counted {
				withoutReasons(l.Node(2))
			}
			for _, policy := range c.policies {
				addPolicy(l.Node(2), policy)
			}
			report := onDataNetworks(l.StartMesh(), "6443,8472/udp")
			needReasons(t, report)
			wantOneError(t, report, lab.Finding{Code: "firewall-block", Node: "n2", Direction: c.direction, Text: "IPsec policy"}, c.texts...)
		})
	}
}

func TestIPsecPolicyThatExemptsTheNodes(t *testing.T) {
	l := dropsLab(t)
	for _, direction := range []string{"in", "out"} {
		addPolicy(l.Node(2), "src 198.51.0.0/16 dst 198.51.0.0/16 dir "+direction+" priority 9 tmpl proto esp mode transport")
		addPolicy(l.Node(2), "src "+lab.DataNetwork+" dst "+lab.DataNetwork+" dir "+direction+" priority 1")
	}
	ctl := l.StartMesh()
	onDataNetworks(ctl, "8472/udp").WantPass()
	l.Node(2).Firewall(lab.Input).Drop(lab.UDP(8472))
	onDataNetworks(ctl, "8472/udp").WantErrors(lab.Finding{Code: "firewall-block", Node: "n2", Text: "n2's firewall drops"})
}

func TestIPsecPolicyThatExemptsOnlyThePorts(t *testing.T) {
	l := lab.NewPlain(t, 3)
	n2 := l.Node(2)
	for _, exempt := range []string{"proto udp dport 8472", "proto tcp dport 6443", "proto tcp sport 6443", "proto icmp"} {
		addPolicy(n2, "dst "+lab.DataNetwork+" "+exempt+" dir out priority 2 action allow")
	}
	addPolicy(n2, "dst "+lab.DataNetwork+" dir out priority 3 action block")
	l.StartMesh().Report("matrix", "--port", "6443,8472/udp").WantPass()
}
