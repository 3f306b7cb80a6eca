package names

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

const clusterRanges = "pod and service ranges"

// clusterHost is something within the cluster that no proxy should be asked for.
type clusterHost struct {
	kind  string
	entry string // what would exempt it in NO_PROXY
	urls  []*url.URL
}

func clusterHosts(d *directory) (hosts []clusterHost) {
	ports := proxiedPorts(d.Policy)
	add := func(kind, entry string, samples ...string) {
		host := clusterHost{kind: kind, entry: entry}
		for _, sample := range samples {
			for _, number := range ports {
				host.urls = append(host.urls, &url.URL{Scheme: "https", Host: net.JoinHostPort(sample, number)})
			}
		}
		hosts = append(hosts, host)
	}

	for _, e := range d.Endpoints {
		add("node addresses", e.Masked().String(), e.Addr().String())
	}
	for _, n := range d.Nodes {
		if len(n.Endpoints) > 0 {
			add("node names", n.GetName(), n.GetName())
		}
	}
	for _, vip := range d.Policy.Spec.GetVips() {
		add("virtual IPs", vip, vip)
	}
	for _, r := range d.Policy.Spec.GetClusterRanges() {
		if prefix, err := netip.ParsePrefix(r.GetCidr()); err == nil {
			add(clusterRanges, r.GetCidr(), prefix.Masked().Addr().Next().String(), lastAddr(prefix).String())
		}
	}
	return append(hosts, clusterEndpoints(d)...)
}

// proxiedPorts returns the ports to ask about, since an entry with a port exempts only that port.
func proxiedPorts(policy *plan.Policy) (numbers []string) {
	for _, r := range policy.Ranges {
		if r.Protocol == pb.Protocol_PROTOCOL_TCP {
			numbers = append(numbers, strconv.Itoa(int(r.First)))
		}
	}
	if len(numbers) == 0 {
		return []string{"443"}
	}
	return each.Unique(numbers)
}

// clusterEndpoints returns the cluster's own endpoints, and those that lead to a node, a virtual IP
// or a neighbour of the nodes. Any other may be meant for the proxy.
func clusterEndpoints(d *directory) (hosts []clusterHost) {
	amongNodes := map[string]bool{}
	for _, v := range d.visits() {
		if d.isHeld(v.Addr) || d.onNodeSubnet(v.Addr) || slices.Contains(d.Policy.Spec.GetVips(), v.Addr.String()) {
			amongNodes[strings.ToLower(v.host())] = true
		}
	}
	for _, e := range d.Policy.Spec.GetEndpoints() {
		u, err := url.Parse(e.GetUrl())
		if err != nil || !e.GetOfCluster() && !amongNodes[strings.ToLower(u.Hostname())] {
			continue
		}
		if u.Scheme != "http" {
			u.Scheme = "https"
		}
		hosts = append(hosts, clusterHost{"endpoints", u.Hostname(), []*url.URL{u}})
	}
	return hosts
}

func lastAddr(prefix netip.Prefix) netip.Addr {
	raw := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(raw)
	return addr
}
