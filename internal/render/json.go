package render

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// JSON returns the protojson form of a report. "findings" is there even when it is empty, so that
// `jq '.findings[]'` works on a sound network.
func JSON(report *pb.Report) ([]byte, error) {
	return indentedJSON(report, "findings", len(report.GetFindings()) == 0 && report.GetFormat() != 0)
}

// PlanJSON returns the protojson form of a plan, likewise with "nodes".
func PlanJSON(plan *pb.Plan) ([]byte, error) {
	return indentedJSON(plan, "nodes", len(plan.GetNodes()) == 0 && len(plan.GetRules()) > 0)
}

func indentedJSON(message proto.Message, list string, addEmptyList bool) ([]byte, error) {
	compact, err := protojson.Marshal(message)
	if err != nil {
		return nil, err
	}
	if addEmptyList {
		compact = slices.Insert(compact, 1, fmt.Appendf(nil, `%q:[],`, list)...)
	}
	var indented bytes.Buffer // protojson varies its own spacing on purpose.
	if err := json.Indent(&indented, compact, "", "  "); err != nil {
		return nil, err
	}
	return append(inertJSON(indented.Bytes()), '\n'), nil
}

// inertJSON escapes what JSON allows in a string, and a terminal or a CI system would obey.
func inertJSON(text []byte) []byte {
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
