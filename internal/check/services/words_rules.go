package services

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// missingRules is for one node, or for all if it is given none.
func (j *judge) missingRules(node string, calls []Call) *finding.Finding {
	p := cmp.Or(j.byNode[node], j.pods[0])
	own := each.Where(calls, func(c Call) bool { return j.verdictOn(c).cause.node == p.name })
	f := &finding.Finding{
		Code: finding.ServiceRules,
		Remedy: "See that kube-proxy, or the plug-in's agent that replaces it, runs on that node and reaches the API: read its log, and restart it. " +
			"If it is only slow, raise --probe-timeout.",
	}
	switch readable := hasAnyRules(p) && !j.isBypassed(p); {
	case readable:
		f.Message, f.Evidence = fmt.Sprintf("%s's Service rules are out of date", node), j.differences(p, own)
	case j.rulesAreLive && p.GetRules() != nil && p.GetRules().GetUnread() == "" && !j.isBypassed(p):
		f.Message = fmt.Sprintf("%s has no Service rules", node)
		f.Evidence = []string{"Its nftables, iptables and IPVS translate none of the Services that were called. Those of other nodes do."}
	default:
		f.Message = fmt.Sprintf("%s does not pass on connections to %s", node, j.targets(own))
		f.Evidence = []string{whyUnreadable(p), "The pods behind them answer when they are called directly."}
		if len(j.pods) == 1 {
			f.Evidence = f.Evidence[:1]
		}
	}
	if node == "" {
		f.Message = fmt.Sprintf("no node passes on connections to %s", j.targets(calls))
		f.Evidence = append([]string{fmt.Sprintf("%s stands for all.", p.name)}, f.Evidence...)
		f.Remedy = "See that kube-proxy, or the plug-in's agent that replaces it, is deployed and reaches the API: read its log. " +
			"If it is only slow, raise --probe-timeout."
	}
	if slices.ContainsFunc(own, func(c Call) bool { return !c.IsLive() }) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("It was given %s to take up the run's Services.", j.record.GetWaited().AsDuration().Round(time.Second)))
	}
	if len(own) == 1 && own[0].kind == hairpin && p.translation(own[0]).GetState() == noEndpoints && node != "" {
		f.Remedy = "See that kube-proxy goes by the Node's name: it takes the host's unless --hostname-override gives another."
	}
	return f
}

func whyUnreadable(p *pod) string {
	switch {
	case p.GetRules() == nil:
		return "Its rules were not read."
	case p.GetRules().GetUnread() != "":
		return "Its rules could not be read: " + p.GetRules().GetUnread() + "."
	case hasAnyRules(p):
		return "Other Services work without its nftables, iptables and IPVS, so what handles them cannot be read."
	default:
		return "Its nftables, iptables and IPVS hold no Service. If a BPF program or Open vSwitch handles them, that cannot be read."
	}
}

// differences says how a node's rules differ from what the API has.
func (j *judge) differences(p *pod, calls []Call) (lines []string) {
	inState := func(state pb.TranslationState) []Call {
		return each.Where(calls, func(c Call) bool { return p.translation(c).GetState() == state })
	}
	if lacking := inState(absent); len(lacking) > 0 {
		lines = append(lines, fmt.Sprintf("They have nothing for %s, by %s.", j.targets(lacking), protocols(lacking)))
	}
	if empty := inState(noEndpoints); len(empty) > 0 {
		lines = append(lines, fmt.Sprintf("They know no endpoint of %s.", j.targets(empty)))
	}
	for _, c := range inState(present) {
		if !c.IsLive() && !j.isProgrammed(c) {
			lines = append(lines, fmt.Sprintf("They know only the node's own endpoint of %s.", j.target(c)))
		} else if c.IsLive() && len(j.deadStrays(c)) > 0 {
			gone := each.Map(j.deadStrays(c), func(stray Call) string { return stray.addr.String() })
			lines = append(lines, fmt.Sprintf("They send %s to %s, where it has no ready endpoint and nothing answers as it should.", j.target(c), words.List(gone)))
		}
	}
	older := each.Where(slices.Concat(j.api.callsFrom(p, apiService), j.dns.callsFrom(p, dnsService)), func(c Call) bool {
		return p.translation(c).GetState() == present && !slices.Contains(calls, c)
	})
	if len(older) > 0 {
		lines = append(lines, fmt.Sprintf("They do have %s.", j.targets(older)))
	}
	return each.Unique(lines)
}

func (j *judge) skippedRules(p *pod) *finding.Finding {
	bridge, sysctl := p.GetRules().GetBridge(), "net.bridge.bridge-nf-call-iptables"
	if p.addr.Is6() {
		sysctl = "net.bridge.bridge-nf-call-ip6tables"
	}
	setting, command := sysctl+" is 0.", "sysctl -w "+sysctl+"=1"
	if bridge.GetLacksModule() {
		setting, command = "The br_netfilter module is not loaded.", "modprobe br_netfilter && "+command
	}
	return &finding.Finding{
		Code: finding.ServiceRules, Where: finding.Place{Interface: bridge.GetName()},
		Message: fmt.Sprintf("on %s, pods cannot reach a Service's pods on the same node, since %s carries the answers past its rules", p.name, bridge.GetName()),
		Evidence: []string{
			setting, "The node rewrites a pod's connection to a Service, and keeps its source. A pod on the same bridge then answers " +
				"directly, from its own address, which the caller does not accept.",
		},
		Remedy:   "Have bridged traffic pass the firewall, as the command does. To make that last, put br_netfilter in /etc/modules-load.d and the sysctl in /etc/sysctl.d.",
		Commands: []finding.Command{{Node: p.name, Line: command}},
	}
}

func (j *judge) failedHairpin(p *pod) *finding.Finding {
	f := &finding.Finding{
		Code: finding.ServiceRules, Message: fmt.Sprintf("on %s, a pod cannot reach itself through a Service (hairpin)", p.name),
		Evidence: []string{"Its probe pod called a Service that leads only to itself, and got no answer."},
		Remedy:   "See that the node masquerades such a connection, as kube-proxy does in KUBE-POSTROUTING, and that the network plug-in has hairpin turned on.",
	}
	if bridge := p.GetRules().GetBridge(); p.refusesHairpin() {
		f.Where.Interface = bridge.GetName()
		f.Evidence = append(f.Evidence, fmt.Sprintf("The pod's port on %s has hairpin mode off.", bridge.GetName()))
		f.Remedy = `Set "hairpinMode": true for the bridge in /etc/cni/net.d, which holds for new pods. The command mends those that run.`
		ports := "ip -br link show master " + shell.Quote(bridge.GetName()) + " type veth | cut -d@ -f1"
		f.Commands = []finding.Command{{Node: p.name, Line: ports + " | xargs -I{} ip link set dev {} type bridge_slave hairpin on"}}
	}
	return f
}
