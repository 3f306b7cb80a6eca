package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/probemesh/probemesh/internal/model/finding"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/report/stored"
)

const largestReport = 1 << 30

func newExplain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain REPORT|CODE",
		Short: "Diagnose a saved report again, or describe a finding's code",
		Long: `explain draws the conclusions of a report saved with -o json again, from its evidence and with
this release's rules. It needs no mesh and no token, and exits as the run would. "-" reads the
report from standard input.

Given a finding's code, it prints what that means and what to do.`,
		Example: `  probemeshctl explain report.json --slaves
  probemeshctl explain report.json -o junit=report.xml -o csv=paths.csv
  probemeshctl explain bond-slave-loss`,
		Args: arguments(1, 1),
	}
	output := newOutput(cmd)
	output.addMatrixFlags()
	output.noReport = func() bool {
		_, isCode := finding.Lookup(cmd.Flags().Arg(0))
		return isCode
	}
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if entry, isCode := finding.Lookup(args[0]); isCode {
			return output.showTextOrJSON(func(style render.Style) string { return render.Entry(entry, style) }, render.EntryJSON(entry))
		}
		report, err := readReport(args[0], cmd.InOrStdin())
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%q is neither a file nor a finding's code, such as %s", args[0], finding.BondSlaveLoss)
		}
		if err != nil {
			return fmt.Errorf("report %s: %w", args[0], err)
		}
		return output.show(report)
	}
	return cmd
}

// readReport returns a saved report with fresh conclusions.
func readReport(path string, stdin io.Reader) (*pb.Report, error) {
	const advice = "save one with `probemeshctl matrix -o json`"
	var text []byte
	var err error
	if path == "-" {
		text, err = textfile.Decode(stdin, largestReport)
	} else {
		text, err = textfile.Read(path, largestReport)
	}
	if err != nil {
		return nil, err
	}

	// A later release may add fields within the same format.
	report := new(pb.Report)
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, report); err != nil {
		return nil, fmt.Errorf("it is not a report in JSON (%w); %s", err, advice)
	}
	switch {
	case report.GetFormat() > evidence.Format:
		return nil, errNewerReport(report)
	case report.GetFormat() == 0 || report.GetRequest() == nil || len(report.GetNodes()) == 0:
		return nil, errors.New("it is not a whole probemesh report; " + advice)
	}
	saved := report.GetSummary()
	if err = stored.Unpack(report); err == nil {
		err = diagnose.Conclude(report)
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w; %s", err, advice)
	}
	if saved.GetPaths() != report.GetSummary().GetPaths() {
		return nil, fmt.Errorf("it is damaged: its summary counts %d paths, and its rows hold %d; %s",
			saved.GetPaths(), report.GetSummary().GetPaths(), advice)
	}
	return report, nil
}

func errNewerReport(report *pb.Report) error {
	return fmt.Errorf("it has format %d, and this release reads up to %d; use a newer probemeshctl", report.GetFormat(), evidence.Format)
}
