package diagnose

import (
	"slices"

	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// stream is the packets that a rule on the way can tell apart: a port's requests, or its answers.
type stream struct {
	port  port.Port
	reply bool
}

func streamOf(l leg) stream { return stream{l.Probe.Port, l.Reply} }

// flow is one direction of one tuple, which a hash always sends the same way.
type flow struct {
	evidence.Flow
	reply bool
}

func flowOf(l leg) flow { return flow{l.Probe.Flow(), l.Reply} }

// channel is a stream from one endpoint to another.
type channel struct {
	pair
	stream
}

func channelOf(l leg) channel { return channel{l.Pair, streamOf(l)} }

// path returns the path whose packets the channel carries.
func (c channel) path() path {
	if c.reply {
		return path{Source: c.To, Destination: c.From, Port: c.port}
	}
	return path{Source: c.From, Destination: c.To, Port: c.port}
}

// traffic is how a channel's small packets fared.
type traffic struct {
	delivered bool
	lostFlows []uint16 // their source ports, up to manyFlows
}

// manyFlows is how many flows must all be lost to show that a channel is dead even on a lossy
// network. Losing half of its flows, it looks so once in 4,000 times.
const manyFlows = 12

// dead reports whether nothing got through, in at least this many flows.
func (t traffic) dead(flows int) bool { return !t.delivered && len(t.lostFlows) >= flows }

func tallyChannels(ev *evidence.Evidence, legs []leg) map[channel]traffic {
	channels := map[channel]traffic{}
	for _, l := range legs {
		if !isSmall(l) || aim(l) != "" || sentByStandby(l) {
			continue
		}
		c := channelOf(l)
		t, known := channels[c]
		if !known {
			t = traffic{delivered: ev.Swept(c.path())}
		}
		if !l.Lost {
			t.delivered = true
		} else if len(t.lostFlows) < manyFlows && !slices.Contains(t.lostFlows, l.Probe.SourcePort) {
			t.lostFlows = append(t.lostFlows, l.Probe.SourcePort)
		}
		channels[c] = t
	}
	return channels
}

// carries reports whether a channel is known to work.
func (d *diagnosis) carries(c channel) bool {
	p := c.path()
	return d.channels[c].delivered || d.Needed(p) && d.Swept(p)
}
