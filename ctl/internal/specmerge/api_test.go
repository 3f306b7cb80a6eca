package specmerge

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

func TestInventoriesMakeTheAPIAnEndpoint(t *testing.T) {
	const ready, vip = "https://192.0.2.100:6443/readyz", "192.0.2.100"
	const hosts = "[kube_control_plane]\ncp1 ip=192.0.2.1\n[all:vars]\n"
	const openShift = "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: c}\nplatform:\n  vsphere:\n    apiVIPs: [192.0.2.100]\n"
	for name, c := range map[string]struct {
		inventory      string
		urls, presumed []string
	}{
		"kube-vip":              {hosts + "kube_vip_enabled=true\nkube_vip_controlplane_enabled=true\nkube_vip_address=" + vip, []string{ready}, nil},
		"kube-vip for Services": {hosts + "kube_vip_enabled=true\nkube_vip_address=" + vip, nil, nil},
		"k3s":                   {hosts + "apiserver_endpoint=" + vip, []string{ready}, []string{vip}},
		"OpenShift":             {openShift, []string{ready, "tls://192.0.2.100:22623"}, nil},
		"OpenShift's own":       {openShift + "    loadBalancer: {type: UserManaged}\n", []string{ready, "tls://192.0.2.100:22623"}, []string{vip}},
		"k0s": {"apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nspec:\n  network:\n    controlPlaneLoadBalancing:\n" +
			"      enabled: true\n      keepalived: {vrrpInstances: [{virtualIPs: [192.0.2.100/24]}]}\n", []string{ready}, nil},
	} {
		gathered, err := Files{Inventories: []string{"-"}, Narrowed: true}.Read(strings.NewReader(c.inventory))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		s := gathered.Spec
		urls := each.Map(s.GetEndpoints(), (*pb.ExternalEndpoint).GetUrl)
		if !slices.Equal(urls, c.urls) || !slices.Equal(s.GetVips(), []string{vip}) || !slices.Equal(s.GetPresumedVips(), c.presumed) {
			t.Errorf("%s: got the endpoints %v and the virtual IPs %v, of which %v are presumed", name, urls, s.GetVips(), s.GetPresumedVips())
		}
	}
}
