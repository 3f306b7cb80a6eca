package pods

import (
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check/mend"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
)

func ruleOf(p *evidence.PodProbe) *pb.FirewallMatch {
	_, passage := p.OnNode()
	return passage.GetFirewall()
}

// stoppedByRule leaves out the packets that were dropped before they met the firewall.
func stoppedByRule(p *evidence.PodProbe) bool {
	_, passage := p.OnNode()
	early := isByProgram(passage.GetDrop()) || passage.GetReversePath() != nil || slices.ContainsFunc(passage.GetCrossings(), (*pb.Crossing).GetOtherHost)
	return !early && (evidence.Blocks(passage.GetFirewall()) || passage.GetFirewall().GetAction() == pb.FirewallAction_FIREWALL_ACTION_REDIRECT)
}

// firewalls gives each node one finding for the rules that stop pod traffic, or the tunnel that carries it.
// A packet that a missing route sends the wrong way is the route's, whatever rule it meets there.
func (in *inquiry) firewalls(lost losses) (found []*finding.Finding) {
	stopped := each.Where(lost, func(p *evidence.PodProbe) bool { return stoppedByRule(p) && in.judgeRoute(p) == routeFault{} })
	for _, group := range groupBy(stopped, lastNode) {
		node := group.Key
		forwarded := func(p *evidence.PodProbe) bool { return ruleOf(p).GetForwarded() }
		p := group.Items[max(slices.IndexFunc(group.Items, forwarded), 0)]
		f := &finding.Finding{Code: finding.FirewallBlock, Where: on(node, "", group.Items), NamesDropper: true}
		for _, other := range group.Items {
			f.Evidence = append(f.Evidence, say.Rule(ruleOf(other))...)
			f.Commands = append(f.Commands, mend.Forward(node, ruleOf(other), in.rangeOf(podAddress(other)))...)
		}
		f.Evidence, f.Commands = append(each.Unique(f.Evidence), say.Sets(ruleOf(p))...), each.Unique(f.Commands)
		what, allow := "traffic between the node and pods", "Accept the pod range"
		switch tunnel, wrapped := topology.TunnelPort(tunnelOf(p)); {
		case forwarded(p):
			what = "the pod traffic that it should forward"
		case wrapped && at(evidence.InTunnel, evidence.StillWrapped)(p):
			what, allow, f.Where.Ports = tunnel.String()+", which carries pod traffic", "Accept "+tunnel.Carrier().String()+" between the nodes", []port.Port{tunnel}
		}
		f.Message, f.Remedy = fmt.Sprintf("%s's firewall %s %s", node.GetName(), verbOf(ruleOf(p)), what), ruleRemedy(ruleOf(p), allow, f)
		found = append(found, claiming(f, group.Items))
	}
	return found
}

func verbOf(match *pb.FirewallMatch) string {
	switch match.GetAction() {
	case pb.FirewallAction_FIREWALL_ACTION_REJECT:
		return "rejects"
	case pb.FirewallAction_FIREWALL_ACTION_REDIRECT:
		return "redirects"
	default:
		return "drops"
	}
}

func ruleRemedy(match *pb.FirewallMatch, allow string, f *finding.Finding) string {
	if unknownPod.MatchString(match.GetRule()) {
		return restartPlugin(f.Where.Node)
	}
	if keeper, managed := say.Keeper(match); managed {
		return keeper
	}
	if len(f.Commands) > 0 {
		return allow + " ahead of that rule, as the commands do; `-o script` gathers them."
	}
	return fmt.Sprintf("%s ahead of that rule, and save the change; %s lists the chain.", allow, say.ListChain(match))
}
