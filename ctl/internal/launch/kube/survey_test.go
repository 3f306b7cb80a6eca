package kube

import (
	"fmt"
	"strings"
	"testing"
)

func TestTheDNSServiceIsFoundBehindACacheOnTheNode(t *testing.T) {
	service := func(name, label, address string, port int) string {
		return fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"k8s-app": %q}}, "spec": {"clusterIPs": [%q], "ports": [{"port": %d}]}}`, name, label, address, port)
	}
	renamed, usual := service("coredns", "kube-dns", "198.19.64.3", 53), service("kube-dns", "", "198.19.64.10", 53)
	others := service("a-headless", "kube-dns", "None", 53) + "," + service("a-metrics", "kube-dns", "198.19.64.4", 9153) + "," + service("a-server", "", "198.19.64.5", 53)
	for want, services := range map[string][]string{
		"coredns":  {others, renamed},
		"dns":      {others, service("dns", "coredns", "198.19.64.3", 53)},
		"kube-dns": {renamed, usual, service("kube-dns-upstream", "kube-dns", "198.19.64.11", 53)},
		"":         {others},
	} {
		client := clientOf(t, map[string]string{pathOf(core, "kube-system", "services"): `{"items": [` + strings.Join(services, ",") + `]}`})
		found, err := client.dnsService(t.Context(), []string{"192.0.2.53"})
		var got string
		if found != nil {
			got = found.Name
		}
		if err != nil || got != want {
			t.Errorf("got %q, %v, want %q", got, err, want)
		}
	}
}

func TestTheDomainIsNotThatOfAnOuterCluster(t *testing.T) {
	search := []string{"team.svc.inner.test", "svc.inner.test", "inner.test", "team.svc.cluster.local"}
	if got := clusterDomain(search, "team"); got != "inner.test" {
		t.Errorf("got %q", got)
	}
}
