package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Format is the version of the reports that this release writes. It reads every earlier one.
const Format = 4

// era is how a stored report's evidence differs from today's. Nothing else looks at its format.
type era struct {
	// sweepImplied says that the sweep recorded no proofs: what it did not doubt had passed.
	sweepImplied bool
	// craftedOnly says that a service which had lost crafted probes was tried with no socket.
	craftedOnly bool
	// sizeSampled says that each address sent full-size packets to a few of its peers alone.
	sizeSampled bool
	// specInPart says that the run was held to neither the spec's limits nor its endpoints.
	specInPart bool
}

func eraOf(report *pb.Report) era {
	format := report.GetFormat()
	return era{sweepImplied: format < 4, craftedOnly: format < 4, sizeSampled: format < 4, specInPart: format < 3}
}

// TriedEndpoints reports whether the run set out to check the spec's endpoints.
func (ev *Evidence) TriedEndpoints() bool { return !ev.era.specInPart }

// ConfirmedBySocket reports whether the run tried sockets wherever all crafted probes were lost.
func (ev *Evidence) ConfirmedBySocket() bool { return !ev.era.craftedOnly }

// SizedEveryPair reports whether the run set out to send a full-size packet on each pair.
func (ev *Evidence) SizedEveryPair() bool { return !ev.era.sizeSampled }
