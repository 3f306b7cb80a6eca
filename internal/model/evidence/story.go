package evidence

import (
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var stories = map[Location]string{
	SourceAddress:     "SOURCE cannot bind the source address",
	SourceRoute:       "SOURCE has no route",
	SourceFilter:      "SOURCE did not let it out",
	SourceNeighbor:    "SOURCE cannot find the next hop's MAC",
	WireOut:           "it left SOURCE and never reached DESTINATION",
	Impostor:          "it never reached DESTINATION, and something else answered",
	WrongMAC:          "it reached DESTINATION addressed to another MAC",
	DestinationFilter: "it reached DESTINATION and was not admitted",
	Backlog:           "DESTINATION admitted it, and the service's queue was full",
	ReplyRoute:        "DESTINATION admitted it and has no route back",
	ReplyFilter:       "DESTINATION admitted it and let no answer out",
	ReplyNeighbor:     "DESTINATION admitted it and cannot find the next hop's MAC",
	WireBack:          "the answer left DESTINATION and never reached SOURCE",
	ReplyWrongMAC:     "the answer reached SOURCE addressed to another MAC",
	ReturnFilter:      "the answer reached SOURCE and was not admitted",
	FollowUpHeld:      "the handshake was answered, and SOURCE did not let the next packet out",
	FollowUpLost:      "the handshake was answered, and the next packet never reached DESTINATION",
	FollowUpFiltered:  "the handshake was answered, and DESTINATION did not admit the next packet",
	Delivered:         "it was delivered to DESTINATION",
}

var outcomeStories = map[pb.Outcome]string{
	pb.Outcome_OUTCOME_UNSPECIFIED: "no result came back",
	pb.Outcome_OUTCOME_SENT:        "it was sent",
	pb.Outcome_OUTCOME_REFUSED:     "it was refused",
	pb.Outcome_OUTCOME_TIMEOUT:     "it got no answer",
	pb.Outcome_OUTCOME_UNREACHABLE: "it drew an ICMP error",
	pb.Outcome_OUTCOME_DENIED:      "the kernel would not send it",
	pb.Outcome_OUTCOME_FORBIDDEN:   "the agent's limits forbid it",
	pb.Outcome_OUTCOME_PROXIED:     "a SYN proxy answered",
	pb.Outcome_OUTCOME_NOT_SENT:    "the agent could not send it",
}

// Story says in a clause what became of the probe.
func (p *Probe) Story() string {
	if p.Trace.GetAtDestination().GetAdmittedAsReply() {
		return p.Destination.Node.GetName() + " admits it only as a reply to its own packets"
	}
	if story, placed := stories[p.LastSeen]; placed {
		return strings.NewReplacer("SOURCE", p.Source.Node.GetName(), "DESTINATION", p.Destination.Node.GetName()).Replace(story) + p.dropStory()
	}
	if p.LastSeen == Unplaced {
		return fmt.Sprintf("%s, and no capture could tell more", outcomeStories[p.Trace.GetOutcome()])
	}
	return outcomeStories[p.Trace.GetOutcome()]
}
