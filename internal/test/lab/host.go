package lab

import (
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Host is a machine with its own network stack, host name, /sys and /run.
type Host struct {
	Name string
	// Netlink acts on the host, for whatever has no method here.
	Netlink *netlink.Handle

	lab        *Lab
	namespaces namespaces
	ports      map[string]*Port // by the name of the NIC that is cabled to each
	withheld   []Capability
	agent      *Process
}

// defaults undo what a new namespace inherits from the machine, and spare tests the wait for
// duplicate address detection.
var defaults = [][2]string{
	{"net.ipv4.ip_forward", "0"},
	{"net.ipv4.conf.all.rp_filter", "0"},
	{"net.ipv4.conf.default.rp_filter", "0"},
	{"net.ipv4.conf.all.arp_ignore", "0"},
	{"net.ipv4.conf.default.arp_ignore", "0"},
	{"net.ipv6.conf.all.accept_dad", "0"},
	{"net.ipv6.conf.default.accept_dad", "0"},
}

// NewHost adds a host with no cable, on which StartMesh runs no agent.
func (l *Lab) NewHost(name string) *Host {
	l.t.Helper()
	h := &Host{Name: name, lab: l, ports: map[string]*Port{}}
	var err error
	h.namespaces, err = newNamespaces(name)
	h.check(err, "creating it")
	l.t.Cleanup(h.namespaces.close)
	h.Do(func() { h.Netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE) })
	h.check(err, "opening netlink")
	l.t.Cleanup(h.Netlink.Close)
	for _, setting := range defaults {
		h.Sysctl(setting[0], setting[1])
	}
	h.Link("lo").Up()
	return h
}

// NewRouter adds a host that forwards IPv4 and IPv6.
func (l *Lab) NewRouter(name string) *Host {
	l.t.Helper()
	router := l.NewHost(name)
	router.Sysctl("net.ipv4.ip_forward", "1")
	router.Sysctl("net.ipv6.conf.all.forwarding", "1")
	return router
}

// Do runs f on the host's network. Sockets that f opens stay there; goroutines that it starts
// are not there.
func (h *Host) Do(f func()) {
	h.lab.t.Helper()
	h.check(h.namespaces.visit(f), "entering its network")
}

// Sysctl sets a kernel parameter, such as net.ipv4.conf.all.rp_filter. A name with slashes instead
// of dots is taken as it is, for a device that has a dot in its own.
func (h *Host) Sysctl(name, value string) {
	h.lab.t.Helper()
	path := name
	if !strings.Contains(name, "/") {
		path = strings.ReplaceAll(name, ".", "/")
	}
	if !strings.HasPrefix(path, "net/") {
		h.lab.t.Fatalf("%s: the sysctl %s is the whole machine's", h.Name, name)
	}
	var err error
	h.Do(func() { err = os.WriteFile("/proc/sys/"+path, []byte(value), 0) })
	h.check(err, "setting %s", name)
}

func (h *Host) check(err error, doing string, args ...any) {
	h.lab.t.Helper()
	h.lab.check(err, h.Name+": "+doing, args...)
}
