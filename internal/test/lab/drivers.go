package lab

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Drivers is a set of kernel drivers that some kernels lack.
type Drivers uint

// The drivers. Join them with |.
const (
	Bonding Drivers = 1 << iota
	VLANs
	VRFs
	Team
	OpenVSwitch
	Netem
)

// drivers says how to tell that each one works: by using it, which also loads its module.
var drivers = []struct {
	Drivers
	name string
	try  func(*netlink.Handle) error
}{
	{Bonding, "bonding", func(h *netlink.Handle) error { return h.LinkAdd(netlink.NewLinkBond(named("bond"))) }},
	{VLANs, "8021q", func(h *netlink.Handle) error {
		parent := &netlink.Bridge{LinkAttrs: named("parent")}
		if err := h.LinkAdd(parent); err != nil {
			return err
		}
		vlan := &netlink.Vlan{LinkAttrs: named("vlan"), VlanId: 2}
		vlan.ParentIndex = parent.Index
		return h.LinkAdd(vlan)
	}},
	{VRFs, "vrf", func(h *netlink.Handle) error { return h.LinkAdd(&netlink.Vrf{LinkAttrs: named("vrf"), Table: 2}) }},
	{Team, "team", func(h *netlink.Handle) error {
		return h.LinkAdd(&netlink.GenericLink{LinkAttrs: named("team"), LinkType: "team"})
	}},
	{OpenVSwitch, "openvswitch", func(h *netlink.Handle) error {
		// The driver makes no links this way, but being asked for one loads it.
		_ = h.LinkAdd(&netlink.GenericLink{LinkAttrs: named("ovs"), LinkType: "openvswitch"})
		_, err := h.GenlFamilyGet("ovs_datapath")
		return err
	}},
	{Netem, "netem", func(h *netlink.Handle) error {
		const loopback = 1
		return h.QdiscAdd(netlink.NewNetem(netlink.QdiscAttrs{LinkIndex: loopback, Parent: netlink.HANDLE_ROOT}, netlink.NetemQdiscAttrs{}))
	}},
}

// Missing returns the names of those drivers in d that the running kernel lacks. It works only
// in a sandbox.
func (d Drivers) Missing() (names []string, err error) {
	if err := ready(); err != nil {
		return nil, err
	}
	err = onSpareThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		for _, driver := range drivers {
			if d&driver.Drivers != 0 && driver.try(new(netlink.Handle)) != nil {
				names = append(names, driver.name)
			}
		}
		return nil
	})
	return names, err
}

// With runs body on a new lab under a kernel that has the drivers: this one if it does, and
// otherwise the distribution's in QEMU. There the test is run again by its name, so whatever else
// it does outside body happens twice. It passes, fails or is skipped as it was in the guest.
func With(t *testing.T, needed Drivers, body func(*Lab)) {
	t.Helper()
	requireSandbox(t)
	missing, err := needed.Missing()
	switch {
	case err != nil:
		t.Fatalf("looking for drivers: %v", err)
	case len(missing) == 0:
		body(New(t))
	case os.Getenv(guestVariable) != "":
		t.Fatalf("the guest's kernel lacks %s too", strings.Join(missing, " and "))
	case testing.Short():
		t.Skip("the guest is slow, and left to make test-long")
	default:
		runInGuest(t, "this kernel lacks "+strings.Join(missing, " and "), guestTestTimeout)
	}
}

// InGuest is With for a test that acts on the whole machine, as a kubelet does. body runs nowhere
// but in the guest, and any of its waits may take a fifth of the timeout.
func InGuest(t *testing.T, timeout time.Duration, body func(*Lab)) {
	t.Helper()
	requireSandbox(t)
	if os.Getenv(guestVariable) == "" {
		runInGuest(t, "this test would change the machine", timeout)
		return
	}
	if shared, _ := filepath.Glob("/sys/bus/virtio/devices/*/mount_tag"); len(shared) == 0 {
		t.Fatalf("%s is set, and this is not the guest", guestVariable)
	}
	l := New(t)
	l.patience = timeout / 5
	body(l)
}

func runInGuest(t *testing.T, why string, timeout time.Duration) {
	t.Helper()
	flags := []string{"-test.v", "-test.run=" + onlyTest(t.Name(), flag.Lookup("test.run").Value.String())}
	flags = append(flags, "-test.skip="+flag.Lookup("test.skip").Value.String())
	var outcome GuestOutcome
	dependOnSources()
	if err := brokerClient().Call("Broker.RunInGuest", GuestTest{flags, timeout}, &outcome); err != nil {
		t.Fatalf("running in the guest: %v", err)
	}
	var err error
	if outcome.Output, err = takeRecordings(outcome.Output); err != nil {
		t.Fatalf("recording the guest's reports: %v", err)
	}
	switch {
	case outcome.Unavailable != "":
		t.Skipf("%s, and %s", why, outcome.Unavailable)
	case outcome.Status != 0:
		t.Fatalf("failed in the guest:\n%s", outcome.Output)
	case strings.Contains(outcome.Output, "--- SKIP: "):
		t.Skipf("in the guest: %s", strings.TrimSpace(progressLines.ReplaceAllString(outcome.Output, "")))
	case !strings.Contains(outcome.Output, "--- PASS: "+t.Name()+" ("):
		t.Fatalf("the guest did not run this test; its name must be the same every time:\n%s", outcome.Output)
	default:
		t.Logf("passed in the guest:\n%s", outcome.Output)
	}
}

var progressLines = regexp.MustCompile(`(?m)^\s*(=== |--- |PASS$).*\n`)

// onlyTest returns the -run pattern for one test, and for those of its subtests that the user's
// pattern selects.
func onlyTest(name, userPattern string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	// With alternatives there is no telling which levels belong together, so all subtests run.
	if given := strings.Split(userPattern, "/"); len(given) > len(levels) && !strings.Contains(userPattern, "|") {
		levels = append(levels, given[len(levels):]...)
	}
	return strings.Join(levels, "/")
}
