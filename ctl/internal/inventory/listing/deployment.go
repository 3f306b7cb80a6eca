package listing

import (
	"cmp"
	"fmt"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Deployment is what an installer would build of its files. Apart from the moves, it counts only
// where the user does not say otherwise.
type Deployment struct {
	Installer Choice
	// PodNetwork is the profiles of the network plug-in, in its mode.
	PodNetwork []Choice
	AddOns     []Choice
	Moves      []Move
	// Rules is what the settings need beyond the installer's profile.
	Rules []*pb.Rule
	// DefaultRanges is the installer's own, where no file gives one.
	DefaultRanges []*pb.ClusterRange
	// Bystanders names the hosts that are in none of the installer's groups.
	Bystanders []string
	Doubts     []Doubt
	// CrossSubnet is the profiles whose tunnel is used only between subnets.
	CrossSubnet []string
	// Reflectors is the role of the nodes with which the others speak BGP, in place of each other.
	Reflectors string
}

// Doubt is a reason why the installer may need other ports than the profiles have.
type Doubt struct {
	// Remark is a sentence that begins with its origin.
	Remark string
	// OfPodNetwork means that whoever names the pod network's profile settles it.
	OfPodNetwork bool
}

// Doubt records a doubt, unless it is known already.
func (d *Deployment) Doubt(origin string, ofPodNetwork bool, format string, args ...any) {
	if doubt := (Doubt{origin + ": " + fmt.Sprintf(format, args...), ofPodNetwork}); !slices.Contains(d.Doubts, doubt) {
		d.Doubts = append(d.Doubts, doubt)
	}
}

// Choice is a profile that an installer's files call for.
type Choice struct {
	Profile, Origin string
	// Default means that no file says so.
	Default bool
}

// Move is a port, or a range, that a setting changes.
type Move struct {
	// Family is how the names of the profiles that it applies to begin.
	Family string
	// From is the usual port, or the first of the usual range.
	From        uint16
	First, Last uint16
}

// Add takes over what another file says. The first file to name an installer decides it.
func (d *Deployment) Add(other Deployment) {
	d.Installer = cmp.Or(d.Installer, other.Installer)
	if d.Installer.Profile != other.Installer.Profile {
		return
	}
	stated := func(c Choice) bool { return !c.Default }
	if d.PodNetwork == nil || !slices.ContainsFunc(d.PodNetwork, stated) && slices.ContainsFunc(other.PodNetwork, stated) {
		d.PodNetwork = other.PodNetwork
	}
	d.AddOns, d.Moves = append(d.AddOns, other.AddOns...), append(d.Moves, other.Moves...)
	d.Rules, d.DefaultRanges = append(d.Rules, other.Rules...), append(d.DefaultRanges, other.DefaultRanges...)
	d.CrossSubnet, d.Reflectors = append(d.CrossSubnet, other.CrossSubnet...), cmp.Or(d.Reflectors, other.Reflectors)
	d.Bystanders, d.Doubts = append(d.Bystanders, other.Bystanders...), append(d.Doubts, other.Doubts...)
}

// TunnelAcrossSubnets records that a profile's tunnel is not used within a subnet.
func (l *Listing) TunnelAcrossSubnets(profile, origin string) {
	l.Deployment.CrossSubnet = append(l.Deployment.CrossSubnet, profile)
	l.Learn("tunnel", "only between subnets", origin)
}

// Learn records a fact for a plan to show.
func (l *Listing) Learn(subject, value, origin string) {
	l.Facts = append(l.Facts, &pb.Fact{Subject: subject, Value: value, Origin: origin})
}
