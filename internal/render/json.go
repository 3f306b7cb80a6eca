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

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

// JSON returns the protojson form of a report. "findings" is there even when it is empty, so that
// `jq '.findings[]'` works on a sound network.
func JSON(report *pb.Report) ([]byte, error) {
	compact, err := protojson.Marshal(report)
	if err != nil {
		return nil, err
	}
	if len(report.GetFindings()) == 0 && report.GetFormat() != 0 {
		compact = slices.Insert(compact, 1, []byte(`"findings":[],`)...)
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
