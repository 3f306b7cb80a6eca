package compat

import (
	"flag"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/spec"
	"github.com/probemesh/probemesh/internal/test/lab"
)

const namesFile = "testdata/names.txt"

var record = flag.Bool("record", false, "add new names to "+namesFile)

func TestNamesOnlyGrow(t *testing.T) {
	t.Parallel()
	released := strings.FieldsFunc(read(t, namesFile), func(r rune) bool { return r == '\n' })
	l, pageURL := watchedLab(t)
	offered := slices.Concat(
		commands(l, l.AgentPath()), commands(l, l.ServerPath()), commands(l, l.CtlPath()),
		each.Map(finding.Catalogue, func(entry finding.Entry) string { return "finding " + string(entry.Code) }),
		each.Map(spec.ProfileNames(), func(name string) string { return "profile " + name }),
		metrics(t, l), routes(t, l, pageURL, released),
	)

	if gone := without(released, offered); len(gone) > 0 {
		t.Fatalf("these were released, and must stay:\n%s", strings.Join(gone, "\n"))
	}
	added := without(offered, released)
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(append(released, added...))))
		if err := os.WriteFile(namesFile, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("these are new; if they are to stay for good, run `go test ./internal/test/e2e/compat -record`:\n%s", strings.Join(added, "\n"))
	}
}

func without(names, others []string) []string {
	return each.Where(names, func(name string) bool { return !slices.Contains(others, name) })
}

// watchedLab has a server whose scheduled run has made a finding, so that every metric has a series.
func watchedLab(t *testing.T) (l *lab.Lab, pageURL string) {
	t.Helper()
	l = lab.New(t)
	l.Plain(1, 2)
	l.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	l.StartMesh()
	server := l.Operator.StartServer("--every", "1h", "--spec", l.WriteFile("spec.yaml", "version: 1\nrules: [{from: all, to: all, ports: [6443]}]\n"))
	l.Await("a scheduled run", func() bool {
		_, served := l.Operator.Get(lab.ServerURL + "/metrics")
		return strings.Contains(served, "\nprobemesh_findings{")
	})
	return l, server.PageURL()
}

var (
	flagLine     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)`)
	commandLines = regexp.MustCompile(`(?m)^.*Commands:\n((?:  \S.*\n)+)`)
)

// commands lists a command, its flags and all that is below it, as --help has them.
func commands(l *lab.Lab, program string, words ...string) []string {
	title := strings.Join(append([]string{filepath.Base(program)}, words...), " ")
	help := l.Operator.Must(program, slices.Concat(words, []string{"--help"})...)
	names := []string{"command " + title}
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
		short, long := match[1], match[2]
		if names = append(names, "flag "+title+" "+long); short != "" {
			names = append(names, "flag "+title+" "+long+" "+short)
		}
	}
	for _, section := range commandLines.FindAllStringSubmatch(help, -1) {
		for line := range strings.Lines(section[1]) {
			names = append(names, commands(l, program, slices.Concat(words, strings.Fields(line)[:1])...)...)
		}
	}
	return names
}

// metrics lists the project's own metrics, each with its type and with each of its labels.
func metrics(t *testing.T, l *lab.Lab) (names []string) {
	t.Helper()
	_, served := l.Operator.Get(lab.ServerURL + "/metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(served))
	if err != nil {
		t.Fatal(err)
	}
	for name, family := range families {
		if !strings.HasPrefix(name, "probemesh_") {
			continue
		}
		names = append(names, "metric "+name+" "+strings.ToLower(family.GetType().String()))
		for _, label := range family.GetMetric()[0].GetLabel() {
			names = append(names, "metric "+name+"{"+label.GetName()+"}")
		}
	}
	return names
}

// routes lists those that the server answers, of the released ones and those in its source.
func routes(t *testing.T, l *lab.Lab, pageURL string, released []string) []string {
	t.Helper()
	answers := func(name string) bool {
		path, isRoute := strings.CutPrefix(name, "route ")
		if !isRoute {
			return false
		}
		status, _ := l.Operator.Get(pageURL + strings.ReplaceAll(path, "{run}", "latest"))
		return status != http.StatusNotFound
	}
	if answers("route /no-such-route") {
		t.Fatal("the server answers any path, so a lost route would not show")
	}
	return each.Where(each.Distinct(slices.Concat(released, routesInSource(t)), each.Itself), answers)
}

var routePattern = regexp.MustCompile(`\.Handle(?:Func)?\("(?:\w+ )?(/[^"]*?)(?:\{\$\})?"`)

// routesInSource finds new routes, which a running server has no way to list.
func routesInSource(t *testing.T) (names []string) {
	t.Helper()
	err := filepath.WalkDir("../../../../server", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, match := range routePattern.FindAllStringSubmatch(read(t, path), -1) {
				names = append(names, "route "+match[1])
			}
		}
		return err
	})
	if err != nil || len(names) == 0 {
		t.Fatalf("found no route in the server's source (%v)", err)
	}
	return names
}
