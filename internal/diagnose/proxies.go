package diagnose

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

const (
	clusterRanges = "pod and service ranges"
	// mostEntries is how many NO_PROXY entries a remedy spells out.
	mostEntries = 24
)

// target is something within the cluster that no proxy should be asked for.
type target struct {
	kind  string
	entry string // what would exempt it in NO_PROXY
	urls  []*url.URL
}

// interceptingProxies gives one warning to all nodes whose NO_PROXY lacks the same entries.
func interceptingProxies(d *diagnosis) {
	type use struct {
		node *node
		env  *pb.ProxyEnvironment
	}
	var uses []use
	for _, n := range d.Nodes {
		for _, env := range n.GetProxies().GetEnvironments() {
			uses = append(uses, use{n, env})
		}
	}
	for _, group := range each.GroupBy(d.Nodes, func(n *node) string { return strings.Join(n.GetProxies().GetUnread(), "; ") }) {
		if group.Key != "" {
			d.leaveOpen(false, "Not all proxy settings were checked on %s: %s.", nodeList(group.Items), group.Key)
		}
	}
	if len(uses) == 0 {
		return
	}

	type leak struct {
		nodes    []*node
		env      *pb.ProxyEnvironment
		captured []target
	}
	var leaks []leak
	targets := d.clusterTargets()
	for _, alike := range each.GroupBy(uses, func(u use) string { return u.env.String() }) {
		env := alike.Items[0].env
		if captured := capturedBy(env, targets); len(captured) > 0 {
			leaks = append(leaks, leak{each.Map(alike.Items, func(u use) *node { return u.node }), env, captured})
		}
	}
	for _, group := range each.GroupBy(leaks, func(l leak) string { return entryList(l.captured) }) {
		var nodes []*node
		var lines []string
		for _, l := range group.Items {
			nodes, lines = append(nodes, l.nodes...), append(lines, fmt.Sprintf("For %s on %s: %s.", l.env.GetUser(), nodeList(l.nodes), describeProxy(l.env)))
		}
		const mostLines = 8
		if len(lines) > mostLines {
			lines = append(lines[:mostLines], fmt.Sprintf("The JSON report has %s.", words.Count(len(lines)-mostLines, "more setting")))
		}
		kinds := each.Distinct(group.Items[0].captured, func(t target) string { return t.kind })
		finding := &pb.Finding{
			Peers: sortedNames(nodes), Direction: pb.Direction_DIRECTION_EGRESS, Evidence: lines,
			Message: fmt.Sprintf("%s: a proxy would get the traffic to the cluster's %s", nodeList(nodes), words.List(kinds)),
			Remedy:  fmt.Sprintf("Add %s to NO_PROXY there, and restart what reads it.", group.Key),
		}
		if len(finding.GetPeers()) == 1 {
			finding.Node = nodes[0].GetName()
		}
		d.warn(ProxyIntercept, finding)
	}
}

func entryList(targets []target) string {
	entries := each.Distinct(targets, func(t target) string { return t.entry })
	if len(entries) > mostEntries {
		return fmt.Sprintf("%s and %d more", shell.Quote(strings.Join(entries[:mostEntries], ",")), len(entries)-mostEntries)
	}
	return shell.Quote(strings.Join(entries, ","))
}

// capturedBy applies Go's rules. Its releases differ on whether the upper or the lower case of a
// variable wins, so a target must be exempt under both.
func capturedBy(env *pb.ProxyEnvironment, targets []target) []target {
	values := map[string]string{}
	for _, v := range env.GetVariables() {
		values[v.GetName()] = v.GetValue()
	}
	either := func(name string) string { return cmp.Or(values[name], values[strings.ToLower(name)]) }
	choosers := each.Map(each.Distinct([]string{either("NO_PROXY"), cmp.Or(values["no_proxy"], values["NO_PROXY"])}, each.Itself),
		func(exceptions string) func(*url.URL) (*url.URL, error) {
			return (&httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: exceptions}).ProxyFunc()
		})
	// These two add the cluster's ranges to NO_PROXY themselves.
	addsRanges := strings.HasPrefix(env.GetUser(), "k3s") || strings.HasPrefix(env.GetUser(), "rke2")
	return each.Where(targets, func(t target) bool {
		for _, choose := range choosers {
			for _, u := range t.urls {
				if proxy, _ := choose(u); proxy != nil { // It fails only under CGI.
					return t.kind != clusterRanges || !addsRanges
				}
			}
		}
		return false
	})
}

// describeProxy names the variables by the file that sets them.
func describeProxy(env *pb.ProxyEnvironment) string {
	isExceptions := func(v *pb.ProxyVariable) bool { return strings.EqualFold(v.GetName(), "no_proxy") }
	set := each.Where(env.GetVariables(), func(v *pb.ProxyVariable) bool { return v.GetValue() != "" })
	parts := each.Map(each.GroupBy(set, (*pb.ProxyVariable).GetFile), func(file each.Group[string, *pb.ProxyVariable]) string {
		return cmp.Or(file.Key, "its environment") + " sets " + words.List(each.Map(file.Items, func(v *pb.ProxyVariable) string {
			return v.GetName() + pick(isExceptions(v), "", "="+v.GetValue())
		}))
	})
	switch len(each.Distinct(each.Where(set, isExceptions), (*pb.ProxyVariable).GetValue)) {
	case 0:
		parts = append(parts, "NO_PROXY is empty")
	case 2:
		parts = append(parts, "NO_PROXY and no_proxy differ, and programs may read either")
	}
	return strings.Join(parts, "; ")
}

func (d *diagnosis) clusterTargets() (targets []target) {
	// An entry with a port exempts only that port.
	numbers := each.Distinct(each.Where(d.policy.Ranges, func(r port.Range) bool { return r.Protocol != pb.Protocol_PROTOCOL_UDP && r.First != 0 }),
		func(r port.Range) string { return strconv.Itoa(int(r.First)) })
	if len(numbers) == 0 {
		numbers = []string{"443"}
	}
	add := func(kind, entry string, hosts ...string) {
		t := target{kind: kind, entry: entry}
		for _, host := range hosts {
			for _, number := range numbers {
				t.urls = append(t.urls, &url.URL{Scheme: "https", Host: net.JoinHostPort(host, number)})
			}
		}
		targets = append(targets, t)
	}

	for _, e := range d.Endpoints {
		add("node addresses", e.Masked().String(), e.Addr().String())
	}
	for _, n := range each.Where(d.Nodes, func(n *node) bool { return len(n.Endpoints) > 0 }) {
		add("node names", n.GetName(), n.GetName())
	}
	spec := d.policy.Spec
	for _, vip := range spec.GetVips() {
		add("virtual IPs", vip, vip)
	}
	for _, r := range spec.GetClusterRanges() {
		if prefix, err := netip.ParsePrefix(r.GetCidr()); err == nil {
			add(clusterRanges, r.GetCidr(), prefix.Masked().Addr().Next().String(), lastAddr(prefix).String())
		}
	}
	for _, e := range spec.GetEndpoints() {
		if u, err := url.Parse(e.GetUrl()); err == nil && (e.GetOfCluster() || d.amongNodes(u.Hostname())) {
			u.Scheme = pick(u.Scheme == "http", "http", "https")
			targets = append(targets, target{"endpoints", u.Hostname(), []*url.URL{u}})
		}
	}
	return targets
}

// amongNodes reports whether a host is, or resolves to, a node, a virtual IP or a neighbour of the nodes.
// Any other may be meant for the proxy.
func (d *diagnosis) amongNodes(host string) bool {
	return slices.ContainsFunc(d.visits, func(v *visit) bool {
		return strings.EqualFold(v.target.Host, host) &&
			(len(d.holders[v.addr]) > 0 || d.onNodeSubnet(v.addr) || slices.Contains(d.policy.Spec.GetVips(), v.addr.String()))
	})
}

func lastAddr(prefix netip.Prefix) netip.Addr {
	raw := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}
