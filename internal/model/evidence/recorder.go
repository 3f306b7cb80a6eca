package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// Recorder is the evidence of a run that is under way, from which its next probes are planned.
type Recorder struct{ *Evidence }

// Record begins with a report that has its plan.
func Record(report *pb.Report) (Recorder, error) {
	ev, err := index(report)
	return Recorder{ev}, err
}

// AddRows enters more rows in the report, unless they name paths that it cannot have.
func (r Recorder) AddRows(rows []*pb.Row) {
	for _, row := range rows {
		if r.addRow(row) {
			r.Report.Rows = append(r.Report.Rows, row)
		}
	}
}

// Borrow enters borrowed paths in the report.
func (r Recorder) Borrow(rows []*pb.Row) {
	for _, row := range rows {
		if r.addBorrowed(row) {
			r.Report.Borrowed = append(r.Report.Borrowed, row)
		}
	}
}

// AddTraces enters traces on planned paths in the report.
func (r Recorder) AddTraces(traces []*pb.Trace) {
	r.Report.Traces = append(r.Report.Traces, traces...)
	r.addTraces(traces)
}

// AddSizes enters size proofs in the report.
func (r Recorder) AddSizes(proofs []*pb.SizeProof) {
	for _, proof := range proofs {
		if r.addSizes(proof) {
			r.Report.Sizes = append(r.Report.Sizes, proof)
		}
	}
}

// PlanPods enters the pod network in the report, or indexes it afresh.
func (r Recorder) PlanPods(network *pb.PodNetwork) error {
	r.Report.Pods = network
	return r.addPods()
}
