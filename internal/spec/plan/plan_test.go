package plan_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/spec/plan"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

var host, nic, link = fixture.Host, fixture.NIC, fixture.Link

// pairs plans for hosts whose every route leaves by the interface that defaults gives, and returns
// lines such as "10.0.0.1>10.0.0.2", then "left out 10.0.0.9/24 REASON".
func pairs(t interface{ Fatal(...any) }, hosts []*pb.Host, request *pb.Request, defaults map[string]string) []string {
	draft, err := fixture.Draft(fixture.Nodes(hosts), request)
	if err != nil {
		t.Fatal(err)
	}
	questions := draft.Questions()
	planned, err := draft.Finish(func(node string, source, destination netip.Addr) *pb.Hop {
		asked := slices.ContainsFunc(questions, func(q plan.Question) bool { return q.Source == source && slices.Contains(q.Destinations, destination) })
		if !asked || defaults[node] == "" {
			return &pb.Hop{Error: pb.RouteError_ROUTE_ERROR_NO_ROUTE}
		}
		return &pb.Hop{NextHop: &pb.NextHop{Interface: defaults[node]}}
	}, nil)
	if err != nil {
		t.Fatal(err)
	}

	addr := func(position uint32) netip.Addr {
		return netip.MustParsePrefix(planned.Endpoints[position].GetPrefix()).Addr()
	}
	var lines []string
	for _, row := range planned.Rows {
		for destination := range spans.Set(row.GetDestinations()).All() {
			lines = append(lines, fmt.Sprintf("%s>%s", addr(row.GetSource()), addr(destination)))
		}
	}
	for _, x := range planned.Exclusions {
		lines = append(lines, x.GetEndpoint().GetPrefix()+" "+strings.TrimPrefix(x.GetReason().String(), "EXCLUSION_REASON_"))
	}
	return lines
}

func under(master uint32, member *pb.Link) *pb.Link {
	member.Master = master
	return member
}

func TestPairing(t *testing.T) {
	const bridge, bond, veth = pb.LinkKind_LINK_KIND_BRIDGE, pb.LinkKind_LINK_KIND_BOND, pb.LinkKind_LINK_KIND_VETH
	tentative := nic("eth0", "10.0.0.1/24", "2001:db8::1/64")
	tentative.Addresses[1].Flags = []pb.AddressFlag{pb.AddressFlag_ADDRESS_FLAG_TENTATIVE}
	twoNetworks := func() []*pb.Host {
		return []*pb.Host{host("a", nic("eth0", "10.0.0.1/24"), nic("eth1", "10.1.0.1/24")), host("b", nic("eth0", "10.0.0.2/24"), nic("eth1", "10.1.0.2/24"))}
	}
	racks := func() []*pb.Host {
		return []*pb.Host{host("a", nic("mgmt", "10.0.0.1/24"), nic("eth0", "10.1.1.1/24")), host("b", nic("mgmt", "10.0.0.2/24"), nic("eth0", "10.1.2.1/24"))}
	}
	mgmt := []string{"10.0.0.1>10.0.0.2", "10.0.0.2>10.0.0.1"}

	for name, c := range map[string]struct {
		hosts    []*pb.Host
		request  *pb.Request
		defaults map[string]string
		want     []string
	}{
		"subnets keep to themselves": {
			hosts: twoNetworks(), defaults: map[string]string{"a": "eth0", "b": "eth0"},
			want: append(mgmt, "10.1.0.1>10.1.0.2", "10.1.0.2>10.1.0.1"),
		},
		"all addresses": {
			hosts:   []*pb.Host{host("a", nic("eth0", "10.0.0.1/24", "2001:db8::1/64")), host("b", nic("eth0", "10.0.0.2/24"), nic("eth1", "10.1.0.2/24"))},
			request: &pb.Request{AllAddresses: true},
			want:    []string{"10.0.0.1>10.0.0.2", "10.0.0.1>10.1.0.2", "10.0.0.2>10.0.0.1", "10.1.0.2>10.0.0.1", "2001:db8::1/64 NO_PEER"},
		},
		"one interface": {
			hosts: twoNetworks(), request: &pb.Request{Interfaces: []string{"eth0"}},
			want: append(mgmt, "10.1.0.1/24 NOT_SELECTED", "10.1.0.2/24 NOT_SELECTED"),
		},
		"routed racks": {
			hosts: racks(), defaults: map[string]string{"a": "eth0", "b": "eth0"},
			want: append(mgmt, "10.1.1.1>10.1.2.1", "10.1.2.1>10.1.1.1"),
		},
		"a private network that one node has": {
			hosts:    []*pb.Host{host("a", nic("eth0", "10.1.1.1/24"), nic("storage", "10.9.0.1/24")), host("b", nic("eth0", "10.1.2.1/24"))},
			defaults: map[string]string{"a": "eth0", "b": "eth0"},
			want:     []string{"10.1.1.1>10.1.2.1", "10.1.2.1>10.1.1.1", "10.9.0.1/24 NO_PEER"},
		},
		"a missing way back is still a path": {
			hosts: racks(), defaults: map[string]string{"a": "eth0"},
			want: append(mgmt, "10.1.1.1>10.1.2.1", "10.1.2.1>10.1.1.1"),
		},
		"racks that nobody routes to are no paths": {
			hosts: racks(), want: append(mgmt, "10.1.1.1/24 NO_PEER", "10.1.2.1/24 NO_PEER"),
		},
		"unless their network is required": {
			hosts: racks(), request: &pb.Request{Networks: []string{"10.1.0.0/16"}},
			want: []string{"10.1.1.1>10.1.2.1", "10.1.2.1>10.1.1.1", "10.0.0.1/24 NOT_SELECTED", "10.0.0.2/24 NOT_SELECTED"},
		},
		"a floating address": {
			hosts: []*pb.Host{host("a", nic("eth0", "10.0.0.1/24", "10.0.0.100/32")), host("b", nic("eth0", "10.0.0.2/24"))},
			want:  []string{"10.0.0.1>10.0.0.2", "10.0.0.100>10.0.0.2", "10.0.0.2>10.0.0.1", "10.0.0.2>10.0.0.100"},
		},
		"an address private to each node": {
			hosts: []*pb.Host{host("a", nic("eth0", "10.0.0.1/24", "fd69::2/125")), host("b", nic("eth0", "10.0.0.2/24", "fd69::2/125"))},
			want:  append(mgmt, "fd69::2/125 SHARED", "fd69::2/125 SHARED"),
		},
		"a duplicate that a third node sees": {
			hosts: []*pb.Host{host("a", nic("eth0", "10.0.0.1/24")), host("b", nic("eth0", "10.0.0.2/24")), host("c", nic("eth0", "10.0.0.2/24"))},
			want:  []string{"10.0.0.1>10.0.0.2", "10.0.0.1>10.0.0.2", "10.0.0.2>10.0.0.1", "10.0.0.2>10.0.0.1"},
		},
		"devices are known by what they are": {
			hosts: []*pb.Host{
				host("a", link(bridge, "docker0", "10.0.0.1/24"), under(1, link(bond, "bond0")), under(2, nic("eth0")), link(pb.LinkKind_LINK_KIND_TUNNEL, "eth1", "10.2.0.1/24")),
				host("b", nic("eth0", "10.0.0.2/24"), link(bridge, "br0", "10.3.0.1/24"), under(2, link(veth, "eth1"))),
			},
			want: append(mgmt, "10.2.0.1/24 INTERNAL_DEVICE", "10.3.0.1/24 INTERNAL_DEVICE"),
		},
		"an overlay, by name": {
			hosts: []*pb.Host{
				host("a", link(pb.LinkKind_LINK_KIND_TUNNEL, "wg0", "10.0.0.1/24")), host("b", link(pb.LinkKind_LINK_KIND_TUNNEL, "wg0", "10.0.0.2/24")),
			},
			request: &pb.Request{Interfaces: []string{"wg0"}}, want: mgmt,
		},
		"link-local and tentative addresses": {
			hosts: []*pb.Host{host("a", tentative), host("b", nic("eth0", "10.0.0.2/24", "169.254.0.2/29", "fe80::2/64"))},
			want:  append(mgmt, "2001:db8::1/64 UNUSABLE"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, pairs(t, c.hosts, c.request, c.defaults)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

// However hosts are addressed and routed, each gets a path to each other, once.
func TestNoPairOfNodesIsLeftEmpty(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var hosts []*pb.Host
		defaults := map[string]string{}
		for k := range rapid.IntRange(2, 5).Draw(t, "hosts") {
			var links []*pb.Link
			for i, subnet := range rapid.SliceOfNDistinct(rapid.IntRange(0, 4), 1, 3, rapid.ID).Draw(t, "subnets") {
				bits := rapid.SampledFrom([]int{16, 24, 32}).Draw(t, "bits")
				links = append(links, nic(fmt.Sprint("eth", i), fmt.Sprintf("10.0.%d.%d/%d", subnet, k+1, bits)))
			}
			hosts = append(hosts, host(fmt.Sprint(k+1), links...))
			defaults[fmt.Sprint(k+1)] = rapid.SampledFrom([]string{"", "eth0", "eth1"}).Draw(t, "default")
		}
		lines := each.Where(pairs(t, hosts, nil, defaults), func(line string) bool { return strings.Contains(line, ">") })
		nodePairs := each.Distinct(lines, func(line string) [2]byte { return [2]byte{line[strings.Index(line, ">")-1], line[len(line)-1]} })
		if n := len(hosts); len(nodePairs) != n*(n-1) || len(slices.Compact(slices.Sorted(slices.Values(lines)))) != len(lines) {
			t.Fatalf("paths: %v", lines)
		}
	})
}

func TestUnknownInterfaceIsAnError(t *testing.T) {
	for want, request := range map[string]*pb.Request{
		`no node has an interface "eht0"`:              {Interfaces: []string{"eht0"}},
		`n1 has no interface "eht0"; name one of eth0`: {Pair: &pb.Pair{Source: "n1", SourceInterface: "eht0", Destination: "n2"}},
	} {
		if _, err := fixture.Run(fixture.Flat(2), request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
