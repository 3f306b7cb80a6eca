package render

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/report/stored"
)

// JSON returns what WriteJSON writes.
func JSON(report *pb.Report) ([]byte, error) {
	var text bytes.Buffer
	err := WriteJSON(&text, report)
	return text.Bytes(), err
}

// WriteJSON writes the protojson form of a report. "findings" is there even when it is empty, so that
// `jq '.findings[]'` works on a sound network.
func WriteJSON(w io.Writer, report *pb.Report) error {
	return writeJSON(w, stored.Pack(report), "findings", len(report.GetFindings()) == 0 && report.GetFormat() != 0)
}

// PlanJSON returns the protojson form of a plan, likewise with "nodes".
func PlanJSON(plan *pb.Plan) ([]byte, error) {
	var text bytes.Buffer
	err := writeJSON(&text, plan, "nodes", len(plan.GetNodes()) == 0 && len(plan.GetRules()) > 0)
	return text.Bytes(), err
}

const (
	indent = "  "
	// mostIndented is the longest list whose items are indented. A longer one has a line for each, at a third of the size.
	mostIndented = 256
)

// writeJSON encodes a message's lists item by item: the text of a large report is many times its size.
func writeJSON(w io.Writer, message proto.Message, list string, addEmptyList bool) error {
	out, whole, separator := bufio.NewWriter(w), message.ProtoReflect(), "\n"
	fmt.Fprint(out, "{") // Flush reports what fails.
	if addEmptyList {
		fmt.Fprintf(out, "\n%s%q: []", indent, list)
		separator = ",\n"
	}
	for i, fields := 0, whole.Descriptor().Fields(); i < fields.Len(); i++ {
		if field := fields.Get(i); whole.Has(field) {
			fmt.Fprint(out, separator)
			if err := writeField(out, whole, field); err != nil {
				return err
			}
			separator = ",\n"
		}
	}
	if separator != "\n" {
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out, "}")
	return out.Flush()
}

// traceBlock is thousands of numbers, and is never indented.
var traceBlock = new(pb.TraceBlock).ProtoReflect().Descriptor()

func writeField(out io.Writer, whole protoreflect.Message, field protoreflect.FieldDescriptor) error {
	if !field.IsList() || field.Kind() != protoreflect.MessageKind {
		alone := whole.New()
		alone.Set(field, whole.Get(field))
		text, err := indentedJSON(alone, "")
		fmt.Fprintf(out, "%s", bytes.TrimSuffix(bytes.TrimPrefix(text, []byte("{\n")), []byte("\n}")))
		return err
	}
	fmt.Fprintf(out, "%s%q: [", indent, field.JSONName())
	items := whole.Get(field).List()
	encode := func(item protoreflect.Message) ([]byte, error) { return indentedJSON(item, indent+indent) }
	if items.Len() > mostIndented || field.Message() == traceBlock {
		encode = compactJSON
	}
	for i, separator := 0, "\n"; i < items.Len(); i, separator = i+1, ",\n" {
		text, err := encode(items.Get(i).Message())
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s%s%s", separator, indent+indent, text)
	}
	fmt.Fprintf(out, "\n%s]", indent)
	return nil
}

func indentedJSON(message protoreflect.Message, prefix string) ([]byte, error) {
	compact, err := compactJSON(message)
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, compact, prefix, indent)
	return indented.Bytes(), err
}

func compactJSON(message protoreflect.Message) ([]byte, error) {
	text, err := protojson.Marshal(message.Interface())
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer // protojson varies its own spacing on purpose.
	err = json.Compact(&compact, text)
	return inertJSON(compact.Bytes()), err
}

// inertJSON escapes what JSON allows in a string, and a terminal or a CI system would obey.
func inertJSON(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b == '#' || b > '~' }) { // JSON has escaped the controls below space.
		return text
	}
	escaped := make([]byte, 0, len(text)+1)
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			escaped = utf8.AppendRune(escaped, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return logCommand.ReplaceAll(escaped, []byte(`#\u0023$1`))
}
