package firewall

import (
	"slices"
	"strings"

	"github.com/probemesh/probemesh/agent/internal/firewall/rules"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The names that kube-proxy gives: to its chains and sets under iptables and IPVS, and to its table under nftables.
const (
	kubePrefix     = "KUBE-"
	kubeProxyTable = "kube-proxy"

	nodePortsChain = "KUBE-NODEPORTS"
	ipvsPortsChain = "KUBE-NODE-PORT"
	nodePortsMap   = "service-nodeports"
	idlePortsMap   = "no-endpoint-nodeports"
)

// isKubeProxyChain leaves out the chains of kube-router, which has the same prefix for its policies.
func isKubeProxyChain(chain *rules.Chain) bool {
	rest, ok := strings.CutPrefix(chain.Name, kubePrefix)
	return chain.Table.Name == kubeProxyTable || ok && slices.ContainsFunc(
		[]string{"SERVICES", "EXT", "NODEPORTS", "NODE-PORT", "SVC-", "SVL-", "SEP-", "XLB-"},
		func(start string) bool { return strings.HasPrefix(rest, start) })
}

func (w *walk) nodePortUse(match *pb.FirewallMatch) pb.NodePortUse {
	action := match.GetAction()
	refused := action == pb.FirewallAction_FIREWALL_ACTION_DROP || action == pb.FirewallAction_FIREWALL_ACTION_REJECT
	switch {
	case w.packet.Direction != Inbound || w.packet.isEstablished():
		return pb.NodePortUse_NODE_PORT_USE_UNSPECIFIED
	case refused && w.lacksEndpoints():
		return pb.NodePortUse_NODE_PORT_USE_IDLE
	case action == pb.FirewallAction_FIREWALL_ACTION_REDIRECT && (w.tookRuleIn(nodePortsChain) || w.foundIn(nodePortsMap)),
		// IPVS takes a packet after the input chains, and itself rejects it if there is no endpoint.
		action == pb.FirewallAction_FIREWALL_ACTION_ACCEPT && w.tookRuleIn(ipvsPortsChain):
		return pb.NodePortUse_NODE_PORT_USE_SERVED
	case w.packet.NodePort && w.offersNodePorts() && len(w.stops) > 0 && !slices.ContainsFunc(w.stops, func(s stop) bool { return s.site.hook() != rules.Input }):
		return pb.NodePortUse_NODE_PORT_USE_FREE
	default:
		return pb.NodePortUse_NODE_PORT_USE_UNSPECIFIED
	}
}

// lacksEndpoints reports whether kube-proxy has refused the packet at a NodePort. Its rule for an
// external address has the same comment, but names the address, and may take a port from the host.
func (w *walk) lacksEndpoints() bool {
	return w.foundIn(idlePortsMap) || slices.ContainsFunc(w.taken, func(s site) bool {
		onAnyLocalAddress := slices.ContainsFunc(s.rule.Statements, func(statement rules.Statement) bool {
			_, byRoute := rules.Subject(statement).(rules.FIB)
			return byRoute
		})
		return saysNoEndpoints(s.rule) && isKubeProxyChain(s.chain) && (onAnyLocalAddress || w.tookRuleIn(nodePortsChain))
	})
}

func (w *walk) tookRuleIn(chain string) bool {
	return slices.ContainsFunc(w.taken, func(s site) bool { return s.chain.Name == chain && s.chain.Table.Name == "nat" })
}

func (w *walk) foundIn(set string) bool {
	return slices.ContainsFunc(w.lookups, func(l lookup) bool { return l.table.Name == kubeProxyTable && l.set.Name == set && l.element != nil })
}

// offersNodePorts reports whether the packet came to where kube-proxy rewrites the destination of a
// NodePort. Under IPVS there is no such place.
func (w *walk) offersNodePorts() bool {
	leadsThere := func(statement rules.Statement) bool {
		verdict, ok := statement.(rules.Verdict)
		return ok && verdict.Chain != nil && verdict.Chain.Name == nodePortsChain && verdict.Chain.Table.Name == "nat"
	}
	return slices.ContainsFunc(w.taken, func(s site) bool { return slices.ContainsFunc(s.rule.Statements, leadsThere) }) ||
		slices.ContainsFunc(w.lookups, func(l lookup) bool { return l.table.Name == kubeProxyTable && l.set.Name == nodePortsMap })
}

func (r *Ruleset) nodePortBlock(packet Packet) *pb.FirewallMatch {
	hasKubeProxy := slices.ContainsFunc(r.tables, func(t *rules.Table) bool { return t.Name == kubeProxyTable || t.HasChain(nodePortsChain) })
	if !hasKubeProxy || !packet.isTraceable() || !r.walk(packet, paths{{}}).offersNodePorts() {
		return nil
	}
	everyBit := packet.Source.Addr().BitLen()
	packet.redirected, packet.forwarded, packet.open = true, true, openBits{source: everyBit, destination: everyBit, ports: true}
	return r.walk(packet, paths{{state: state{mark: unknown(4).mark(), translated: hostOrder(rules.StatusDNAT, 0).mark()}}}).certainBlock()
}
