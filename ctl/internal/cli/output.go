package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/page"
	"github.com/probemesh/probemesh/internal/report/render"
)

// output is how a command shows its report.
type output struct {
	cmd      *cobra.Command
	targets  targets
	slaves   bool
	measures measures

	// noReport says that the result is no run's report, and so has only the forms text and JSON.
	noReport func() bool

	unparsed []string // the words of a command line that was refused, any of which may be an input
	sinks    []sink
	shown    bool
}

// errUnfinished is what the files say while a command runs, and so after a kill.
var errUnfinished = errors.New("the run has not ended, or was killed")

// newOutput adds -o to a command, and takes its hooks: the outputs are checked before it starts,
// and however it ends, none is left holding an earlier run's result.
func newOutput(cmd *cobra.Command) *output {
	o := &output{cmd: cmd, noReport: func() bool { return false }}
	cmd.Flags().VarP(&o.targets, "output", "o", "text, json, junit, markdown, csv, html or script; repeat as `FORMAT[=FILE]` to write several (default text)")
	o.watchUsage()
	cmd.PreRunE = func(*cobra.Command, []string) error {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.orShowError(run(cmd, args)) }
		if err := o.check(); err != nil {
			return o.orShowError(err)
		}
		return o.withdraw(o.files(), errUnfinished)
	}
	return o
}

// onlyTextOrJSON is for a command that never makes a report.
func (o *output) onlyTextOrJSON() { o.noReport = func() bool { return true } }

func (o *output) addMatrixFlags() {
	o.cmd.Flags().Var(&o.measures, "show", "add a grid of what was measured: latency, mtu or loss")
	o.cmd.Flags().BoolVar(&o.slaves, "slaves", false, "add a slave-by-peer grid for each bond")
}

// check refuses the outputs that could not be written, and keeps the others.
func (o *output) check() (refusal error) {
	o.sinks = nil
	for _, t := range o.targets {
		if o.noReport() && t.format != textFormat && t.format != jsonFormat {
			o.sinks = nil // This is no run, so the files of the last one stand.
			return fmt.Errorf("-o %s: only a run's report has that form; want text or json", t)
		}
		if err := o.add(t); err != nil {
			refusal = cmp.Or(refusal, fmt.Errorf("-o %s: %w", t, err))
		}
	}
	if !slices.ContainsFunc(o.sinks, func(s sink) bool { return s.kind == standardOutput }) {
		o.sinks = append(o.sinks, sink{target: target{format: textFormat}, kind: standardOutput})
	}
	slices.SortStableFunc(o.sinks, func(a, b sink) int { return cmp.Compare(a.kind, b.kind) })
	return refusal
}

func (o *output) add(t target) error {
	s, err := newSink(t, o.cmd.OutOrStdout())
	if err != nil {
		return fmt.Errorf("%w; name a file that you can write, in a folder that exists", err)
	}
	if slices.ContainsFunc(o.otherFiles(), s.holds) {
		return errors.New("the command uses that file for something else; name another")
	}
	if s.holdsResult() && o.usesStale(s) {
		return fmt.Errorf("the earlier file would be kept as %s, which the command uses; rename that", t.file+staleSuffix)
	}
	for _, other := range o.sinks {
		switch {
		case other.kind == stream || other.path != s.path:
		case other.format == s.format:
			return nil
		default:
			return fmt.Errorf("%s goes to %s already; give each format its own file, as FORMAT=FILE", other.format, cmp.Or(s.path, "standard output"))
		}
	}
	o.sinks = append(o.sinks, s)
	return nil
}

// otherFiles returns what the command reads or saves, which no output may replace.
func (o *output) otherFiles() []string {
	files := slices.Concat(o.cmd.Flags().Args(), o.unparsed)
	for _, name := range []string{"token-file", "spec", "inventory", "pcap", "ssh-key", "ssh-config"} {
		if flag := o.cmd.Flags().Lookup(name); flag == nil {
			continue
		} else if list, isList := flag.Value.(pflag.SliceValue); isList {
			files = append(files, list.GetSlice()...)
		} else {
			files = append(files, flag.Value.String())
		}
	}
	return files
}

// usesStale reports whether the command reads or writes the file in which a sink's earlier result is kept.
func (o *output) usesStale(s sink) bool {
	stale := sink{kind: regularFile, path: s.path + staleSuffix}
	return slices.ContainsFunc(o.otherFiles(), stale.holds) || slices.ContainsFunc(o.targets, func(t target) bool { return stale.holds(t.file) })
}

func (o *output) files() []sink {
	return each.Where(o.sinks, func(s sink) bool { return s.kind == regularFile })
}

// show writes a report to every output, and returns the exit status that it calls for.
func (o *output) show(report *pb.Report) error {
	ev, err := evidence.Load(report)
	if err != nil {
		return &command.ExitError{Status: command.StatusInconclusive, Err: fmt.Errorf("writing the report: %w", err)}
	}
	switch err, result := o.writeAll(func(w io.Writer, s sink) error { return o.render(w, s, ev) }), report.GetSummary().GetResult(); {
	case err != nil:
		return err
	case result == pb.Result_RESULT_PASS:
		return nil
	case result == pb.Result_RESULT_FAIL:
		return &command.ExitError{Status: command.StatusFail}
	default:
		return &command.ExitError{Status: command.StatusInconclusive}
	}
}

// showTextOrJSON writes what is no report, and so has only two forms.
func (o *output) showTextOrJSON(text func(render.Style) string, json string) error {
	return o.writeAll(func(w io.Writer, s sink) error {
		if s.format == jsonFormat {
			return writeString(json)(w)
		}
		return writeString(text(styleOf(w)))(w)
	})
}

// writeAll goes on after an output that fails.
func (o *output) writeAll(write func(io.Writer, sink) error) error {
	o.shown = true
	var errs []error
	for _, s := range o.sinks {
		if err := s.write(o.cmd.OutOrStdout(), func(w io.Writer) error { return write(w, s) }); err != nil {
			errs = append(errs, fmt.Errorf("writing the report as %s: %w", s.target, err))
		} else if s.kind == regularFile && !o.usesStale(s) {
			_ = os.Remove(s.path + staleSuffix) // Most often there is none.
		}
	}
	if errs != nil {
		return &command.ExitError{Status: command.StatusInconclusive, Err: errors.Join(errs...)}
	}
	return nil
}

// orShowError passes on a command's error, which becomes the result if there is no report.
func (o *output) orShowError(cause error) error {
	if cause == nil || o.shown {
		return cause
	}
	return errors.Join(cause, o.withdraw(o.sinks, cause))
}

// withdraw retires the earlier results, and gives the cause in the formats that CI systems show.
func (o *output) withdraw(sinks []sink, cause error) error {
	cause = errors.New(command.Message(cause))
	forms := map[format]string{junitFormat: render.JUnitOfError(cause), markdownFormat: render.MarkdownOfError(cause)}
	var errs []error
	for _, s := range sinks {
		if err := s.retire(); err != nil {
			errs = append(errs, fmt.Errorf("-o %s: an earlier run's file cannot be moved or emptied (%w); remove it", s.target, err))
		} else if text, has := forms[s.format]; has {
			_ = s.write(o.cmd.OutOrStdout(), writeString(text)) // No result is no pass either, and a full disk must not stop the run.
		}
	}
	return errors.Join(errs...)
}

func (o *output) render(w io.Writer, s sink, ev *evidence.Evidence) error {
	var text string
	switch request := ev.Report.GetRequest(); {
	case s.format == csvFormat:
		return render.CSV(w, ev)
	case s.format == htmlFormat:
		return page.Write(w, ev)
	case s.format == jsonFormat:
		return render.WriteJSON(w, ev.Report)
	case s.format == scriptFormat:
		text = render.Script(ev)
	case s.format == junitFormat:
		text = render.JUnit(ev.Report)
	case s.format == markdownFormat:
		text = render.Markdown(ev)
	case request.GetMembersOnly():
		text = render.Nodes(ev, styleOf(w))
	case request.GetPair() != nil:
		text = render.Probe(ev, styleOf(w))
	default:
		text = render.Matrix(ev, o.slaves, styleOf(w), o.measures...)
	}
	return writeString(text)(w)
}
