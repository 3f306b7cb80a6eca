package mend_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

const (
	ufw       = pb.FirewallManager_FIREWALL_MANAGER_UFW
	firewalld = pb.FirewallManager_FIREWALL_MANAGER_FIREWALLD
	nftables  = pb.FirewallManager_FIREWALL_MANAGER_NFTABLES
	iptables  = pb.FirewallManager_FIREWALL_MANAGER_IPTABLES
)

// drop is a rule at the end of some chains.
func drop(manager pb.FirewallManager, table string, chains ...string) *pb.FirewallMatch {
	last := len(chains) - 1
	return &pb.FirewallMatch{
		Action: pb.FirewallAction_FIREWALL_ACTION_DROP, Manager: manager, Family: "ip", Table: table, Via: chains[:last], Chain: chains[last], Rule: "drop",
	}
}

func rule(from string, expect pb.Expectation, ports ...string) *pb.Rule {
	return &pb.Rule{From: strings.Fields(from), To: []string{"n1"}, Ports: ports, Expect: expect, Origin: "spec.yaml"}
}

func asking(rules ...*pb.Rule) *pb.Request { return &pb.Request{Spec: &pb.Spec{Rules: rules}} }

// blocked returns the finding of a run in which a rule on n1 stops all that comes from some nodes, or from any.
func blocked(t *testing.T, nodes int, request *pb.Request, match *pb.FirewallMatch, from ...string) *pb.Finding {
	t.Helper()
	found := blocks(t, nodes, request, func(source string) *pb.FirewallMatch {
		if len(from) > 0 && !slices.Contains(from, source) {
			return nil
		}
		return match
	})
	if len(found) != 1 {
		t.Fatalf("want one block, got %v", found)
	}
	return found[0]
}

// blocks returns the findings of a run in which n1 has a rule, or none, against each other node.
func blocks(t *testing.T, nodes int, request *pb.Request, against func(source string) *pb.FirewallMatch) []*pb.Finding {
	t.Helper()
	report, err := fixture.Run(fixture.Flat(nodes), request)
	if err != nil {
		t.Fatal(err)
	}
	for i, row := range report.GetRows() {
		match := against(report.GetEndpoints()[row.GetSource()].GetNode())
		if !spans.Set(row.GetDestinations()).Contains(0) || match == nil {
			continue
		}
		for position := range row.GetPorts() {
			fixture.LoseOnWire(report, i, 0, position)
			trace := report.GetTraces()[len(report.GetTraces())-1]
			trace.Source, trace.AtDestination = row.GetSource(), &pb.Testimony{Request: &pb.Sighting{Interfaces: []string{"eth0"}}, Firewall: match}
		}
	}
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	return each.Where(report.GetFindings(), func(f *pb.Finding) bool { return f.GetCode() == "firewall-block" })
}

func lines(f *pb.Finding) string {
	return strings.Join(each.Map(f.GetCommands(), (*pb.Command).GetCommand), "\n")
}

func TestOnlyWhatIsNeededIsOpened(t *testing.T) {
	const open, shut = pb.Expectation_EXPECTATION_OPEN, pb.Expectation_EXPECTATION_BLOCKED
	allow := func(protocol, peer, ports string) string {
		return fmt.Sprintf("ufw prepend allow in proto %s from %s to any port %s comment probemesh", protocol, peer, ports)
	}
	fromProfile := rule("n2", open, "40000-40100")
	fromProfile.FromProfile = true
	sampled := asking(&pb.Rule{From: []string{"all"}, To: []string{"all"}, Ports: []string{"6443"}})
	sampled.Sample = 2
	for name, test := range map[string]struct {
		nodes   int
		request *pb.Request
		from    []string
		want    string
	}{
		"each port to its own peers": {4, asking(rule("n2", open, "2379-2380"), rule("n2 n3", open, "8472/vxlan")), nil,
			allow("tcp", "10.20.0.2", "2379:2380") + "\nfor peer in 10.20.0.2 10.20.0.3; do " + allow("udp", "$peer", "8472") + "; done"},
		"not to a peer that gets in": {3, asking(rule("n2 n3", open, "6443")), []string{"n3"}, allow("tcp", "10.20.0.3", "6443")},
		"all of a sampled range":     {2, asking(rule("n2", open, "40000-40100")), nil, allow("tcp", "10.20.0.2", "40000:40100")},
		"around a port that must be blocked": {2, asking(fromProfile, rule("n2", shut, "40050")), nil,
			allow("tcp", "10.20.0.2", "40000:40049,40051:40100")},
		"around a tunnel that must be blocked": {2, asking(rule("n2", open, "8400-8500/udp"), rule("n2", shut, "8472/vxlan")), nil,
			allow("udp", "10.20.0.2", "8400:8471,8473:8500")},
		"not to a peer that must be blocked": {3, asking(rule("n2", open, "2379"), rule("n3", shut, "2379")), nil, allow("tcp", "10.20.0.2", "2379")},
		"to the peers that a sample left out": {32, sampled, nil,
			"for peer in 10.20.0.2/31 10.20.0.4/30 10.20.0.8/29 10.20.0.16/28 10.20.0.32; do " + allow("tcp", "$peer", "6443") + "; done"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := lines(blocked(t, test.nodes, test.request, drop(ufw, "filter", "INPUT"), test.from...)); got != test.want {
				t.Errorf("got\n%s\nwant\n%s", got, test.want)
			}
		})
	}
}

func TestTheOpeningGoesAheadOfTheRule(t *testing.T) {
	for want, match := range map[string]*pb.FirewallMatch{
		"'ufw-before-input -s 10.20.0.2 -p tcp":            drop(ufw, "filter", "INPUT", "ufw-before-input"),
		"ufw delete allow in proto tcp":                    drop(ufw, "filter", "INPUT", "ufw-before-input", "ufw-user-input"),
		"'PREROUTING -s 10.20.0.2":                         drop(iptables, "raw", "PREROUTING", "calibration"),
		"insert rule ip site in ip saddr 10.20.0.2":        drop(nftables, "site", "in", "lan"),
		"--zone=my_pre ":                                   drop(firewalld, "firewalld", "filter_INPUT", "filter_IN_my_pre", "filter_IN_my_pre_deny"),
		"--zone='a;b' ":                                    drop(firewalld, "firewalld", "filter_INPUT", "filter_IN_a;b"),
		"--policy=guard ":                                  drop(firewalld, "firewalld", "filter_INPUT", "filter_IN_public", "filter_IN_policy_guard", "filter_IN_policy_guard_deny"),
		"zone=$(firewall-cmd --get-zone-of-interface=eth0": drop(firewalld, "firewalld", "filter_INPUT", "filter_INPUT_POLICIES"),
	} {
		if got := lines(blocked(t, 2, &pb.Request{Ports: []string{"6443"}}, match)); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestSomeRulesAreNotOverruled(t *testing.T) {
	banned, commented := drop(nftables, "site", "input"), drop(iptables, "filter", "INPUT")
	banned.Sets = []*pb.SetMembership{{Name: "banned", Family: "ip", Table: "site", Element: "10.20.0.2", Present: true}}
	commented.Rule = `drop comment "cali:wUHhoiAYhphO9Mso"`
	for _, test := range []struct {
		match *pb.FirewallMatch
		says  string
	}{
		{drop(iptables, "filter", "INPUT", "cali-INPUT"), "Calico's"},
		{commented, "Calico's"},
		{drop(nftables, "calico", "filter-INPUT"), "Calico's"},
		{drop(iptables, "filter", "INPUT", "CILIUM_INPUT"), "Cilium's"},
		{drop(iptables, "filter", "INPUT", "KUBE-ROUTER-INPUT"), "kube-router's"},
		{drop(iptables, "filter", "INPUT", "KUBE-FIREWALL"), "kubelet's"},
		{drop(pb.FirewallManager_FIREWALL_MANAGER_FAIL2BAN, "filter", "INPUT", "f2b-sshd"), "fail2ban"},
		{banned, "Take it out of the set"},
		{drop(nftables, "a; flush ruleset", "input"), "list ruleset"},
		{drop(nftables, "site", "in'put"), "list ruleset"},
		{drop(firewalld, "firewalld", "filter_PREROUTING"), "firewall-cmd"},
	} {
		if f := blocked(t, 2, &pb.Request{Ports: []string{"6443"}}, test.match); len(f.GetCommands()) > 0 || !strings.Contains(f.GetRemedy(), test.says) {
			t.Errorf("want no command and %q, got %v", test.says, f)
		}
	}
}

func TestABannedPeerStaysOutWhenAnotherIsLetIn(t *testing.T) {
	rules := map[string]*pb.FirewallMatch{
		"n2": drop(pb.FirewallManager_FIREWALL_MANAGER_FAIL2BAN, "filter", "INPUT", "f2b-sshd"), "n3": drop(iptables, "filter", "INPUT"),
	}
	found := blocks(t, 3, &pb.Request{Ports: []string{"6443"}}, func(source string) *pb.FirewallMatch { return rules[source] })
	if got := strings.Join(each.Map(found, lines), ""); !strings.Contains(got, "-s 10.20.0.3 ") || strings.Contains(got, "10.20.0.2") {
		t.Errorf("want only n3 let in, got %s", got)
	}
}
