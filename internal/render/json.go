package render

import (
	"bytes"
	"encoding/json"
	"slices"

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
	return append(indented.Bytes(), '\n'), nil
}
