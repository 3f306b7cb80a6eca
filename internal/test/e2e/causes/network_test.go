package causes

import (
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// narrowMTU is that of the link to the last rack, where a network has a narrow one.
const narrowMTU = 1440

// network is a random cluster. Every node has mgmt0 for control, which no fault touches, and eth0
// on the data network.
type network struct {
	*lab.Lab
	dice
	nodes    []*node
	racks    []*rack
	families []family
	ports    []port
	mtu      int
	rpFilter int
	narrow   bool
	fabric   fabric
	guarded  bool     // its ports drop ARP from 0.0.0.0
	scoped   bool     // the run is kept to the data network
	traits   []string // for whoever reads of a miss
}

type rack struct {
	*lab.Switch
	number int
	router *lab.Host // nil in a flat network
	nodes  []*node
}

type node struct {
	*lab.Host
	number  int
	rack    *rack
	device  string // holds the data addresses: eth0, or a bridge over it
	aliased bool   // has a further address in its subnet
	denying bool
	joined  bool
	role    role
}

// address leaves each node a /28 to itself, so that a long prefix cuts it off.
func (n *node) address(f family) string { return f.address(n.rack.number, 16*n.number+1) }
func (n *node) link() *lab.Link         { return n.Link(n.device) }
func (n *node) cable() *lab.Port        { return n.Port("eth0") }
func (n *node) devices() []string       { return []string{n.device, "eth0"} }

func newNetwork(l *lab.Lab, d dice, size int) *network {
	w := &network{Lab: l, dice: d, families: []family{v4}, mtu: 1500}
	w.choosePorts()
	if w.has("dual-stack", 3) {
		w.families = append(w.families, v6)
	}
	if w.has("jumbo", 4) {
		w.mtu = 9000
	}
	w.scoped = w.has("--network", 2)
	w.rpFilter = pick(d, 0, 0, 1, 2)
	if w.fabric = w.chooseFabric(); w.fabric != switched {
		w.addProvider(size)
		w.addClutter()
		return w
	}
	w.addRacks(pick(d, 1, 1, 1, 2, min(3, size-1), size))
	for i := range size {
		w.addNode(i+1, w.racks[i*len(w.racks)/size])
	}
	w.addClutter()
	w.addMiddleboxes()
	return w
}

// has decides whether the network has a trait, as one in so many do.
func (w *network) has(trait string, odds int) bool {
	chosen := w.oneIn(odds)
	if chosen {
		w.traits = append(w.traits, trait)
	}
	return chosen
}

func (w *network) routed() bool { return len(w.racks) > 1 }

func (w *network) choosePorts() {
	known := []port{{tcp, 6443}, {tcp, 2380}, {tcp, 10250}, {udp, 8472}, {udp, 7946}, {protocol: icmp}}
	w.ports = shuffled(w.dice, known)[:w.between(1, 3)]
}

func (w *network) addRacks(count int) {
	for i := range count {
		w.racks = append(w.racks, &rack{Switch: w.NewSwitch(fmt.Sprint("rack", i+1)), number: i + 1})
	}
	if !w.routed() {
		return
	}
	w.narrow = w.has("narrow link to the last rack", 3)
	for _, r := range w.racks {
		r.router = w.Router()
		if w.narrow && r.number == count {
			r.router = w.addNarrowLink(r.number)
		}
		w.plug(r.router, r.Name, r, 254)
	}
}

// addNarrowLink returns a second router, behind a link whose smaller MTU both ends report.
func (w *network) addNarrowLink(rackBehind int) *lab.Host {
	const transit = 99
	edge, link := w.NewRouter("edge"), &rack{Switch: w.NewSwitch("transit"), number: transit}
	w.plug(w.Router(), "transit", link, 1).SetMTU(narrowMTU)
	w.plug(edge, "transit", link, 2).SetMTU(narrowMTU)
	for _, f := range w.families {
		w.Router().SetRoute(lab.Route{To: f.subnet(rackBehind), Via: f.address(transit, 2)})
		edge.SetRoute(lab.Route{To: f.everywhere(), Via: f.address(transit, 1)})
	}
	return edge
}

func (w *network) plug(h *lab.Host, name string, r *rack, host int) *lab.Link {
	nic := h.Plug(name, r.Switch, w.addresses(r, host)...)
	nic.SetMTU(w.mtu)
	nic.NoOffload()
	return nic
}

func (w *network) addresses(r *rack, host int) (prefixes []string) {
	for _, f := range w.families {
		prefixes = append(prefixes, f.address(r.number, host)+f.subnetLength())
	}
	return prefixes
}

func (w *network) addNode(number int, r *rack) {
	n := &node{Host: w.Managed(number), number: number, rack: r, device: "eth0"}
	w.nodes, r.nodes = append(w.nodes, n), append(r.nodes, n)
	nic := n.Plug("eth0", r.Switch)
	nic.SetMTU(w.mtu)
	nic.NoOffload()
	if w.has(n.Name+" bridged", 8) {
		n.device = "br0"
		nic.Join(n.AddBridge(n.device))
		n.link().SetMAC(nic.MAC())
	}
	n.link().AddAddress(w.addresses(r, 16*number+1)...)
	n.Sysctl("net.ipv4.conf.all.rp_filter", fmt.Sprint(w.rpFilter))
	w.setDefaultRoutes(n)
}

func (w *network) setDefaultRoutes(n *node) {
	if w.routed() {
		for _, f := range w.families {
			n.SetRoute(lab.Route{To: f.everywhere(), Via: f.gateway(n.rack.number), Device: n.device})
		}
	}
}

// run starts the agents and checks the network.
func (w *network) run() lab.Report {
	for _, n := range w.nodes {
		state := "candidate"
		if n.joined {
			state = "joined"
		}
		n.StartAgent("--advertise", lab.Mgmt(n.number), "--state", state)
	}
	var flags []string
	for _, p := range w.ports {
		flags = append(flags, "--port", p.String())
	}
	if w.scoped {
		for _, f := range w.families {
			flags = append(flags, "--network", f.allRacks())
		}
	}
	return w.StartMesh().Report("matrix", flags...)
}

func (w *network) String() string {
	var racks [][]string
	for _, r := range w.racks {
		racks = append(racks, names(r.nodes...))
	}
	basics := fmt.Sprintf("racks %v, ports %v, rp_filter %d", racks, w.ports, w.rpFilter)
	return strings.Join(slices.Concat([]string{basics}, w.traits), ", ")
}

func names(nodes ...*node) (list []string) {
	for _, n := range nodes {
		list = append(list, n.Name)
	}
	return list
}
