// Package finding is what a rule says of a fault, and the catalogue of the faults that have names.
package finding

import (
	"net/netip"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Finding is one fault. It sets no verdict: package diagnose decides what it means for each path,
// and for the run.
type Finding struct {
	Code  Code
	Where Place
	// Message is one line without a full stop. Evidence has whole sentences; empty ones are left out.
	Message  string
	Evidence []string
	Remedy   string
	// Commands mend it, when run in order.
	Commands []Command
	// Ticket is for the network team. A finding that has none takes that of one which joins it.
	Ticket Ticket
	// Suspects is where between the routers its packets are lost, the likeliest first.
	Suspects []Suspect
	// Harmless says that it is only an oddity, which fails no path.
	Harmless bool
	// NamesDropper says that it names the very thing that drops its packets, so that no other need be suspected.
	NamesDropper bool

	// Claims is the lost probes that it explains. One that an earlier finding has claimed stays with that.
	Claims []*evidence.Probe
	// Affects is the paths that it makes unsafe, though their own probes may have arrived.
	Affects PathSet
	// Breaks is the paths that are of no use while it stands, though packets get through.
	Breaks PathSet
	// Opens is the paths that must be blocked, and that it lets through.
	Opens PathSet
	// Masks is the paths on which it could hide another fault. If it is waived, they are unchecked.
	Masks PathSet
	// Visits is the attempts on the spec's endpoints that it fails.
	Visits []Visit
	// PodClaims is the lost probes of the pod network that it explains, and PodPaths the paths there that it makes unsafe.
	PodClaims []*evidence.PodProbe
	PodPaths  []evidence.PodPath

	// Joins, if set, says that this is no fault of its own, but more symptoms of an earlier finding.
	// That one gets its evidence, peers, ports, claims, paths and visits.
	Joins *Finding

	// RetrySlowly is paths on which slow probes could show the loss to be a rate limit.
	RetrySlowly []evidence.Path
	// SizeLimit is the largest packet that is known to pass a black hole.
	SizeLimit int
}

// Command is one line of shell, to be run as root on a node.
type Command struct{ Node, Line string }

// Ticket is a finding for a reader who has neither the report nor probemesh.
type Ticket struct {
	// Text is one paragraph of whole sentences.
	Text string
	// Commands show the fault with ordinary tools.
	Commands []Command
}

// Place is where a fault lies. Any part of it may be unknown.
type Place struct {
	Node, Interface string
	Direction       pb.Direction
	// Peers and Ports are those that it concerns beside the ones of its claims and paths.
	Peers []string
	Ports []port.Port
}

// On returns the place of a fault on an interface.
func On(device evidence.Device) Place {
	return Place{Node: device.Node.GetName(), Interface: device.Link.GetName()}
}

// Facing returns the place with the direction in which it loses packets.
func (p Place) Facing(egress, ingress bool) Place {
	switch {
	case egress && ingress:
		p.Direction = pb.Direction_DIRECTION_BOTH
	case egress:
		p.Direction = pb.Direction_DIRECTION_EGRESS
	case ingress:
		p.Direction = pb.Direction_DIRECTION_INGRESS
	default:
		p.Direction = pb.Direction_DIRECTION_UNSPECIFIED
	}
	return p
}

// Egress returns the place, for what it sends.
func (p Place) Egress() Place { return p.Facing(true, false) }

// Ingress returns the place, for what it receives.
func (p Place) Ingress() Place { return p.Facing(false, true) }

// Concerns reports whether the finding names a port, or claims a probe on it.
func (f *Finding) Concerns(p port.Port) bool {
	return slices.Contains(f.Where.Ports, p) || slices.ContainsFunc(f.Claims, func(probe *evidence.Probe) bool { return probe.Port == p })
}

// PathSet picks paths. The nil one is empty.
type PathSet func(evidence.Path) bool

// Has reports whether the set has a path.
func (s PathSet) Has(path evidence.Path) bool { return s != nil && s(path) }

// Paths returns the set of some paths.
func Paths(paths []evidence.Path) PathSet {
	set := make(map[evidence.Path]bool, len(paths))
	for _, path := range paths {
		set[path] = true
	}
	return func(path evidence.Path) bool { return set[path] }
}

// Touching returns the set of the paths that begin or end at any of some addresses.
func Touching(ends []*evidence.Endpoint) PathSet {
	return func(path evidence.Path) bool { return slices.ContainsFunc(ends, path.Touches) }
}

// Visit names one node's attempt on one address of one of the spec's endpoints. It counts as a path.
type Visit struct {
	Endpoint int // its position in the spec
	Node     *evidence.Node
	Addr     netip.Addr // invalid if the name gave none
}
