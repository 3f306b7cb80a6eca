package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/diff"
	"github.com/probemesh/probemesh/internal/report/render"
)

// comparison is the diff command.
type comparison struct {
	cmd    *cobra.Command
	access access
	notes  []string
}

func newDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [A [B]]",
		Short: "Say what changed from one run to another",
		Long: `diff lists the findings that appeared or cleared from run A to run B, and beside them what changed
on the hosts: MTUs, slaves, addresses and routes.

Each is a stored run (an ID or its start, latest, latest~N), or a report saved with -o json ("-" is
standard input). Two files need no server and no token. Without B, it is the latest run of the whole
mesh. Without A too, that is the one before it that asked the same.

Exit status: 1 if an error appeared or changed, else 3 if B is inconclusive, else 0.`,
		Example: `  # What did last night's change break?
  probemeshctl runs --changes --server 192.0.2.10 --token-file operator.token
  probemeshctl diff latest~1 --server 192.0.2.10 --token-file operator.token

  # Before and after, without a server.
  probemeshctl matrix --port 6443 -o json=before.json
  probemeshctl matrix --port 6443 -o json | probemeshctl diff before.json -`,
		Args: arguments(0, 2),
	}
	c := &comparison{cmd: cmd}
	c.access.addHistoryFlags(cmd.Flags())
	output := newTextOrJSONOutput(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		d, err := c.compare(args)
		if err != nil {
			return err
		}
		json, err := render.DiffJSON(d)
		if err != nil {
			return err
		}
		switch err := output.showTextOrJSON(func(style render.Style) string { return render.Diff(d, style) }, string(json)); {
		case err != nil:
			return err
		case diff.Worse(d):
			return &command.ExitError{Status: command.StatusFail}
		case d.GetTo().GetSummary().GetResult() == pb.Result_RESULT_INCONCLUSIVE:
			return &command.ExitError{Status: command.StatusInconclusive}
		default:
			return nil
		}
	}
	return cmd
}

func (c *comparison) compare(names []string) (d *pb.Diff, err error) {
	if slices.Equal(names, []string{"-", "-"}) {
		return nil, errors.New("standard input holds only one report; give the other as a file")
	}
	if len(names) < 2 {
		if names, err = c.complete(names); err != nil {
			return nil, err
		}
	}
	from, err := c.load(names[0])
	if err != nil {
		return nil, err
	}
	to, err := c.load(names[1])
	if err != nil {
		return nil, err
	}
	d = diff.Compare(from, to)
	d.Notes = slices.Concat(c.notes, d.GetNotes())
	return d, nil
}

// complete takes the runs that were not named from the history.
func (c *comparison) complete(names []string) ([]string, error) {
	history, err := c.access.history()
	if err != nil && c.access.server == "" {
		err = fmt.Errorf("%w, or name two saved reports", err)
	}
	if err != nil {
		return nil, err
	}
	list, err := history.list(c.cmd, 0)
	if err != nil {
		return nil, err
	}
	from, to := diff.Latest(list.GetRuns())
	switch {
	case to == nil:
		return nil, errors.New("the server has stored no run yet; order one with `probemeshctl matrix --server`, or name two saved reports")
	case len(names) == 0 && from == nil:
		return nil, fmt.Errorf("the server has no earlier run like %s; order another, or name two of those that `probemeshctl runs` lists", to.GetId())
	case len(names) == 0:
		names = []string{from.GetId()}
	}
	if later := slices.Index(list.GetRuns(), to); later > 0 {
		c.notes = append(c.notes, fmt.Sprintf("Passed over %s of `nodes` or `probe`.", words.Count(later, "later run")))
	}
	return append(names, to.GetId()), nil
}

// load draws a run's conclusions again, so that two releases' rules make no difference of their own.
func (c *comparison) load(name string) (*evidence.Evidence, error) {
	if isFile(name) || !runName.MatchString(name) {
		report, err := readReport(name, c.cmd.InOrStdin())
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%q is neither a file nor the name of a run: an ID or its start, latest, or latest~N", name)
		}
		if err != nil {
			return nil, fmt.Errorf("report %s: %w", name, err)
		}
		return evidence.Load(report)
	}
	history, err := c.access.history()
	if err != nil {
		return nil, fmt.Errorf("%q is no file: %w", name, err)
	}
	report, err := history.get(c.cmd, name)
	if err != nil {
		return nil, err
	}
	if err := diagnose.Conclude(report); err != nil {
		return nil, fmt.Errorf("run %s: %w", name, err)
	}
	return evidence.Load(report)
}
