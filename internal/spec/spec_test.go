package spec

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/model/port"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func read(path string) string { return string(must(os.ReadFile(path))) }

func loadText(text string) (*pb.Spec, error) { return Load("-", strings.NewReader(text)) }

// withSampleCA loads a text for which every file holds the sample certificate.
func withSampleCA(text string) (*pb.Spec, error) {
	return load(source{"spec", []byte(text), func(string) ([]byte, error) { return os.ReadFile("testdata/ca.pem") }})
}

func toJSON(text string) string {
	var value any
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		panic(err)
	}
	return string(must(json.MarshalIndent(value, "", "\t")))
}

func TestEveryKeyIsRead(t *testing.T) {
	t.Chdir("testdata")
	want := new(pb.Spec)
	if err := prototext.Unmarshal([]byte(read("full.txtpb")), want); err != nil {
		t.Fatal(err)
	}
	want.Endpoints[0].CaPem = read("ca.pem")
	want.Rules = append(want.Rules, included(t, "flannel").GetRules()...)
	if diff := cmp.Diff(want, must(Load("full.yaml", nil)), protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestWaysOfSavingGiveTheSameSpec(t *testing.T) {
	t.Chdir("testdata")
	text := read("full.yaml")
	want := must(loadText(text))
	withoutOrigins := cmp.FilterPath(func(p cmp.Path) bool { return p.Last().String() == `["origin"]` }, cmp.Ignore())
	for way, saved := range map[string]string{
		"BOM":       "\ufeff" + text,
		"CRLF":      strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16 LE": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"UTF-16 BE": must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)),
		"indented":  strings.ReplaceAll("\n---\n"+text+"---\n", "\n", "\n    "),
		"JSON":      toJSON(text),
		"loose":     read("loose.yaml"),
	} {
		got, err := loadText(saved)
		if err != nil {
			t.Errorf("%s: %v", way, err)
		} else if diff := cmp.Diff(want, got, protocmp.Transform(), withoutOrigins); diff != "" {
			t.Errorf("%s: %s", way, diff)
		}
	}
}

func TestEachMistakeHasItsMessage(t *testing.T) {
	t.Chdir("testdata/bad")
	var got strings.Builder
	for _, file := range must(filepath.Glob("*.yaml")) {
		s, err := Load(file, nil)
		if err == nil || s != nil {
			t.Fatalf("%s gave the spec %v and the error %v", file, s, err)
		}
		got.WriteString(err.Error() + "\n")
	}
	if diff := cmp.Diff(read("messages.txt"), got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for path, want := range map[string]string{
		"nowhere.yaml": "nowhere.yaml: cannot read the spec: no such file or directory",
		"-":            "stdin: cannot read the spec: it is larger than the limit of 4194304 bytes; list the nodes in an inventory, and let rules select them by role",
	} {
		if _, err := Load(path, strings.NewReader(strings.Repeat("#", largestFile+1))); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestALongValueCannotBeRepeatedWithoutBound(t *testing.T) {
	text := "version: 1\nsource: [&long " + strings.Repeat("x", 1<<20) + strings.Repeat(", *long", 100) + "]"
	if _, err := loadText(text); err == nil || !strings.Contains(err.Error(), "passes the limit of 8388608 bytes") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyCertificatesAreKeptOfACAFile(t *testing.T) {
	certificate := read("testdata/ca.pem")
	const key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	file := write("spec.yaml", "version: 1\nendpoints: {url: 'tls://api.example:6443', ca: bundle.pem}")

	write("bundle.pem", "subject=example\n"+certificate+key+strings.ReplaceAll(certificate, "\n", "\r\n  "))
	if got := must(Load(file, nil)).GetEndpoints()[0].GetCaPem(); got != certificate+certificate {
		t.Errorf("kept %q, want the two certificates", got)
	}
	for text, want := range map[string]string{
		key:                             "holds no certificate",
		certificate[:200] + certificate: "cut short",
		certificate[:200] + "\n" + key:  "cut short",
		strings.ReplaceAll(key, "PRIVATE KEY", "CERTIFICATE"): "damaged certificate",
	} {
		write("bundle.pem", text)
		if _, err := Load(file, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

// examples returns the specs that the manual shows.
func examples(t testing.TB) (texts []string) {
	blocks := regexp.MustCompile("(?s)```yaml[^\n]*\n(.*?)```").FindAllStringSubmatch(read("../../docs/spec.md"), -1)
	if blocks == nil {
		t.Fatal("docs/spec.md has no example")
	}
	for _, block := range blocks {
		texts = append(texts, block[1])
	}
	return texts
}

func FuzzLoad(f *testing.F) {
	for _, pattern := range []string{"testdata/*.yaml", "testdata/bad/*.yaml", "profiles/k*.yaml"} {
		for _, file := range must(filepath.Glob(pattern)) {
			f.Add(read(file))
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := withSampleCA(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "spec:") {
				t.Errorf("the error %q names no file", err)
			}
			return
		}
		if _, err := proto.Marshal(s); err != nil {
			t.Errorf("the spec cannot be sent: %v", err)
		}
		for _, rule := range s.GetRules() {
			if ports, err := port.ParseAll(rule.GetPorts()); err != nil || len(ports)*len(rule.GetFrom())*len(rule.GetTo()) == 0 {
				t.Errorf("the rule %v asks for nothing (%v)", rule, err)
			}
		}
	})
}

func TestNodesHaveALimit(t *testing.T) {
	text := []byte("version: 1\nnodes:\n")
	for i := range mostNodes {
		text = fmt.Appendf(text, "- n%d\n", i)
	}
	if _, err := loadText(string(text)); err != nil {
		t.Fatal(err)
	}
	const want = ":20003: there are more nodes than the limit of 20000; "
	if _, err := loadText(string(text) + "- one-more\n"); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
