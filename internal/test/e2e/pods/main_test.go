package pods

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/test/lab"
	"github.com/probemesh/probemesh/internal/test/lab/kubeapi"
)

func TestMain(m *testing.M) { lab.Main(m) }

var bothDepths = flag.Bool("both-depths", false, "check every network, both from the hosts' side and with probe pods")

// depth is how a pod network is checked.
type depth string

const (
	fromHosts depth = "hosts"
	withPods  depth = "kube"
)

// network is three plain nodes with a pod each.
type network struct {
	*lab.Lab
	t     *testing.T
	depth depth
	pods  lab.Pods
	// What the spec says.
	profile, state string
	ranges         []string
	// prepare changes the stand-in for the API, if there is one.
	prepare func(*kubeapi.API, map[int]*kubeapi.Node)
	ctl     func() lab.Ctl
}

func newNetwork(t *testing.T, d depth) *network {
	t.Helper()
	return &network{Lab: lab.NewPlain(t, 3), t: t, depth: d, state: "joined", ranges: []string{lab.PodNetwork}}
}

func (n *network) bridged() { n.pods, n.profile = n.BridgedPods(1, 2, 3), "flannel" }
func (n *network) routed()  { n.pods, n.profile = n.RoutedPods(1, 2, 3), "calico-bgp" }

// nft loads one table of the family inet.
func (n *network) nft(k int, chains string) {
	n.t.Helper()
	lab.Need(n.t, "nft")
	n.Node(k).Nft("table inet site {\n" + chains + "\n}")
}

// ip runs commands of iproute2 on a node.
func (n *network) ip(k int, commands ...string) {
	n.t.Helper()
	lab.Need(n.t, "ip")
	for _, command := range commands {
		n.Node(k).Must("ip", strings.Fields(command)...)
	}
}

// run may be called again, and finds the same agents or API.
func (n *network) run(args ...string) lab.Result {
	n.t.Helper()
	if n.depth == withPods {
		if n.ctl == nil {
			api := kubeapi.Start(n.Lab)
			if nodes := api.AddPlainNodes(n.pods); n.prepare != nil {
				n.prepare(api, nodes)
			}
			n.ctl = api.Ctl
		}
		return n.ctl().Run("check", args...)
	}
	if n.ctl == nil {
		n.StartMesh()
		n.ctl = n.Ctl
	}
	spec := fmt.Sprintf("version: 1\nnetworks: [%s]\npodRanges: [%s]\nprofiles: [%s]\nnodes:\n", lab.DataNetwork, `"`+strings.Join(n.ranges, `", "`)+`"`, n.profile)
	for _, node := range n.Nodes() {
		spec += fmt.Sprintf("  - {name: %s, state: %s}\n", node.Name, n.state)
	}
	return n.ctl().Run("check", append([]string{"-f", n.WriteFile("spec.yaml", spec)}, args...)...)
}

func (n *network) check(args ...string) lab.Report {
	n.t.Helper()
	return n.run(append(args, "-o", "json")...).Report()
}

// atDepths runs a test at the depths that it names, or under -both-depths at the further ones too.
func atDepths(t *testing.T, name string, usual, further []depth, test func(*network)) {
	t.Helper()
	if *bothDepths {
		usual = slices.Concat(usual, further)
	}
	for _, d := range usual {
		t.Run(name+" by "+string(d), func(t *testing.T) { test(newNetwork(t, d)) })
	}
}

var (
	hosts = []depth{fromHosts}
	kube  = []depth{withPods}
	both  = []depth{fromHosts, withPods}
)

func podPaths(report lab.Report, verdict pb.Verdict) (paths int) {
	for _, v := range report.GetPodVerdicts() {
		if v.GetVerdict() == verdict {
			paths += spans.Set(v.GetDestinations()).Len()
		}
	}
	return paths
}

func (n *network) wantNote(report lab.Report, text string) {
	n.t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) }) {
		n.t.Errorf("no note has %q:\n%s", text, report)
	}
}
