package cli

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/report/render"
)

func newRuns() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "runs",
		Short: "List the runs that a server has stored",
		Long: `runs lists a server's history, the newest first: the runs of its schedule, and those ordered with
--server. A * marks a run whose findings or hosts differ from the one before that asked the same.`,
		Example: `  probemeshctl runs --server 192.0.2.10 --token-file operator.token

  # When did something change?
  probemeshctl runs --changes`,
		Args: command.NoArgs,
	}
	var access access
	access.addHistoryFlags(cmd.Flags())
	limit := cmd.Flags().Uint32("limit", 20, "list at most this `number` of runs; 0 is all")
	onlyChanges := cmd.Flags().Bool("changes", false, "leave out the runs that are like the one before")
	output := newTextOrJSONOutput(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		history, err := access.history()
		if err != nil {
			return err
		}
		fetched := *limit
		if *onlyChanges {
			fetched = 0
		}
		list, err := history.list(cmd, fetched)
		if err != nil {
			return err
		}
		if *onlyChanges {
			list.Runs = slices.DeleteFunc(list.Runs, func(run *pb.RunEntry) bool { return run.GetNovelty() == pb.Novelty_NOVELTY_SAME })
			if list.More = *limit > 0 && len(list.GetRuns()) > int(*limit); list.GetMore() {
				list.Runs = list.Runs[:*limit]
			}
		}
		json, err := render.RunsJSON(list)
		if err != nil {
			return err
		}
		return output.showTextOrJSON(func(style render.Style) string { return render.Runs(list, style) }, string(json))
	}
	return cmd
}

func newTextOrJSONOutput(cmd *cobra.Command) *output {
	output := newOutput(cmd)
	output.onlyTextOrJSON()
	cmd.Flags().Lookup("output").Usage = "text or json; repeat as `FORMAT[=FILE]` to write both (default text)"
	return output
}

func newShow() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show RUN",
		Short: "Show a run that a server has stored",
		Long: `show prints a stored run with the conclusions that were drawn then, and exits as the run did.

RUN is an ID or the start of one, latest, or latest~N for the Nth before the latest.`,
		Example: `  probemeshctl show latest --server 192.0.2.10 --token-file operator.token
  probemeshctl show latest~1 --slaves -o json=report.json`,
		Args: arguments(1, 1),
	}
	var access access
	access.addHistoryFlags(cmd.Flags())
	output := newOutput(cmd)
	output.addMatrixFlags()
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if isFile(args[0]) && !runName.MatchString(args[0]) {
			return fmt.Errorf("%q is a file, and show takes a stored run; `probemeshctl explain` shows a saved report", args[0])
		}
		history, err := access.history()
		if err != nil {
			return err
		}
		report, err := history.get(cmd, args[0])
		if err != nil {
			return err
		}
		cmd.PrintErrf("Run %s, started %s UTC\n", words.Clean(report.GetId()), report.GetStarted().AsTime().Format(time.DateTime))
		return output.show(report)
	}
	return cmd
}

// runName is what could be meant for a stored run. The server judges the rest.
var runName = regexp.MustCompile(`^(?i:[0-9a-f]+|latest(~.*)?)$`)

func isFile(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || err == nil && !info.IsDir()
}
