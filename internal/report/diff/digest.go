package diff

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

const digestSize = 8

// Scope returns a digest of what a request asks, whatever its patience, pace and sample.
func Scope(request *pb.Request) string {
	asked := new(pb.Request)
	proto.Merge(asked, request)
	asked.Wait, asked.Timeout, asked.ProbeTimeout, asked.Rate, asked.SampleSeed = nil, nil, nil, 0, nil
	asked.Recheck = nil
	slices.Sort(asked.Ports)
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(asked) // It came over the wire, or will not be stored.
	digest := sha256.Sum256(encoded)
	return fmt.Sprintf("%x", digest[:digestSize])
}

// State returns a digest of a run's result, findings and hosts. It leaves out what differs by chance, such as counts and times.
func State(ev *evidence.Evidence) string {
	digest := sha256.New()
	fmt.Fprintln(digest, int(ev.Report.GetSummary().GetResult()))
	for _, f := range ev.Report.GetFindings() {
		peers := f.GetPeers()
		if ev.Report.GetCoverage() != nil && len(peers) > 1 { // A faulty host has other peers in each sample.
			peers = nil
		}
		fmt.Fprintf(digest, "%q %q %q %d %d %q %q\n", f.GetCode(), f.GetNode(), f.GetInterface(), f.GetDirection(), f.GetSeverity(), f.GetPorts(), peers)
	}
	if ev.Report.GetCoverage() == nil { // Each sample has other paths.
		for _, verdict := range each.Where(ev.Report.GetVerdicts(), isCut) {
			fmt.Fprintln(digest, verdict.GetSource(), verdict.GetDestinations(), port.FromProto(verdict.GetPort()))
		}
	}
	for _, node := range ev.Nodes {
		fmt.Fprintf(digest, "%q %d\n", node.GetName(), node.GetPresence())
		if !node.Reached() {
			continue
		}
		known := factsOf(node.Host, func(device string) bool { return leadsOut(node, device) }, node.Host.GetRoutesOmitted() == 0)
		for _, s := range slices.SortedFunc(maps.Keys(known), compareSubjects) {
			fmt.Fprintf(digest, "%q %d %q\n", s.device, s.aspect, known[s])
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil)[:digestSize])
}
