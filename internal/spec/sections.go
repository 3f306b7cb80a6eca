package spec

import (
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var (
	networkKeys = []string{"name", "cidr", "roles", "mtu"}
	nodeKeys    = []string{"name", "roles", "state", "address", "publicAddress", "mac", "zone"}
	roleKeys    = []string{"name", "otherwise", "required"}
	ruleKeys    = []string{"from", "to", "ports", "network", "expect", "purpose", "ca"}
	limitKeys   = []string{"latency", "loss", "clockSkew"}
	waiverKeys  = []string{"code", "node", "peer", "interface", "ports", "expires", "reason"}

	states = map[string]pb.NodeState{
		"candidate": pb.NodeState_NODE_STATE_CANDIDATE,
		"joined":    pb.NodeState_NODE_STATE_JOINED,
	}
	expectations = map[string]pb.Expectation{
		"open":    pb.Expectation_EXPECTATION_OPEN,
		"serving": pb.Expectation_EXPECTATION_SERVING,
		"blocked": pb.Expectation_EXPECTATION_BLOCKED,
		"either":  pb.Expectation_EXPECTATION_EITHER,
	}
	booleans = map[string]bool{"true": true, "yes": true, "false": false, "no": false}
)

func (r *reader) network(f field) *pb.Network {
	if f.IsScalar() {
		return &pb.Network{Cidr: one(r, f, prefix), Origin: f.Origin()}
	}
	o := r.object(f.Value, "a network", networkKeys)
	return &pb.Network{
		Name:   one(r, o.get("name"), lowerName),
		Cidr:   one(r, o.need("cidr", "192.0.2.0/24"), prefix),
		Roles:  filter(r, o.get("roles"), selector),
		Mtu:    one(r, o.get("mtu"), mtu),
		Origin: f.Origin(),
	}
}

func (r *reader) nodes(f field) []*pb.NodeRecord {
	origins := map[string]string{}
	return entries(r, f, func(item field) *pb.NodeRecord {
		node := r.node(item)
		key := strings.ToLower(node.GetName())
		if first, twice := origins[key]; twice {
			r.fail(item.Value, "node %q is already at %s; merge the two, or rename one", node.GetName(), first)
		}
		origins[key] = node.GetOrigin()
		if len(origins) > mostNodes {
			r.fail(item.Value, "%w", errTooManyNodes)
		}
		return node
	})
}

func (r *reader) node(f field) *pb.NodeRecord {
	if f.IsScalar() {
		return &pb.NodeRecord{Name: one(r, f, name), Origin: f.Origin()}
	}
	o := r.object(f.Value, "a node", nodeKeys)
	return &pb.NodeRecord{
		Name:            one(r, o.need("name", "cp1"), name),
		Roles:           list(r, o.get("roles"), roleName),
		State:           one(r, o.get("state"), choice(states)),
		Addresses:       list(r, o.get("address"), address),
		PublicAddresses: list(r, o.get("publicAddress"), address),
		Nics:            list(r, o.get("mac"), card),
		Zone:            one(r, o.get("zone"), name),
		Origin:          f.Origin(),
	}
}

func (r *reader) role(f field) *pb.Role {
	o := r.object(f.Value, "a role", roleKeys)
	return &pb.Role{
		Name:      one(r, o.need("name", "etcd"), roleName),
		Otherwise: list(r, o.get("otherwise"), selector),
		Required:  one(r, o.get("required"), choice(booleans)),
		Origin:    f.Origin(),
	}
}

func (r *reader) rule(f field, networks []*pb.Network) *pb.Rule {
	o := r.object(f.Value, "a rule", ruleKeys)
	return &pb.Rule{
		From:    list(r, o.need("from", "all"), selector),
		To:      list(r, o.need("to", "control-plane"), selector),
		Ports:   list(r, o.need("ports", "[6443/tcp]"), portRange),
		Network: one(r, o.get("network"), networkOf(networks)),
		Expect:  max(one(r, o.get("expect"), choice(expectations)), pb.Expectation_EXPECTATION_OPEN),
		Purpose: one(r, o.get("purpose"), prose),
		CaPem:   one(r, o.get("ca"), r.authorities),
		Origin:  f.Origin(),
	}
}

// networkOf parses a prefix, or the name of one of the networks.
func networkOf(networks []*pb.Network) func(string) (string, error) {
	return func(text string) (string, error) {
		var names []string
		for _, network := range networks {
			if strings.EqualFold(network.GetName(), text) {
				return network.GetName(), nil
			}
			if network.GetName() != "" {
				names = append(names, network.GetName())
			}
		}
		switch {
		case strings.Contains(text, "/"):
			return prefix(text)
		case names == nil:
			return "", fmt.Errorf("no network is named %q; name one under networks, or write its prefix", text)
		default:
			return "", fmt.Errorf("no network is named %q; %s", text, suggest(text, names))
		}
	}
}

func (r *reader) limits(f field) *pb.Limits {
	if !f.Present() {
		return nil
	}
	o := r.object(f.Value, "limits", limitKeys)
	return &pb.Limits{
		Latency:   one(r, o.get("latency"), duration),
		Loss:      one(r, o.get("loss"), percentage),
		ClockSkew: one(r, o.get("clockSkew"), duration),
	}
}

func (r *reader) waiver(f field) *pb.Waiver {
	o := r.object(f.Value, "a waiver", waiverKeys)
	return &pb.Waiver{
		Code:      one(r, o.need("code", "mtu-mismatch"), findingCode),
		Node:      one(r, o.get("node"), name),
		Peers:     filter(r, o.get("peer"), selector),
		Expires:   one(r, o.get("expires"), day),
		Interface: one(r, o.get("interface"), name),
		Ports:     filter(r, o.get("ports"), portRange),
		Reason:    one(r, o.need("reason", "the switch is replaced in May"), prose),
		Origin:    f.Origin(),
	}
}

func (r *reader) clusterRanges(f field, kind pb.ClusterRangeKind) []*pb.ClusterRange {
	return entries(r, f, func(item field) *pb.ClusterRange {
		return &pb.ClusterRange{Cidr: one(r, item, prefix), Kind: kind, Origin: item.Origin()}
	})
}
