package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// format is a form of a report.
type format string

const (
	textFormat     format = "text"
	jsonFormat     format = "json"
	junitFormat    format = "junit"
	markdownFormat format = "markdown"
	csvFormat      format = "csv"
	htmlFormat     format = "html"
	scriptFormat   format = "script"
)

var formats = []format{textFormat, jsonFormat, junitFormat, markdownFormat, csvFormat, htmlFormat, scriptFormat}

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

// Set reads the -o of a command that makes no report.
func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != textFormat && *f != jsonFormat {
		return fmt.Errorf("want %s or %s", textFormat, jsonFormat)
	}
	return nil
}

// target is a format, and where it goes.
type target struct {
	format format
	file   string // empty for a plain format, which goes to standard output
}

func (t target) String() string { return strings.TrimSuffix(string(t.format)+"="+t.file, "=") }

func (t target) plain() bool { return t.file == "" }

// targets is the value of -o.
type targets []target

func (*targets) String() string { return "" }
func (*targets) Type() string   { return "format" }

// Set adds a comma list. A plain format overrides that of an earlier -o, as a script's default must allow.
// The sound items count even beside a bad one, so that their earlier files are withdrawn.
func (ts *targets) Set(list string) (err error) {
	var added targets
	for item := range strings.SplitSeq(list, ",") {
		name, file, hasFile := strings.Cut(strings.TrimSpace(item), "=")
		t := target{format(strings.ToLower(name)), file}
		switch {
		case !slices.Contains(formats, t.format):
			err = cmp.Or(err, fmt.Errorf("%q is no format; want text or json, script for the remedies, or for CI junit, markdown, csv or html, each alone or as FORMAT=FILE", name))
		case hasFile && file == "":
			err = cmp.Or(err, errors.New("no file follows the =; is a variable unset?"))
		default:
			added = append(added, t)
		}
	}
	if slices.ContainsFunc(added, target.plain) {
		*ts = slices.DeleteFunc(*ts, target.plain)
	}
	*ts = append(*ts, added...)
	return err
}
