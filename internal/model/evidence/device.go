package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Device is an interface of a node.
type Device struct {
	Node *Node
	Link *pb.Link
}

func (d Device) String() string { return d.Node.GetName() + " " + d.Link.GetName() }

// Device returns the interface that holds the address.
func (e *Endpoint) Device() Device { return Device{e.Node, e.Link} }

// Cables returns the devices by which an address is plugged in.
func (e *Endpoint) Cables() []*pb.Link {
	switch {
	case len(e.Uplinks) > 0:
		return e.Uplinks
	case len(e.Stack.Slaves) > 0:
		return e.Stack.Slaves
	case len(e.Stack.Opaque) > 0:
		return e.Stack.Opaque
	default:
		return []*pb.Link{e.Stack.Bottom()}
	}
}
