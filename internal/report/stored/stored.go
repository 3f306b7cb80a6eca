// Package stored is the form in which a large report is saved: what it would say many times over
// is written once, in a table.
package stored

import (
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// Pack returns a report as it is to be saved. The two share their messages, and Unpack undoes it.
func Pack(report *pb.Report) *pb.Report {
	packed := shallowCopy(report)
	packTraces(packed)
	packDestinations(packed)
	if len(packed.GetDestinationSets()) > 0 { // Otherwise the verdicts stay as scripts know them.
		packed.Verdicts = joinPorts(packed.GetVerdicts())
	}
	return packed
}

// Unpack lists the traces, the verdicts and the destinations of a saved report.
func Unpack(report *pb.Report) error {
	if err := unpackTraces(report); err != nil {
		return err
	}
	report.Verdicts = splitPorts(report.GetVerdicts())
	return unpackDestinations(report)
}

func shallowCopies[M proto.Message](messages []M) []M { return each.Map(messages, shallowCopy) }

func shallowCopy[M proto.Message](message M) M {
	copied := message.ProtoReflect().New()
	for field, value := range message.ProtoReflect().Range {
		copied.Set(field, value)
	}
	return copied.Interface().(M)
}
