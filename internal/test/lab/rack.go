package lab

import (
	"fmt"
	"slices"
	"testing"
)

// The networks of the ready-made nodes, from the ranges for documentation and benchmarks.
const (
	MgmtNetwork   = "192.0.2.0/24"
	DataNetwork   = "198.51.100.0/24"
	Mgmt6Network  = "2001:db8:0:1::/64"
	Data6Network  = "2001:db8:0:2::/64"
	RoutedNetwork = "198.18.0.0/16"
)

// Mgmt returns node k's address in MgmtNetwork.
func Mgmt(k int) string { return fmt.Sprintf("192.0.2.%d", k) }

// Data returns node k's address in DataNetwork.
func Data(k int) string { return fmt.Sprintf("198.51.100.%d", k) }

// Mgmt6 returns node k's address in Mgmt6Network.
func Mgmt6(k int) string { return fmt.Sprintf("2001:db8:0:1::%d", k) }

// Data6 returns node k's address in Data6Network.
func Data6(k int) string { return fmt.Sprintf("2001:db8:0:2::%d", k) }

// Routed returns node k's address in RoutedNetwork, where each node has a /24 to itself.
func Routed(k int) string { return fmt.Sprintf("198.18.%d.1", k) }

// Gateway returns the router's address in the subnet of Routed(k).
func Gateway(k int) string { return fmt.Sprintf("198.18.%d.254", k) }

func nodeName(k int) string { return fmt.Sprintf("n%d", k) }

// NewNode adds the host nK, with no cable yet. A node is a host that StartMesh runs an agent on.
func (l *Lab) NewNode(k int) *Host {
	l.t.Helper()
	node := l.NewHost(nodeName(k))
	l.nodes = append(l.nodes, node)
	return node
}

// Node returns the node nK.
func (l *Lab) Node(k int) *Host {
	l.t.Helper()
	i := slices.IndexFunc(l.nodes, func(node *Host) bool { return node.Name == nodeName(k) })
	if i < 0 {
		l.t.Fatalf("the lab has no node %s", nodeName(k))
	}
	return l.nodes[i]
}

// Nodes returns the nodes in the order in which they were added.
func (l *Lab) Nodes() []*Host { return slices.Clone(l.nodes) }

// Managed adds a node that has only mgmt0, at Mgmt(k).
func (l *Lab) Managed(k int) *Host {
	l.t.Helper()
	node := l.NewNode(k)
	node.Plug("mgmt0", l.Mgmt, Mgmt(k)+"/24")
	return node
}

// Plain adds nodes with mgmt0, and eth0 at Data(k).
func (l *Lab) Plain(ks ...int) {
	l.t.Helper()
	for _, k := range ks {
		l.Managed(k).Plug("eth0", l.Data, Data(k)+"/24")
	}
}

// NewPlain returns a lab of plain nodes 1 to count, for a test that runs beside others.
func NewPlain(t *testing.T, count int) *Lab {
	t.Helper()
	t.Parallel()
	l := New(t)
	for k := range count {
		l.Plain(k + 1)
	}
	return l
}

// DualStack adds Data6(k) to the eth0 of nodes.
func (l *Lab) DualStack(ks ...int) {
	l.t.Helper()
	for _, k := range ks {
		l.Node(k).Link("eth0").AddAddress(Data6(k) + "/64")
	}
}

// Bonded adds a node with mgmt0, and bond0 at Data(k) over eth0, eth1 and so on.
func (l *Lab) Bonded(k int, spec BondSpec) *Bond {
	l.t.Helper()
	return l.Managed(k).PlugBond("bond0", l.Data, spec, Data(k)+"/24")
}

// Routed adds nodes with mgmt0, and eth0 at Routed(k) with a default route through Router.
func (l *Lab) Routed(ks ...int) {
	l.t.Helper()
	for _, k := range ks {
		rack := l.NewSwitch(fmt.Sprintf("rack%d", k))
		l.Router().Plug(rack.Name, rack, Gateway(k)+"/24")
		node := l.Managed(k)
		node.Plug("eth0", rack, Routed(k)+"/24")
		node.SetRoute(Route{To: "0.0.0.0/0", Via: Gateway(k)})
	}
}

// Router returns the router of the Routed nodes. Its link towards node k is rackK.
func (l *Lab) Router() *Host {
	l.t.Helper()
	if l.router == nil {
		l.router = l.NewRouter("router")
	}
	return l.router
}
