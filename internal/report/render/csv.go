package render

import (
	"cmp"
	"encoding/csv"
	"io"
	"iter"
	"regexp"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/spans"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// record is a row of the CSV. A finding or a node stands in the source's columns.
type record struct {
	kind                string
	source, destination place
	port, expect        string
	outcome
}

type (
	place   struct{ node, device, address string }
	outcome struct{ verdict, code, detail, waived string }
)

var csvHead = record{
	"kind", place{"source", "source_interface", "source_address"}, place{"destination", "destination_interface", "destination_address"},
	"port", "expect", outcome{"verdict", "code", "detail", "waived"},
}

// CSV writes a row for the run, for each node that took no part, for each finding without a path, and
// for each path. It takes a writer because the rows grow with the square of the nodes.
func CSV(w io.Writer, ev *evidence.Evidence) error {
	table := csv.NewWriter(w)
	for _, records := range []iter.Seq[record]{slices.Values(pathlessRecords(ev)), pathRecords(ev), podRecords(ev), slices.Values(endpointRecords(ev.Report))} {
		for r := range records {
			if err := table.Write([]string{
				r.kind, r.source.node, r.source.device, r.source.address, r.destination.node, r.destination.device, r.destination.address,
				r.port, r.expect, r.verdict, r.code, r.detail, r.waived,
			}); err != nil {
				return err
			}
		}
	}
	table.Flush()
	return table.Error()
}

var standingWords = map[standing]string{cleared: "passed", tolerated: "warning", undecided: "unchecked", failing: "failed"}

func pathlessRecords(ev *evidence.Evidence) []record {
	report := ev.Report
	records := []record{csvHead, {kind: "run", outcome: outcome{verdict: standingWords[runStanding(report)], detail: totals(report)}}}
	for _, n := range ev.Nodes {
		if !n.Reached() || n.GetInterruption() != "" {
			records = append(records, record{kind: "node", source: place{node: cell(n.GetName())},
				outcome: outcome{verdict: standingWords[undecided], detail: cell(cmp.Or(n.GetInterruption(), enumWord(n.GetPresence())))}})
		}
	}
	for _, f := range each.Where(report.GetFindings(), func(f *pb.Finding) bool { return f.GetPaths() == 0 }) {
		records = append(records, record{kind: "finding", source: place{node: cell(f.GetNode()), device: cell(f.GetInterface())},
			outcome: causedBy(f, standingWords[findingStanding(report, f)])})
	}
	return records
}

func causedBy(f *pb.Finding, verdict string) outcome {
	return outcome{verdict, cell(f.GetCode()), cell(f.GetMessage()), cell(f.GetWaived())}
}

// pathRecords goes by the report's rows, which hold the paths of every expectation.
func pathRecords(ev *evidence.Evidence) iter.Seq[record] {
	places := each.Map(ev.Endpoints, func(e *evidence.Endpoint) place {
		return place{cell(e.Node.GetName()), cell(e.Link.GetName()), e.Addr().String()}
	})
	verdicts := each.Index(ev.Report.GetVerdicts(), (*pb.PathVerdict).GetSource)
	return func(yield func(record) bool) {
		for _, row := range ev.Report.GetRows() {
			for i, p := range port.FromProtos(row.GetPorts()) {
				var demand *pb.Demand
				if i < len(row.GetDemands()) {
					demand = row.GetDemands()[i]
				}
				r := record{kind: "path", source: places[row.GetSource()], port: p.Speaking(demand.GetSpeech()).String(), expect: expectationWord(demand.GetExpect())}
				outcomes := outcomesOn(p, verdicts[row.GetSource()], ev.Report.GetFindings())
				for position := range spans.Set(row.GetDestinations()).All() {
					r.destination, r.outcome = places[position], cmp.Or(outcomes[position], outcome{verdict: standingWords[cleared]})
					if !yield(r) {
						return
					}
				}
			}
		}
	}
}

// outcomesOn returns, by destination, what became of one source's paths on a port that did not pass.
func outcomesOn(p port.Port, verdicts []*pb.PathVerdict, findings []*pb.Finding) map[uint32]outcome {
	outcomes := map[uint32]outcome{}
	for _, v := range each.Where(verdicts, func(v *pb.PathVerdict) bool { return port.FromProto(v.GetPort()) == p }) {
		shared := outcome{verdict: enumWord(v.GetVerdict()), detail: cell(v.GetReason())}
		if v.Finding != nil {
			shared = causedBy(findings[v.GetFinding()], shared.verdict)
		}
		for position := range spans.Set(v.GetDestinations()).All() {
			outcomes[position] = shared
		}
	}
	return outcomes
}

// A spreadsheet in a locale with decimal commas starts a cell at every semicolon.
var formula = regexp.MustCompile(`(^|;)(["\p{Zs}]*[-=+@－＝＋＠])`)

// cell returns text that no spreadsheet takes for a formula.
func cell(text string) string { return formula.ReplaceAllString(inert(text), "$1'$2") }
