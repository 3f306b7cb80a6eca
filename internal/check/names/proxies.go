package names

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// proxyUse is one program's proxy settings, on the nodes that have them alike.
type proxyUse struct {
	env     *pb.ProxyEnvironment
	nodes   []*evidence.Node
	proxied []clusterHost
}

// interceptingProxies gives one warning to all nodes whose NO_PROXY lacks the same entries.
func interceptingProxies(c *check.Case) (found []*finding.Finding) {
	uses := proxyUses(c)
	if len(uses) == 0 {
		return nil
	}
	hosts := clusterHosts(readDirectory(c))
	for _, use := range uses {
		use.proxied = proxiedBy(use.env, hosts)
	}
	leaking := each.Where(uses, func(use *proxyUse) bool { return len(use.proxied) > 0 })
	for _, alike := range each.GroupBy(leaking, (*proxyUse).missingEntries) {
		found = append(found, proxyFinding(alike.Items, alike.Key))
	}
	return found
}

func proxyUses(c *check.Case) (uses []*proxyUse) {
	bySettings := map[string]*proxyUse{}
	for _, n := range c.Nodes {
		for _, env := range n.GetProxies().GetEnvironments() {
			settings := env.String()
			if bySettings[settings] == nil {
				bySettings[settings] = &proxyUse{env: env}
				uses = append(uses, bySettings[settings])
			}
			bySettings[settings].nodes = append(bySettings[settings].nodes, n)
		}
	}
	return uses
}

// proxiedBy applies Go's rules. Its releases differ on whether the upper or the lower case of a
// variable wins, so a host must be exempt under both.
func proxiedBy(env *pb.ProxyEnvironment, hosts []clusterHost) []clusterHost {
	values := map[string]string{}
	for _, v := range env.GetVariables() {
		values[v.GetName()] = v.GetValue()
	}
	either := func(name string) string { return cmp.Or(values[name], values[strings.ToLower(name)]) }
	var choosers []func(*url.URL) (*url.URL, error)
	for _, exceptions := range each.Unique([]string{either("NO_PROXY"), cmp.Or(values["no_proxy"], values["NO_PROXY"])}) {
		config := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: exceptions}
		choosers = append(choosers, config.ProxyFunc())
	}
	proxied := func(u *url.URL) bool {
		for _, choose := range choosers {
			if proxy, _ := choose(u); proxy != nil { // It fails only under CGI.
				return true
			}
		}
		return false
	}
	// These two add the cluster's ranges to NO_PROXY themselves.
	addsRanges := strings.HasPrefix(env.GetUser(), "k3s") || strings.HasPrefix(env.GetUser(), "rke2")
	return each.Where(hosts, func(h clusterHost) bool {
		exempt := addsRanges && h.kind == clusterRanges
		return !exempt && slices.ContainsFunc(h.urls, proxied)
	})
}

func proxyFinding(uses []*proxyUse, missing string) *finding.Finding {
	const mostLines = 8
	var nodes []*evidence.Node
	var lines []string
	for _, use := range uses {
		nodes = append(nodes, use.nodes...)
		lines = append(lines, fmt.Sprintf("For %s on %s: %s.", use.env.GetUser(), say.Nodes(use.nodes), describeProxy(use.env)))
	}
	if len(lines) > mostLines {
		lines = append(lines[:mostLines], fmt.Sprintf("The JSON report has %s.", words.Count(len(lines)-mostLines, "more setting")))
	}
	kinds := each.Distinct(uses[0].proxied, func(h clusterHost) string { return h.kind })
	return &finding.Finding{
		Code: finding.ProxyIntercept, Where: among(nodes).Egress(), Harmless: true, Evidence: lines,
		Message: fmt.Sprintf("%s: a proxy would get the traffic to the cluster's %s", say.Nodes(nodes), words.List(kinds)),
		Remedy:  fmt.Sprintf("Add %s to NO_PROXY there, and restart what reads it.", missing),
	}
}

func (use *proxyUse) missingEntries() string {
	const mostEntries = 24
	entries := each.Distinct(use.proxied, func(h clusterHost) string { return h.entry })
	list := shell.Quote(strings.Join(each.AtMost(mostEntries, entries), ","))
	if len(entries) > mostEntries {
		return fmt.Sprintf("%s and %d more", list, len(entries)-mostEntries)
	}
	return list
}

// describeProxy names the variables by the file that sets them.
func describeProxy(env *pb.ProxyEnvironment) string {
	var parts []string
	exceptions := map[string]bool{}
	set := each.Where(env.GetVariables(), func(v *pb.ProxyVariable) bool { return v.GetValue() != "" })
	for _, file := range each.GroupBy(set, (*pb.ProxyVariable).GetFile) {
		var settings []string
		for _, v := range file.Items {
			if strings.EqualFold(v.GetName(), "no_proxy") {
				settings, exceptions[v.GetValue()] = append(settings, v.GetName()), true
			} else {
				settings = append(settings, v.GetName()+"="+v.GetValue())
			}
		}
		parts = append(parts, cmp.Or(file.Key, "its environment")+" sets "+words.List(settings))
	}
	switch len(exceptions) {
	case 0:
		parts = append(parts, "NO_PROXY is empty")
	case 2:
		parts = append(parts, "NO_PROXY and no_proxy differ, and programs may read either")
	}
	return strings.Join(parts, "; ")
}

func unreadProxies(c *check.Case) (caveats []check.Caveat) {
	for _, unread := range each.GroupBy(c.Nodes, func(n *evidence.Node) string { return strings.Join(n.GetProxies().GetUnread(), "; ") }) {
		if unread.Key != "" {
			caveats = append(caveats, check.Note("Not all proxy settings were checked on %s: %s.", say.Nodes(unread.Items), unread.Key))
		}
	}
	return caveats
}
