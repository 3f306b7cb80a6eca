package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/command"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/render"
	"github.com/probemesh/probemesh/internal/test/fixture"
)

func execute(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	root := New()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&errs)
	return command.Execute(t.Context(), root), out.String(), errs.String()
}

func wantUsageError(t *testing.T, stdin string, args []string, want string) {
	t.Helper()
	status, stdout, stderr := execute(t, stdin, args...)
	if status != command.StatusUsage || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.Contains(stderr, want) {
		t.Errorf("%q: status %d, output %q, error %q; want status 2 and one line with %q", args, status, stdout, stderr, want)
	}
}

// None of these gets as far as having a token, so none opens a connection.
func TestBadUsageIsOneLineThatSaysWhatToDo(t *testing.T) {
	for line, want := range map[string]string{
		"matrx":                            "Did you mean this? matrix",
		"matrix --prot 80":                 "see `probemeshctl matrix --help`",
		"matrix 6443":                      `unexpected argument "6443"`,
		"matrix":                           "give either --mesh",
		"matrix --mesh a --server b":       "give either --mesh",
		"matrix --mesh http://a":           "write HOST, HOST:PORT",
		"matrix --mesh a":                  "give --token-file",
		"matrix --port=":                   "--port is empty",
		"matrix --port 80,99999":           `port "99999"`,
		"matrix --network 192.0.2.1":       "like 192.0.2.0/24",
		"matrix --expect-nodes 0":          "from 1 up",
		"matrix --wait=-1s":                "cannot be negative",
		"matrix --probe-timeout 1h":        "want from 10ms",
		"matrix -o yaml":                   "want text or json",
		"probe a":                          "probe SRC[:INTERFACE] DST",
		"probe a A":                        "name two different nodes",
		"probe a b:eth0":                   "DST is NODE",
		"explain bond-slave-los":           "neither a file nor a finding's code",
		"init a b":                         "init [DIR]",
		"matrix --port 80/\x1b[2Jtcp,icmp": `\x1b[2J`,
	} {
		wantUsageError(t, "", strings.Fields(line), want)
	}
}

func TestVariablesStandInForFlags(t *testing.T) {
	t.Setenv("PROBEMESH_MESH", "a")
	t.Setenv("PROBEMESH_TOKEN_FILE", filepath.Join(t.TempDir(), "from-variable"))
	wantUsageError(t, "", []string{"matrix"}, "from-variable")
	wantUsageError(t, "", []string{"matrix", "--token-file", "from-flag"}, "from-flag")
	wantUsageError(t, "", []string{"matrix", "--server", "b"}, "from-variable")
	t.Setenv("PROBEMESH_WAIT", "soon")
	wantUsageError(t, "", []string{"matrix"}, "PROBEMESH_WAIT")
}

func saved(t *testing.T, report *pb.Report, tamper func(*pb.Report)) string {
	t.Helper()
	report = proto.CloneOf(report)
	if err := diagnose.Conclude(report); err != nil {
		t.Fatal(err)
	}
	tamper(report)
	text, err := render.JSON(report)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func oneWayBlock() *pb.Report {
	report := fixture.Report(fixture.Flat(3), "6443")
	fixture.LoseOnWire(report, 0, 2, 0)
	return report
}

func TestExplainGoesByTheEvidence(t *testing.T) {
	text := saved(t, oneWayBlock(), func(r *pb.Report) { r.Findings, r.Verdicts, r.Summary.Result = nil, nil, pb.Result_RESULT_PASS })
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	for name, text := range map[string]string{
		"as written": text, "from PowerShell": utf16, "with a later field": strings.Replace(text, "{", `{"later": [1],`, 1),
	} {
		if status, stdout, stderr := execute(t, text, "explain", "-"); status != command.StatusFail || !strings.Contains(stdout, "lost on the way from n1 to n3") {
			t.Errorf("%s: status %d\n%s%s", name, status, stdout, stderr)
		}
	}
}

func TestExplainRefusesWhatIsNoWholeReport(t *testing.T) {
	tampered := func(tamper func(*pb.Report)) string { return saved(t, oneWayBlock(), tamper) }
	for text, want := range map[string]string{
		"":                                  "not a report in JSON",
		"FAIL  1 of 6 paths affected":       "not a report in JSON",
		tampered(func(*pb.Report) {})[:300]: "not a report in JSON",
		`{"kind": "NodeList"}`:              "not a whole probemesh report",
		tampered(func(r *pb.Report) { r.Format = evidence.Format + 1 }):     "use a newer probemeshctl",
		tampered(func(r *pb.Report) { r.Endpoints = r.Endpoints[:1] }):      "damaged",
		tampered(func(r *pb.Report) { r.Rows, r.Traces = r.Rows[1:], nil }): "damaged",
	} {
		wantUsageError(t, text, []string{"explain", "-"}, want)
	}
}

func TestJSONOfASoundNetworkHasEveryFixedName(t *testing.T) {
	status, stdout, _ := execute(t, saved(t, fixture.Report(fixture.Flat(2), "6443"), func(*pb.Report) {}), "explain", "-", "-o", "json")
	var got struct {
		Findings []struct{}
		Summary  struct{ Nodes, Paths, Passed, Failed, Unchecked *int }
	}
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || status != command.StatusPass {
		t.Fatalf("status %d, %v", status, err)
	}
	if s := got.Summary; got.Findings == nil || s.Nodes == nil || s.Paths == nil || s.Passed == nil || s.Failed == nil || s.Unchecked == nil {
		t.Errorf("a name is missing from %s", stdout)
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	status, stdout, _ := execute(t, "", "init", dir)
	token, err := os.ReadFile(filepath.Join(dir, "operator.token"))
	if status != command.StatusPass || err != nil || strings.Contains(stdout, strings.TrimSpace(string(token))) {
		t.Fatalf("status %d, %v, output %q", status, err, stdout)
	}
	wantUsageError(t, "", []string{"init", dir}, "exists")
}

func FuzzExplain(f *testing.F) {
	report := oneWayBlock()
	if err := diagnose.Conclude(report); err != nil {
		f.Fatal(err)
	}
	seed, _ := proto.Marshal(report)
	f.Add(seed)
	// Mutating the binary form gets past the JSON parser, to the code that trusts the content.
	f.Fuzz(func(t *testing.T, binary []byte) {
		report := new(pb.Report)
		if proto.Unmarshal(binary, report) != nil {
			return
		}
		text, _ := render.JSON(report)
		if _, stdout, stderr := execute(t, string(text), "explain", "-", "--slaves"); strings.Contains(stdout+stderr, "\x1b") {
			t.Errorf("an escape got through: %q", stdout+stderr)
		}
	})
}
