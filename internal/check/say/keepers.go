package say

import (
	"regexp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// keepers is the programs that write rules of their own and put them back, by the names that they
// give to their chains and tables, or to the comments of their rules in a built-in chain.
var keepers = []struct {
	names  *regexp.Regexp
	remedy string
}{
	{regexp.MustCompile(`^((filter|mangle|raw|nat)-)?cali[-:]|^calico$`), "That rule is Calico's, which undoes any change to it. Calico admits tunnel packets only from its own nodes; " +
		"for other traffic, change the GlobalNetworkPolicy of this host's HostEndpoint, or the failsafe ports of its FelixConfiguration."},
	{regexp.MustCompile(`^(OLD_)?CILIUM_|^cilium:`), "That rule is Cilium's, which undoes any change to it. Change its host policy (CiliumClusterwideNetworkPolicy) or its Helm values."},
	{regexp.MustCompile(`^KUBE-(ROUTER|NWPLCY|POD-FW)`), "That rule is kube-router's, which k3s and k0s include, and which undoes any change to it. Change the NetworkPolicy or the Service behind it."},
	{regexp.MustCompile(`^KUBE-|^kube-proxy$`), "That rule is kube-proxy's or the kubelet's, which undo any change to it. Change the Service behind it, or kube-proxy's configuration."},
	{regexp.MustCompile(`^ANTREA-|^antrea$`), "That rule is Antrea's, which undoes any change to it. Change the ClusterNetworkPolicy that applies to this node."},
	{regexp.MustCompile(`^OVN-KUBE-|^ovn-kubernetes$`), "That rule is OVN-Kubernetes', which undoes any change to it. Change the cluster's network configuration, or the Service behind it."},
	{regexp.MustCompile(`^WEAVE(-|$)`), "That rule is Weave Net's, which undoes any change to it. Change the NetworkPolicy behind it, or the settings of its DaemonSet."},
	{regexp.MustCompile(`^FLANNEL-|^flannel-ipv[46]$`), "That rule is flannel's, which undoes any change to it. Change its ConfigMap."},
}

var ruleComment = regexp.MustCompile(`comment "([^"]*)"`)

// Keeper returns where to change a rule that a network plug-in or kube-proxy maintains.
func Keeper(match *pb.FirewallMatch) (remedy string, managed bool) {
	names := slices.Concat([]string{match.GetTable(), match.GetChain()}, match.GetVia())
	if comment := ruleComment.FindStringSubmatch(match.GetRule()); comment != nil {
		names = append(names, comment[1])
	}
	for _, keeper := range keepers {
		if slices.ContainsFunc(names, keeper.names.MatchString) {
			return keeper.remedy, true
		}
	}
	return "", false
}

// IsNftName reports whether nft and a shell both take a text for one name.
func IsNftName(text string) bool { return nftName.MatchString(text) }
