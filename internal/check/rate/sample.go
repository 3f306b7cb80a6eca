package rate

import (
	"math"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const (
	// busyProcessor is the share of one processor, in percent, at which it may be what limits a transfer.
	busyProcessor = 85
	// slightlyBehind is the share of the time, in percent, for which agents may lag with the figure still taken as the link's.
	slightlyBehind = 15
	// longRoundTrip is where TCP no longer reaches a link's rate within a transfer's warm-up.
	longRoundTrip = 20 * time.Millisecond
)

// sample is a transfer as one of its two lanes had it.
type sample struct {
	evidence.Transfer
	own  *pb.TransferEnd
	peer *lane
}

func (s sample) rate() float64 { return float64(s.GetLoad().GetBitsPerSecond()) }

// carried returns the least that the lane can carry, in bits a second.
func (s sample) carried() float64 { return s.rate() + float64(s.own.GetOtherBitsPerSecond()) }

func (s sample) otherTraffic() float64 {
	return float64(max(s.GetAtSource().GetOtherBitsPerSecond(), s.GetAtDestination().GetOtherBitsPerSecond()))
}

func (s sample) behind() uint32 {
	return s.GetLoad().GetSenderBehindPercent() + s.GetLoad().GetReceiverBehindPercent()
}

func (s sample) roundTrip() time.Duration {
	return time.Duration(s.GetLoad().GetRoundTripMicros()) * time.Microsecond
}

// atMost returns the most that the way between the two hosts can carry: what it would have, had it
// been kept full all the time and by this transfer alone. It is infinite if the transfer sets no bound.
func (s sample) atMost() float64 {
	busy := max(s.GetAtSource().GetProcessorPercent(), s.GetAtDestination().GetProcessorPercent()) >= busyProcessor
	if busy || s.behind() >= 50 || s.roundTrip() > longRoundTrip {
		return math.Inf(1)
	}
	return s.rate()*100/float64(100-s.behind()) + s.otherTraffic()
}

// limit says what kept the transfer from showing the links' rate, as a clause, or returns "".
func (s sample) limit() string {
	sender, receiver := s.From.Node.GetName(), s.To.Node.GetName()
	switch load := s.GetLoad(); {
	case s.roundTrip() > longRoundTrip:
		return "a round trip of " + say.Span(s.roundTrip()) + " is too long for so short a transfer"
	case s.GetAtSource().GetProcessorPercent() >= busyProcessor:
		return "a processor of " + sender + " was busy"
	case s.GetAtDestination().GetProcessorPercent() >= busyProcessor:
		return "a processor of " + receiver + " was busy"
	case s.behind() > slightlyBehind && load.GetSenderBehindPercent() >= load.GetReceiverBehindPercent():
		return "the agent on " + sender + " could not keep the link full"
	case s.behind() > slightlyBehind:
		return "the agent on " + receiver + " could not keep up"
	case s.otherTraffic() > s.rate()*slightlyBehind/100:
		return "the link carried other traffic"
	default:
		return ""
	}
}
