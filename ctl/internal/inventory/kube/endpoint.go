package kube

import (
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/probemesh/probemesh/ctl/internal/inventory/listing"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// endpoint is a TCP service that nodes must reach.
type endpoint struct {
	at        yamlfile.Value
	what      string // the field, for remarks
	address   string // a host, with or without a port, or a URL
	port      uint16 // where the address has none
	from      string
	ofCluster bool
	api       bool // It is the Kubernetes API.
	floats    bool // if it is an IP address that no record has, it is a virtual one
}

func (r *reader) addEndpoint(e endpoint) {
	if e.address == "" && (e.at.IsScalar() || !e.at.Present()) {
		return
	}
	host, port, ok := splitEndpoint(e.address, e.port)
	addr, _ := netip.ParseAddr(host)
	switch {
	case !ok:
		r.remark(e.at, "%s does not give a host and port, so it is not checked", e.what)
		return
	case isLocalhost(host), addr.IsValid() && !addr.IsGlobalUnicast():
		r.remark(e.at, "%s is local to each node, so it is not checked", e.what)
		return
	case e.floats && addr.IsValid():
		r.VIPs = appendNew(r.VIPs, host)
	}
	url := "tcp://" + net.JoinHostPort(host, strconv.Itoa(int(port)))
	if !slices.ContainsFunc(r.Endpoints, func(x *pb.ExternalEndpoint) bool { return x.Url == url && x.From[0] == e.from }) {
		r.Endpoints = append(r.Endpoints, &pb.ExternalEndpoint{
			From: []string{e.from}, Url: url, OfCluster: e.ofCluster, KubernetesApi: e.api, Origin: r.origin(e.at),
		})
	}
}

var dnsName = regexp.MustCompile(`^([a-z0-9][a-z0-9_-]*\.)*[a-z0-9-]*[a-z][a-z0-9-]*\.?$`)

// splitEndpoint keeps only the host and port, since a URL may carry credentials.
func splitEndpoint(text string, usual uint16) (host string, port uint16, ok bool) {
	if _, rest, isURL := strings.Cut(text, "://"); isURL {
		text = rest
	}
	at := strings.LastIndex(text, "@")
	if strings.ContainsAny(text[:at+1], "?#") { // Either side of the "@" may be the secret.
		return "", 0, false
	}
	text = text[at+1:]
	text = text[:strings.IndexAny(text+"/", "/?#")]
	host, port = strings.Trim(text, "[]"), usual
	if name, digits, err := net.SplitHostPort(text); err == nil {
		number, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || number == 0 {
			return "", 0, false
		}
		host, port = name, uint16(number)
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Unmap().String(), port, addr.Zone() == ""
	}
	host = strings.ToLower(host)
	return host, port, dnsName.MatchString(host)
}

// dropHeldVIPs keeps a node's own address from being left out because an endpoint points at it,
// as that of a cluster with one control plane node often does.
func (r *reader) dropHeldVIPs() {
	r.VIPs = slices.DeleteFunc(r.VIPs, func(vip string) bool {
		return slices.ContainsFunc(r.Hosts, func(h listing.Host) bool { return slices.Contains(h.Addresses, vip) })
	})
}
