package install_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/port"
	"github.com/probemesh/probemesh/internal/model/topology"
	"github.com/probemesh/probemesh/internal/spec"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

// change is done to each of three hosts, which are numbered from 1. The first is the control plane.
type change func(k int, host *pb.Host)

func on(which int, do change) change {
	return func(k int, host *pb.Host) {
		if k == which {
			do(k, host)
		}
	}
}

func butOn(which int, do change) change {
	return func(k int, host *pb.Host) {
		if k != which {
			do(k, host)
		}
	}
}

func declared(state pb.NodeState) change {
	return func(_ int, host *pb.Host) { host.State, host.StateDeclared = state, true }
}

var candidates, joined = declared(pb.NodeState_NODE_STATE_CANDIDATE), declared(pb.NodeState_NODE_STATE_JOINED)

func address(format string, flags ...pb.AddressFlag) change {
	return func(k int, host *pb.Host) {
		host.Links[0].Addresses = append(host.Links[0].Addresses, &pb.Address{Prefix: fmt.Sprintf(format, k), Flags: flags})
	}
}

func route(to, gateway string, advertised bool) change {
	return func(_ int, host *pb.Host) {
		host.Routes = append(host.Routes, &pb.Route{
			Destination: to, Table: topology.MainTable, Type: "unicast", Advertised: advertised, NextHops: []*pb.NextHop{{Interface: "eth0", Gateway: gateway}},
		})
	}
}

func run(t *testing.T, text string, changes ...change) *pb.Report {
	t.Helper()
	s, err := spec.Load("-", strings.NewReader("{version: 1, "+text+"}"))
	if err != nil {
		t.Fatal(err)
	}
	hosts := fixture.Flat(3)
	hosts[0].Roles = []string{"control-plane"}
	for i, host := range hosts {
		for _, do := range changes {
			do(i+1, host)
		}
	}
	report, err := fixture.Run(hosts, &pb.Request{Spec: s})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func want(t *testing.T, name string, report *pb.Report, findings ...string) {
	t.Helper()
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range report.GetFindings() {
		severity := strings.ToLower(strings.TrimPrefix(f.GetSeverity().String(), "SEVERITY_"))
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(severity, f.GetCode(), f.GetNode(), strings.Join(f.GetPeers(), " "))), " "))
	}
	if !slices.Equal(got, findings) {
		t.Errorf("%s: got %q, want %q\n%v", name, got, findings, report.GetFindings())
	}
}

func TestTakenPorts(t *testing.T) {
	listening := func(number uint16, report *pb.Report) *pb.Report {
		report.Nodes[2].Ports = []*pb.PortState{{Port: port.TCP(number).Proto(), Listeners: []string{"0.0.0.0"}}}
		return report
	}
	want(t, "a candidate", listening(179, run(t, "profiles: calico-bgp", candidates)), "error port-taken n3")
	want(t, "a guessed candidate", listening(179, run(t, "profiles: calico-bgp")))
	want(t, "a joined node", listening(179, run(t, "profiles: calico-bgp", joined)))
	want(t, "the user's own port", listening(22, run(t, "rules: [{from: all, to: all, ports: [22]}]", candidates)))
	want(t, "another role's port", listening(2380, run(t, "profiles: etcd", candidates)))
	want(t, "a service beside Kubernetes", listening(8301, run(t, "profiles: [flannel, consul]", candidates)))

	device := func(protocol string, up bool) change {
		return on(3, func(_ int, host *pb.Host) {
			link := fixture.Link(pb.LinkKind_LINK_KIND_TUNNEL, "old0")
			link.Index, link.Up, link.Mtu, link.Tunnel = 2, up, 1450, &pb.Tunnel{Protocol: protocol}
			host.Links = append(host.Links, link)
		})
	}
	want(t, "another plug-in's device", run(t, "profiles: cilium", candidates, device("8472/vxlan", true)), "error port-taken n3")
	want(t, "a device of its own kind", run(t, "profiles: flannel", candidates, device("8472/vxlan", true)), "warning port-taken n3")
	want(t, "a device that is down", run(t, "profiles: cilium", candidates, device("8472/vxlan", false)))
	want(t, "a device on another port", run(t, "profiles: cilium", candidates, device("4789/vxlan", true)))
}

func TestClones(t *testing.T) {
	hostname := butOn(1, func(_ int, host *pb.Host) { host.Hostname = &pb.Identifier{Value: "clone", Keeper: host.GetName()} })
	machineID := butOn(1, func(_ int, host *pb.Host) { host.MachineId = &pb.Identifier{Value: "hash", Keeper: host.GetName()} })
	containers := func(_ int, host *pb.Host) {
		host.Hostname, host.MachineId = &pb.Identifier{Value: "one", Keeper: "a"}, &pb.Identifier{Value: "hash", Keeper: "b"}
	}
	want(t, "both", run(t, "profiles: flannel", hostname, machineID), "error name-conflict n2 n3")
	want(t, "the machine-id", run(t, "profiles: flannel", machineID), "warning name-conflict n2 n3")
	want(t, "joined by other names", run(t, "profiles: flannel", hostname, joined), "warning name-conflict n2 n3")
	want(t, "no Kubernetes", run(t, "profiles: swarm", hostname), "warning name-conflict n2 n3")
	want(t, "containers", run(t, "profiles: flannel", containers))
}

func TestFamilies(t *testing.T) {
	const dual = "profiles: flannel, podRanges: [10.244.0.0/16, 'fd00:244::/56']"
	ipv6 := address("fd00:20::%d/64")
	want(t, "the ranges and the peers", run(t, dual, butOn(3, ipv6)), "error address-missing n3")
	want(t, "the ranges alone", run(t, dual), "warning address-missing n1 n2 n3")
	want(t, "the peers alone", run(t, "profiles: flannel", butOn(3, ipv6)), "warning address-missing n3")
	want(t, "all have it", run(t, dual, ipv6))
	want(t, "one peer", run(t, "profiles: flannel", on(1, ipv6)))
	want(t, "IPv4 ranges", run(t, "profiles: flannel, podRanges: [10.244.0.0/16]", butOn(3, ipv6)))
	want(t, "IPv4 is declared", run(t, "profiles: flannel, nodes: [{name: n1, address: 10.20.0.1}]", butOn(3, ipv6)))
}

func TestHostGateways(t *testing.T) {
	elsewhere := on(3, func(_ int, host *pb.Host) { host.Links[0].Addresses[0].Prefix = "10.30.0.3/16" })
	want(t, "a router", run(t, "profiles: flannel-host-gw", elsewhere, route("0.0.0.0/0", "192.0.2.1", false)), "error route-conflict n3")
	want(t, "two subnets on one segment", run(t, "profiles: flannel-host-gw", elsewhere, route("10.0.0.0/8", "", false)))
	want(t, "a tunnel", run(t, "profiles: flannel", elsewhere))
	want(t, "one subnet", run(t, "profiles: flannel-host-gw"))
}

func TestServiceRoutes(t *testing.T) {
	const services = "profiles: flannel, serviceRanges: [10.96.0.0/12]"
	usual := butOn(3, route("0.0.0.0/0", "10.20.0.254", false))
	want(t, "none", run(t, services, usual), "warning route-conflict n3")
	want(t, "one for the range", run(t, services, usual, on(3, route("10.96.0.0/12", "", false))))
	want(t, "a cluster that runs", run(t, services, usual, joined))
}

func TestAdvertisedDefaults(t *testing.T) {
	acceptRA := func(value uint32) change { return func(_ int, host *pb.Host) { host.Links[0].AcceptRa = value } }
	const ipv6Cluster = "profiles: flannel, networks: ['fd00::/16']"
	routed, advertised := address("fd00:%d::1/64"), route("::/0", "fe80::1", true)
	want(t, "the way to its peers", run(t, ipv6Cluster, routed, advertised, acceptRA(1)), "error route-conflict n1 n2 n3")
	want(t, "the way out", run(t, ipv6Cluster, address("fd00::%d/64"), advertised, on(2, acceptRA(1))), "warning route-conflict n2")
	want(t, "accept_ra=2", run(t, ipv6Cluster, routed, advertised, acceptRA(2)))
	want(t, "a network manager's", run(t, ipv6Cluster, routed, advertised, acceptRA(0)))
	want(t, "a static one beside it", run(t, ipv6Cluster, routed, advertised, route("::/0", "fe80::2", false), acceptRA(1)))
	want(t, "an IPv4 cluster", run(t, "profiles: flannel", address("fd00::%d/64", pb.AddressFlag_ADDRESS_FLAG_DYNAMIC), advertised, acceptRA(1)))
}
