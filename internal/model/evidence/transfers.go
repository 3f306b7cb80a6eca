package evidence

import (
	"fmt"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// Transfer is one measurement of the rate, in the direction of its data.
type Transfer struct {
	*pb.Transfer
	Pair
}

func (ev *Evidence) addTransfers() error {
	for i, message := range ev.Report.GetTransfers() {
		if !ev.has(message.GetSource()) || !ev.has(message.GetDestination()) {
			return fmt.Errorf("transfer %d names endpoints that the report does not have", i)
		}
		ev.Transfers = append(ev.Transfers, Transfer{message, Pair{ev.Endpoints[message.GetSource()], ev.Endpoints[message.GetDestination()]}})
	}
	return nil
}

// AddTransfer enters a transfer in the report.
func (r Recorder) AddTransfer(t Transfer) {
	r.Report.Transfers, r.Transfers = append(r.Report.Transfers, t.Transfer), append(r.Transfers, t)
}
