package render

import (
	"encoding/json"

	"github.com/probemesh/probemesh/internal/model/finding"
)

// Entry returns a finding code's description.
func Entry(entry finding.Entry, style Style) string {
	p := newPage(style)
	p.line(bold.of(string(entry.Code)))
	p.table(gutter, [][]span{
		{faint.of("meaning"), plain.of(entry.Meaning)},
		{faint.of("severity"), plain.of(entry.Severity)},
		{faint.of("remedy"), plain.of(entry.Remedy)},
	})
	return p.String()
}

// EntryJSON returns a finding code's description as a JSON object.
func EntryJSON(entry finding.Entry) string {
	text, _ := json.MarshalIndent(map[string]string{ // Strings always encode.
		"code": string(entry.Code), "meaning": entry.Meaning, "severity": entry.Severity, "remedy": entry.Remedy,
	}, "", "  ")
	return string(text) + "\n"
}
