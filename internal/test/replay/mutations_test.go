package replay

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// mutation changes a report's evidence into what another run might have recorded.
type mutation func(*rapid.T, *pb.Report)

// faults only make the network worse.
var faults = map[string]mutation{
	"lose a probe":  loseProbe,
	"lose a path":   losePath,
	"doubt a path":  doubtPath,
	"lose the size": loseSize,
}

// omissions take knowledge away, or excuse a finding.
var omissions = map[string]mutation{
	"remove a proof": removeProof,
	"drop a witness": dropWitness,
	"blind a node":   blindNode,
	"add a waiver":   addWaiver,
}

func drawKey[V any](t *rapid.T, label string, from map[string]V) string {
	return rapid.SampledFrom(slices.Sorted(maps.Keys(from))).Draw(t, label)
}

// pathID names a path in any copy of a report.
type pathID struct {
	source, destination uint32
	port                port.Port
}

func idOf(path evidence.Path) pathID {
	return pathID{path.Source.Position, path.Destination.Position, path.Port}
}

func drawPath(t *rapid.T, ev *evidence.Evidence, keep func(evidence.Path) bool) (path evidence.Path, found bool) {
	paths := each.Where(slices.Collect(ev.Paths()), keep)
	if len(paths) == 0 {
		return path, false
	}
	path = paths[drawIndex(t, "path", len(paths))]
	t.Logf("the path is %s", path)
	return path, true
}

// loseProbe loses some probes of one trace that were delivered.
func loseProbe(t *rapid.T, report *pb.Report) {
	delivered := each.Where(load(t, report).Probes, func(p *evidence.Probe) bool {
		return p.LastSeen == evidence.Delivered && p.Witnessed() && p.Trace.GetAtSource() != nil && p.Trace.GetAtDestination().GetRequest() != nil
	})
	if len(delivered) == 0 {
		return
	}
	probe := delivered[drawIndex(t, "probe", len(delivered))]
	kept, lost := probe.Trace, proto.CloneOf(probe.Trace)
	count := rapid.IntRange(1, len(kept.GetSourcePorts())).Draw(t, "lost")
	lost.SourcePorts, kept.SourcePorts = lost.GetSourcePorts()[:count], kept.GetSourcePorts()[count:]
	lose(t, lost)
	t.Logf("%d of %v, %v, size %d, are lost on %s", count, probe.Purpose(), lost.GetMethod(), probe.Size(), probe.Path)

	at := slices.Index(report.GetTraces(), kept)
	report.Traces = slices.Insert(report.GetTraces(), at+1, lost)
	if len(kept.GetSourcePorts()) == 0 {
		report.Traces = slices.Delete(report.GetTraces(), at, at+1)
	}
}

// losePath has a path lose many sockets' probes, all in one place, after whatever it has carried.
func losePath(t *rapid.T, report *pb.Report) {
	path, found := drawPath(t, load(t, report), evidence.Path.Witnessed)
	if !found {
		return
	}
	rounds := rapid.SampledFrom([]int{1, 3, manyLosses}).Draw(t, "rounds")
	trace := deliveredTrace(report, path, pb.Purpose_PURPOSE_FLOW, manyLosses/rounds)
	lose(t, trace)
	for range rounds {
		report.Traces = append(report.Traces, trace)
		trace = proto.CloneOf(trace)
		trace.Round++
		trace.SourcePorts = each.Map(trace.GetSourcePorts(), func(sourcePort uint32) uint32 { return sourcePort + manyLosses })
	}
}

// loseSize has a pair lose its full-size packets, which then have no proof.
func loseSize(t *rapid.T, report *pb.Report) {
	if path, found := drawPath(t, load(t, report), hasSizeProof); found {
		loseSizeOn(t, report, path)
	}
}

func hasSizeProof(path evidence.Path) bool {
	return path.Witnessed() && path.Pair().ProvedSize() > 0 && path.Port.IsTCP()
}

func loseSizeOn(t *rapid.T, report *pb.Report, path evidence.Path) {
	trace := deliveredTrace(report, path, pb.Purpose_PURPOSE_SIZE, rapid.IntRange(1, manyLosses).Draw(t, "lost"))
	trace.Method, trace.Size = pb.Method_METHOD_PACKET, uint32(path.Pair().ProvedSize())
	loseRequest(trace, nil)
	report.Traces = append(report.Traces, trace)
	for _, proof := range report.GetSizes() {
		if proof.GetSource() == path.Source.Position {
			proof.Destinations = without(proof.GetDestinations(), path.Destination.Position)
		}
	}
}

var sweepTroubles = map[string]*pb.Doubt{
	"timeout":          {Outcome: pb.Outcome_OUTCOME_TIMEOUT},
	"no answer":        {Outcome: pb.Outcome_OUTCOME_TIMEOUT, Admitted: true},
	"never arrived":    {Outcome: pb.Outcome_OUTCOME_SENT},
	"rejected":         {Outcome: pb.Outcome_OUTCOME_REFUSED},
	"unreachable":      {Outcome: pb.Outcome_OUTCOME_UNREACHABLE},
	"no route":         {Outcome: pb.Outcome_OUTCOME_NO_ROUTE},
	"denied":           {Outcome: pb.Outcome_OUTCOME_DENIED},
	"only a handshake": {Outcome: pb.Outcome_OUTCOME_ANSWERED, Admitted: true},
	"someone answered": {Outcome: pb.Outcome_OUTCOME_ANSWERED},
}

// doubtPath has the sweep fail on a path that it proved.
func doubtPath(t *rapid.T, report *pb.Report) {
	ev := load(t, report)
	path, found := drawPath(t, ev, ev.Swept)
	if !found {
		return
	}
	doubt := proto.CloneOf(sweepTroubles[drawKey(t, "trouble", sweepTroubles)])
	doubt.Port, doubt.Destinations = path.Port.Proto(), []uint32{path.Destination.Position, path.Destination.Position}
	row := unprove(report, path)
	row.Doubts = append(row.Doubts, doubt)
}

// removeProof leaves the sweep with nothing to say of a path. A report of format 3 has no proof to remove.
func removeProof(t *rapid.T, report *pb.Report) {
	ev := load(t, report)
	if path, found := drawPath(t, ev, ev.Swept); found {
		unprove(report, path)
	}
}

// unprove takes a path out of its row's proofs, and returns the row.
func unprove(report *pb.Report, path evidence.Path) *pb.Row {
	row := rowOf(report, idOf(path))
	position := uint32(slices.Index(port.FromProtos(row.GetPorts()), path.Port))
	for _, proof := range row.GetProofs() {
		if slices.Contains(proof.GetPorts(), position) {
			proof.Ports = each.Where(proof.GetPorts(), func(other uint32) bool { return other != position })
			row.Proofs = append(row.Proofs, &pb.Proof{
				Ports: []uint32{position}, Destinations: without(proof.GetDestinations(), path.Destination.Position), Kind: proof.GetKind(),
			})
		}
	}
	return row
}

func rowOf(report *pb.Report, path pathID) *pb.Row {
	return report.GetRows()[slices.IndexFunc(report.GetRows(), func(row *pb.Row) bool {
		return row.GetSource() == path.source && spans.Set(row.GetDestinations()).Contains(path.destination)
	})]
}

func without(set spans.Set, position uint32) (rest spans.Set) {
	for other := range set.All() {
		if other != position {
			rest.Add(other)
		}
	}
	return rest
}

func dropWitness(t *rapid.T, report *pb.Report) {
	if len(report.GetTraces()) == 0 {
		return
	}
	trace := report.GetTraces()[drawIndex(t, "trace", len(report.GetTraces()))]
	if rapid.Bool().Draw(t, "at the source") {
		trace.AtSource = nil
	} else {
		trace.AtDestination = nil
	}
}

// blindNode drops all that one node has witnessed.
func blindNode(t *rapid.T, report *pb.Report) {
	node := report.GetNodes()[drawIndex(t, "node", len(report.GetNodes()))]
	node.Witnessing = false
	for _, trace := range report.GetTraces() {
		if report.GetEndpoints()[trace.GetSource()].GetNode() == node.GetName() {
			trace.AtSource = nil
		}
		if report.GetEndpoints()[trace.GetDestination()].GetNode() == node.GetName() {
			trace.AtDestination = nil
		}
	}
}

// addWaiver mostly waives what the report has found, since any other waiver does nothing.
func addWaiver(t *rapid.T, report *pb.Report) {
	if report.GetRequest().GetPair() != nil { // It takes no spec.
		return
	}
	anyCode := rapid.SampledFrom(each.Map(finding.Catalogue, func(entry finding.Entry) string { return string(entry.Code) })).Draw(t, "any code")
	candidates := append(concluded(t, report).GetFindings(), &pb.Finding{Code: string(finding.Unexplained)}, &pb.Finding{Code: anyCode})
	target := candidates[rapid.IntRange(0, len(candidates)-1).Draw(t, "finding")]
	waiver := &pb.Waiver{Code: target.GetCode(), Reason: "it is known", Origin: "spec.yaml:1"}
	if rapid.Bool().Draw(t, "at its interface") {
		waiver.Interface = target.GetInterface()
	}
	t.Logf("the waiver is %v", waiver)
	waive(report, waiver)
}

func waive(report *pb.Report, waiver *pb.Waiver) {
	if report.GetRequest().GetSpec() == nil {
		report.Request.Spec = new(pb.Spec)
	}
	report.Request.Spec.Waivers = append(report.Request.Spec.Waivers, waiver)
}
