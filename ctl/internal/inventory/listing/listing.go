// Package listing is what every reader of an inventory returns.
package listing

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// The roles that readers map each platform's own words to.
const (
	ControlPlane = "control-plane"
	Worker       = "worker"
	Etcd         = "etcd"
)

// Listing is what one or more inventories say. Apart from Host.Unproven and Route.Options, it never holds a secret.
type Listing struct {
	Hosts    []Host
	Networks []*pb.Network
	VIPs     []string
	// NodeVIPs is those of VIPs that the nodes themselves will hold. The others may be a balancer's.
	NodeVIPs      []string
	Endpoints     []*pb.ExternalEndpoint
	ClusterRanges []*pb.ClusterRange
	// APIPort is where the Kubernetes API listens on the control plane. Zero if nothing says.
	APIPort    uint16
	Deployment Deployment
	// Facts is what was read of the cluster and of the way to its hosts, and where.
	Facts []*pb.Fact
	// Remarks are sentences on what a file lacks or what was passed over, each beginning with its origin.
	Remarks []string
}

// Host is one machine.
type Host struct {
	*pb.NodeRecord
	Login Login
	// WithoutSSH means that its operating system, Talos, has no SSH server.
	WithoutSSH bool
	// Unproven is the words of a host list that may be aliases or passwords. They are never shown, and
	// count only where another file has one as a host's name.
	Unproven []string
}

// Login is how an inventory says to reach a host by SSH. What it does not say is zero.
type Login struct {
	Host, User, KeyFile string
	Port                uint16
	// NoSudo means that the inventory forbids becoming root.
	NoSudo bool
	Route  *Route
}

// Route is what ssh needs beside an account to get to a host.
type Route struct {
	// Options is arguments for ssh, which may hold a command to run, and its password.
	Options []string
	Bastion *Login
}
