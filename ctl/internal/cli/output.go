package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/command"
	"github.com/probemesh/probemesh/internal/evidence"
	"github.com/probemesh/probemesh/internal/page"
	"github.com/probemesh/probemesh/internal/render"
)

// output is how a command shows its report.
type output struct {
	cmd      *cobra.Command
	targets  targets
	slaves   bool
	measures measures

	sinks []sink
	shown bool
}

// newOutput adds -o to a command, and takes its PreRunE: however the command ends, the outputs are
// checked before it starts, and none is left holding an earlier run's result.
func newOutput(cmd *cobra.Command) *output {
	o := &output{cmd: cmd}
	cmd.Flags().VarP(&o.targets, "output", "o", "text, json, junit, markdown, csv or html; repeat as `FORMAT[=FILE]` to write several (default text)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.orShowError(run(cmd, args)) }
		return o.orShowError(o.check())
	}
	return o
}

func (o *output) addMatrixFlags() {
	o.cmd.Flags().Var(&o.measures, "show", "add a grid of what was measured: latency, mtu or loss")
	o.cmd.Flags().BoolVar(&o.slaves, "slaves", false, "add a slave-by-peer grid for each bond")
}

// check refuses the outputs that could not be written, and keeps the others.
func (o *output) check() (refusal error) {
	o.sinks = nil
	for _, t := range o.targets {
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
	files := slices.Clone(o.cmd.Flags().Args())
	for _, name := range []string{"token-file", "spec", "inventory", "pcap"} {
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
	for _, s := range o.sinks {
		if s.format != textFormat && s.format != jsonFormat {
			o.sinks = nil // This was no run, so the files of the last one stand.
			return fmt.Errorf("-o %s: only a run's report has that form; want text or json", s.target)
		}
	}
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
			errs = append(errs, fmt.Errorf("writing the report as %s: %w", s.target, err), s.retire())
		}
	}
	if errs != nil {
		return &command.ExitError{Status: command.StatusInconclusive, Err: errors.Join(errs...)}
	}
	return nil
}

// orShowError passes on a command's error. If that left it without a report, the error becomes the
// result in the formats that CI systems show, and the files of the others are retired.
func (o *output) orShowError(cause error) error {
	if cause == nil || o.shown {
		return cause
	}
	forms := map[format]string{junitFormat: render.JUnitOfError(cause), markdownFormat: render.MarkdownOfError(cause)}
	for _, s := range o.sinks {
		if text, has := forms[s.format]; has && s.write(o.cmd.OutOrStdout(), writeString(text)) == nil {
			continue
		}
		if err := s.retire(); err != nil {
			o.cmd.PrintErrf("%s: %q is still an earlier run's, and could not be moved\n", o.cmd.Root().Name(), s.file)
		}
	}
	return cause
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
