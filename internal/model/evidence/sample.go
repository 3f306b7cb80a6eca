package evidence

import pb "github.com/probemesh/probemesh/gen/probemesh/v1"

// AddRows enters in the report, and indexes, the rows by which a planner has widened a sample.
func (ev *Evidence) AddRows(rows []*pb.Row) {
	for _, row := range rows {
		if ev.addRow(row) {
			ev.Report.Rows = append(ev.Report.Rows, row)
		}
	}
}
