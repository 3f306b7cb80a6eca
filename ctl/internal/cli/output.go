package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/command"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/render"
)

// format is the value of -o.
type format string

const (
	textFormat format = "text"
	jsonFormat format = "json"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != textFormat && *f != jsonFormat {
		return fmt.Errorf("want %s or %s", textFormat, jsonFormat)
	}
	return nil
}

// output is how a command shows its report.
type output struct {
	cmd    *cobra.Command
	format format
	slaves bool
}

func newOutput(cmd *cobra.Command) *output {
	o := &output{cmd: cmd, format: textFormat}
	cmd.Flags().VarP(&o.format, "output", "o", "text or json")
	return o
}

func (o *output) addSlavesFlag() {
	o.cmd.Flags().BoolVar(&o.slaves, "slaves", false, "add a slave-by-peer grid for each bond")
}

// show prints a report, and returns the exit status that it calls for.
func (o *output) show(report *pb.Report) error {
	text, err := o.render(report)
	if err == nil {
		_, err = io.WriteString(o.cmd.OutOrStdout(), text)
	}
	switch result := report.GetSummary().GetResult(); {
	case err != nil:
		return &command.ExitError{Status: command.StatusInconclusive, Err: fmt.Errorf("writing the report: %w", err)}
	case result == pb.Result_RESULT_PASS:
		return nil
	case result == pb.Result_RESULT_FAIL:
		return &command.ExitError{Status: command.StatusFail}
	default:
		return &command.ExitError{Status: command.StatusInconclusive}
	}
}

func (o *output) render(report *pb.Report) (string, error) {
	if o.format == jsonFormat {
		text, err := render.JSON(report)
		return string(text), err
	}
	ev, err := evidence.Load(report)
	switch style := styleOf(o.cmd.OutOrStdout()); {
	case err != nil:
		return "", err
	case report.GetRequest().GetMembersOnly():
		return render.Nodes(ev, style), nil
	case report.GetRequest().GetPair() != nil:
		return render.Probe(ev, style), nil
	default:
		return render.Matrix(ev, o.slaves, style), nil
	}
}

// terminalWidth returns false if w is a pipe, a file, or a terminal that takes no escapes.
func terminalWidth(w io.Writer) (int, bool) {
	file, isFile := w.(*os.File)
	if !isFile {
		return 0, false
	}
	width, _, err := term.GetSize(int(file.Fd()))
	return width, err == nil && os.Getenv("TERM") != "dumb"
}

func styleOf(w io.Writer) render.Style {
	width, isTerminal := terminalWidth(w)
	if columns, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && columns > 0 {
		width = columns
	}
	return render.Style{Width: width, Color: isTerminal && os.Getenv("NO_COLOR") == ""}
}
