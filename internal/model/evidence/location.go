package evidence

import "cmp"

// Location is where a probe's exchange ended: which of its packets was last seen, and at what stage
// of its way.
type Location struct {
	packet packet
	stage  stage
}

type packet uint8

const (
	request packet = iota
	answer
	followUp // what the source sends after a TCP answer
	none     // Nothing was seen to be lost.
)

// stage is in the order in which a packet passes them.
type stage uint8

const (
	unsent stage = iota
	binding
	backlog
	routing
	leaving
	resolving
	wire
	impostor
	wrongMAC
	arriving
	unplaced
	delivered
)

// The locations.
var (
	Unsent            = Location{request, unsent}    // It was never handed to the kernel, or was not meant to pass a SYN proxy.
	SourceAddress     = Location{request, binding}   // The source address could not be bound.
	SourceRoute       = Location{request, routing}   // The source has no route.
	SourceFilter      = Location{request, leaving}   // It was routed, and never reached a device.
	SourceNeighbor    = Location{request, resolving} // The next hop did not answer ARP or neighbour discovery.
	WireOut           = Location{request, wire}      // It left, and never arrived.
	Impostor          = Location{request, impostor}  // It never arrived, and something else accepted it.
	WrongMAC          = Location{request, wrongMAC}  // It arrived addressed to another MAC.
	DestinationFilter = Location{request, arriving}  // It arrived, and was not admitted.

	Backlog       = Location{answer, backlog}   // It was admitted, and the service's accept queue was full.
	ReplyRoute    = Location{answer, routing}   // The destination has no route back.
	ReplyFilter   = Location{answer, leaving}   // It was admitted, and no answer reached a device.
	ReplyNeighbor = Location{answer, resolving} // The destination's next hop did not answer.
	WireBack      = Location{answer, wire}      // The answer left, and never arrived.
	ReplyWrongMAC = Location{answer, wrongMAC}  // The answer arrived addressed to another MAC.
	ReturnFilter  = Location{answer, arriving}  // The answer arrived, and was not admitted.

	FollowUpHeld     = Location{followUp, leaving}  // The handshake was answered, and the next packet never reached a device.
	FollowUpLost     = Location{followUp, wire}     // That packet left, and never arrived.
	FollowUpFiltered = Location{followUp, arriving} // It arrived, and was not admitted.

	Unplaced  = Location{none, unplaced}  // It failed, and a witness that could have told where is lacking.
	Delivered = Location{none, delivered} // It was admitted, and if it has an answer, that came back.
)

// Compare orders locations as an exchange passes them.
func (l Location) Compare(other Location) int {
	return cmp.Or(cmp.Compare(l.packet, other.packet), cmp.Compare(l.stage, other.stage))
}

// Past reports whether an exchange that ended here had got beyond another location.
func (l Location) Past(other Location) bool { return l.Compare(other) > 0 }

// OnReturn reports whether the request got through and its answer was lost.
func (l Location) OnReturn() bool { return l.packet == answer && l != Backlog }

// AfterHandshake reports whether a SYN and its answer got through, and the next packet was lost.
func (l Location) AfterHandshake() bool { return l.packet == followUp }

// at reports whether the request or the answer ended at a stage.
func (l Location) at(s stage) bool { return l.stage == s && !l.AfterHandshake() }

// NoRoute reports whether a host had no route for the request or the answer.
func (l Location) NoRoute() bool { return l.at(routing) }

// Stalled reports whether the request or the answer was waiting for its next hop's MAC.
func (l Location) Stalled() bool { return l.at(resolving) }

// OnWire reports whether the request or the answer left one host and never reached the other.
func (l Location) OnWire() bool { return l.at(wire) }

// BetweenHosts reports whether the network lost a packet, or the ARP that it waited for.
func (l Location) BetweenHosts() bool { return l.OnWire() || l.Stalled() }

// Misaddressed reports whether the request or the answer arrived in a frame for another MAC.
func (l Location) Misaddressed() bool { return l.at(wrongMAC) }

// DiscardedOnArrival reports whether the request or the answer reached its host and was not admitted.
func (l Location) DiscardedOnArrival() bool { return l.at(arriving) }

// Arrived reports whether the lost packet, of any kind, reached its host and was not admitted.
func (l Location) Arrived() bool { return l.stage == arriving }

// Filtered reports whether a host discarded a request or an answer that it could have passed on.
func (l Location) Filtered() bool { return l.at(leaving) || l.DiscardedOnArrival() }

// LetOut reports whether the source's own routes and firewall are known to have passed the request.
func (l Location) LetOut() bool { return l.Past(SourceFilter) && l != Unplaced }
