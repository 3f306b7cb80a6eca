package evidence

import (
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

func TestLocate(t *testing.T) {
	const (
		timeout  = "outcome: OUTCOME_TIMEOUT "
		left     = "at_source {request {}} "
		admitted = "request {admitted: true} "
		answered = "at_destination {" + admitted + "answer {} answer_kind: ANSWER_KIND_ACCEPT} "
		stalled  = "hop {neighbor: NEIGHBOR_STATE_UNRESOLVED} "
	)
	for text, want := range map[string]Location{
		"outcome: OUTCOME_FORBIDDEN":            Unsent,
		"outcome: OUTCOME_NO_ROUTE":             SourceRoute,
		timeout:                                 Unplaced,
		timeout + left:                          Unplaced,
		timeout + "at_source {}":                SourceFilter,
		timeout + "at_source {" + stalled + "}": SourceNeighbor,
		timeout + "at_source {" + stalled + "firewall {action: FIREWALL_ACTION_DROP}}":  SourceFilter,
		timeout + left + "at_destination {}":                                            WireOut,
		timeout + "method: METHOD_FRAME at_source {} at_destination {}":                 WireOut,
		"outcome: OUTCOME_REFUSED " + left + "at_destination {}":                        WireOut,
		"outcome: OUTCOME_ANSWERED " + left + "at_destination {}":                       Impostor,
		timeout + left + "at_destination {request {other_host: true}}":                  WrongMAC,
		timeout + left + "at_destination {request {}}":                                  DestinationFilter,
		timeout + left + "at_destination {" + admitted + "backlog_full: true}":          Backlog,
		timeout + left + "at_destination {" + admitted + "}":                            ReplyFilter,
		timeout + left + "at_destination {" + admitted + stalled + "}":                  ReplyNeighbor,
		timeout + "at_destination {" + admitted + "hop {error: ROUTE_ERROR_BLACKHOLE}}": ReplyRoute,
		timeout + left + answered:                                                       WireBack,

		// A firewall's reset, and a closed port's.
		"outcome: OUTCOME_REFUSED at_destination {request {} answer {} answer_kind: ANSWER_KIND_RESET}":      DestinationFilter,
		"outcome: OUTCOME_REFUSED at_destination {" + admitted + "answer {} answer_kind: ANSWER_KIND_RESET}": Delivered,
		// A forged reset that beats the answer.
		"outcome: OUTCOME_REFUSED at_source {answer {admitted: true} answer_kind: ANSWER_KIND_RESET}" + answered: WireBack,
		timeout + "at_source {answer {} answer_kind: ANSWER_KIND_ACCEPT}" + answered:                             ReturnFilter,
		// A port that is forwarded to a container.
		"outcome: OUTCOME_ANSWERED at_destination {request {} answer {} answer_kind: ANSWER_KIND_ACCEPT}": Delivered,

		"outcome: OUTCOME_SENT port {protocol: PROTOCOL_UDP} " + left:                           Unplaced,
		"outcome: OUTCOME_SENT port {protocol: PROTOCOL_UDP} at_destination {request {}}":       DestinationFilter,
		"outcome: OUTCOME_SENT port {protocol: PROTOCOL_UDP} at_destination {" + admitted + "}": Delivered,
	} {
		trace := new(pb.Trace)
		if err := prototext.Unmarshal([]byte(text), trace); err != nil {
			t.Fatal(err)
		}
		if got := locate(trace); got != want {
			t.Errorf("%s: got %q, want %q", text, stories[got], stories[want])
		}
	}
}

func TestRoundTripsPackToWithinFourPercent(t *testing.T) {
	for micros := uint32(2); micros < 40_000_000; micros += micros/3 + 1 {
		if ratio := float64(unpackRoundTrip(PackRoundTrip(micros)).Nanoseconds()) / 1000 / float64(micros); ratio < 0.96 || ratio > 1.04 {
			t.Errorf("%d µs comes back times %.3f", micros, ratio)
		}
	}
}
