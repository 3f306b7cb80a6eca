package witness

import (
	"cmp"
	"slices"

	"github.com/probemesh/probemesh/agent/internal/wire"
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Round is what a Log saw between two collections.
type Round struct {
	// Complete says that no packet was missed, so that what was not seen did not happen.
	Complete bool

	sent, received   map[wire.Flow][]event
	events, unmarked int
	laterFragments   map[uint32]bool      // by their probes' tags
	drops            map[wire.Flow][]drop // by ownFlow
	dropCount        int
}

// makeRoom counts a packet, and reports whether to keep it. Real clients' SYNs crowd out only each other.
func (r *Round) makeRoom(packet wire.Packet) bool {
	if packet.Unmarked {
		r.unmarked++
		return r.unmarked <= mostEvents
	}
	r.events++
	r.Complete = r.Complete && r.events <= mostEvents
	return r.events <= mostEvents
}

// event is one packet at one point.
type event struct {
	wire.Packet
	admitted  bool
	device    string
	otherHost bool
	vlan      uint16
	routers   uint8         // that a crafted packet has passed, if it is on a device
	checksum  wire.Checksum // of a packet that came in
	captured  *pb.CapturedPacket
}

// Passage is one probe's way through this host, with its answer's.
type Passage struct {
	Flow      wire.Flow
	Tag       uint32
	Testimony *pb.Testimony
	Packets   []*pb.CapturedPacket
}

// Sent returns the passage of a probe from this host. An ordinary socket does not tell its
// sequence number, so a zero tag means the latest probe in the flow.
func (r *Round) Sent(flow wire.Flow, tag uint32) Passage {
	events := r.sent[ownFlow(flow)]
	if tags := probeTags(events, true); tag == 0 && len(tags) > 0 {
		tag = tags[len(tags)-1]
	}
	return r.passage(flow, tag, events)
}

// Received returns the passages of the probes that came to this host. A SYN without a mark counts
// only in one of the flows that the run has sent, which are given without their destination addresses.
func (r *Round) Received(sent []wire.Flow) []Passage {
	var passages []Passage
	ours := each.Set(sent)
	for flow, events := range r.received {
		for _, tag := range probeTags(events, ours[wire.Flow{Source: flow.Source, Port: flow.Port}]) {
			passages = append(passages, r.passage(flow, tag, events))
		}
	}
	return passages
}

// probeTags passes over the SYNs without a mark, unless the flow is the run's and has no others.
func probeTags(events []event, ours bool) []uint32 {
	var tags []uint32
	takeUnmarked := ours && !slices.ContainsFunc(events, func(e event) bool { return e.IsProbe() && !e.Unmarked })
	for _, e := range events {
		if e.IsProbe() && (takeUnmarked || !e.Unmarked) && !slices.Contains(tags, e.Tag) {
			tags = append(tags, e.Tag)
		}
	}
	return tags
}

func (r *Round) passage(flow wire.Flow, tag uint32, events []event) Passage {
	p := Passage{Flow: flow, Tag: tag, Testimony: &pb.Testimony{LaterFragment: r.laterFragments[tag]}}
	var probe, answer, proxy, followUp []event
	var tooBig *event // for the follow-up
	for _, e := range events {
		switch {
		case e.IsProbe() && e.Tag == tag:
			probe = append(probe, e)
		case e.FollowUp:
			followUp = append(followUp, e)
		case e.Answer == pb.AnswerKind_ANSWER_KIND_TOO_BIG && e.admitted && e.QuotesFollowUp(tag):
			tooBig = &e
		case e.Proxy && e.Answers(tag):
			proxy = append(proxy, e)
		case e.IsAnswer() && e.Answers(tag) && (answer == nil || answer[0].Answer == e.Answer):
			answer = append(answer, e)
		default:
			continue
		}
		if e.captured != nil {
			p.Packets = append(p.Packets, e.captured)
		}
	}
	if p.Testimony.Proxied = proxy != nil; answer == nil && !sighting(proxy).GetAdmitted() {
		answer = proxy
	}
	p.Testimony.Request, p.Testimony.Answer, p.Testimony.FollowUp = sighting(probe), sighting(answer), followUpSighting(followUp, tag)
	if answer != nil {
		p.Testimony.AnswerKind = answer[0].Answer
		if complaint := cmp.Or(tooBig, &answer[0]); complaint.ErrorFrom.IsValid() {
			p.Testimony.ErrorFrom, p.Testimony.ReportedMtu = complaint.ErrorFrom.String(), complaint.MTU
		}
	}
	return p
}

// followUpSighting prefers a crafted follow-up to the handshake's last packet, which may be a SYN proxy's.
func followUpSighting(events []event, tag uint32) *pb.Sighting {
	if crafted := each.Where(events, func(e event) bool { return e.Sequence != tag+1 }); len(crafted) > 0 {
		return sighting(crafted)
	}
	s := sighting(events)
	if s != nil {
		s.EndsHandshake = true
	}
	return s
}

func sighting(events []event) *pb.Sighting {
	if events == nil {
		return nil
	}
	// A bridge's port takes frames for the bridge as another host's, so it takes every device to agree.
	s := &pb.Sighting{OtherHost: true}
	for _, e := range events {
		s.Admitted = s.Admitted || e.admitted
		s.OtherHost = s.OtherHost && e.otherHost
		s.Unmarked = s.Unmarked || e.Unmarked
		s.Vlan = max(s.Vlan, uint32(e.vlan))
		s.ClampedMss = max(s.ClampedMss, uint32(e.ClampedMSS))
		s.OfferedMss = max(s.OfferedMss, uint32(e.OfferedMSS))
		if e.device != "" && !slices.Contains(s.Interfaces, e.device) {
			s.Interfaces = append(s.Interfaces, e.device)
		}
	}
	if corrupted(events) {
		s.Admitted, s.BadChecksum = false, true
	}
	return s
}
