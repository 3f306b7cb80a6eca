package kube_test

import (
	"slices"
	"testing"

	"github.com/probemesh/probemesh/ctl/internal/inventory"
	"github.com/probemesh/probemesh/ctl/internal/inventory/kube"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

func TestRecordsMergeIntoOneHostPerMachine(t *testing.T) {
	documents, err := yamlfile.Parse("f", []byte(`
- {kind: Node, metadata: {name: n1}, spec: {providerID: "metal3://x/host-1/metal-1"}}
- {kind: Machine, metadata: {name: m2}, spec: {infrastructureRef: {kind: Metal3Machine, name: metal-2}}}
- kind: BareMetalHost
  metadata: {name: host-1}
  status: {hardware: {hostname: dhcp-1, nics: [{name: usb0, mac: "00:00:5e:00:53:ff"}, {mac: "00:00:5e:00:53:01"}]}}
- kind: BareMetalHost
  metadata: {name: host-2}
  spec: {consumerRef: {kind: Metal3Machine, name: metal-2}}
  status: {hardware: {hostname: dhcp-2, nics: [{name: usb0, mac: "00:00:5e:00:53:ff"}, {mac: "00:00:5e:00:53:02"}]}}
`))
	if err != nil {
		t.Fatal(err)
	}
	l, err := kube.Read(documents)
	if err != nil {
		t.Fatal(err)
	}
	hosts, err := inventory.MergeHosts(nil, l.Hosts) // The first list would be a spec's.
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, host := range hosts {
		got = append(got, host.Name)
		for _, nic := range host.Nics {
			got = append(got, nic.Mac)
		}
	}
	if want := []string{"n1", "00:00:5e:00:53:01", "dhcp-2", "00:00:5e:00:53:02"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
