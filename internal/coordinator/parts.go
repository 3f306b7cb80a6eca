package coordinator

import (
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// partSize keeps a part well under the 4 MiB that gRPC clients accept by default.
const partSize = 1 << 20

// Parts splits a report for streaming. Merged in order with proto.Merge, the parts are the whole.
func Parts(report *pb.Report) iter.Seq[*pb.Report] {
	return func(yield func(*pb.Report) bool) {
		whole, part, size := report.ProtoReflect(), new(pb.Report), 0
		fields := whole.Descriptor().Fields()
		for i := range fields.Len() {
			field := fields.Get(i)
			if !whole.Has(field) {
				continue
			}
			if !field.IsList() || field.Kind() != protoreflect.MessageKind {
				part.ProtoReflect().Set(field, whole.Get(field))
				continue
			}
			for list, j := whole.Get(field).List(), 0; j < list.Len(); j++ {
				part.ProtoReflect().Mutable(field).List().Append(list.Get(j))
				if size += proto.Size(list.Get(j).Message().Interface()); size < partSize {
					continue
				}
				if !yield(part) {
					return
				}
				part, size = new(pb.Report), 0
			}
		}
		yield(part)
	}
}
