package run

import (
	"iter"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// partSize keeps a part well under the 4 MiB that gRPC clients accept by default.
const partSize = 1 << 20

// Parts splits a report or a plan for streaming. Merged in order with proto.Merge, the parts are the whole.
func Parts[M proto.Message](message M) iter.Seq[M] {
	return func(yield func(M) bool) {
		whole, size := message.ProtoReflect(), 0
		part, fields := whole.New(), whole.Descriptor().Fields()
		for i := range fields.Len() {
			field := fields.Get(i)
			if !whole.Has(field) {
				continue
			}
			if !field.IsList() || field.Kind() != protoreflect.MessageKind {
				part.Set(field, whole.Get(field))
				continue
			}
			for list, j := whole.Get(field).List(), 0; j < list.Len(); j++ {
				part.Mutable(field).List().Append(list.Get(j))
				if size += proto.Size(list.Get(j).Message().Interface()); size < partSize {
					continue
				}
				if !yield(part.Interface().(M)) {
					return
				}
				part, size = whole.New(), 0
			}
		}
		yield(part.Interface().(M))
	}
}
