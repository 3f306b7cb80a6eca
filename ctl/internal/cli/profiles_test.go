package cli

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/internal/spec"
)

func printed(t *testing.T, cmd *cobra.Command, args ...string) string {
	t.Helper()
	var out strings.Builder
	cmd.SetArgs(append([]string{}, args...))
	cmd.SetOut(&out)
	if err := cmd.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestProfilesAreListedInTextAndJSON(t *testing.T) {
	var list struct{ Profiles []spec.Profile }
	if err := json.Unmarshal([]byte(printed(t, newProfiles(), "-o", "json")), &list); err != nil {
		t.Fatal(err)
	}
	lines := slices.Collect(strings.Lines(printed(t, newProfiles())))
	if want := len(spec.ProfileNames()); len(lines) != want || len(list.Profiles) != want {
		t.Fatalf("%d lines and %d entries, want %d", len(lines), len(list.Profiles), want)
	}
	for i, profile := range list.Profiles {
		if !strings.HasPrefix(lines[i], profile.Name+" ") || !strings.HasSuffix(lines[i], " "+profile.Description+"\n") {
			t.Errorf("the line %q does not show %+v", lines[i], profile)
		}
	}
}

func TestAPrintedProfileIsASpec(t *testing.T) {
	s, err := spec.Load("-", strings.NewReader(printed(t, newProfiles(), "Kubeadm")))
	if err != nil || len(s.GetRules()) == 0 {
		t.Errorf("got %v and the error %v", s, err)
	}
	if both := printed(t, newProfiles(), "etcd", "ceph"); !strings.Contains(both, "\n---\n# profile ceph\n") {
		t.Errorf("two profiles are not two documents:\n%s", both)
	}
}

func TestAnUnknownProfileGetsASuggestion(t *testing.T) {
	cmd := newProfiles()
	cmd.SetArgs([]string{"etcd", "flanel"})
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	const want = `no profile is named "flanel"; did you mean flannel?`
	if err := cmd.Execute(); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestSchemaIsPrinted(t *testing.T) {
	if got := printed(t, newSchema()); got != spec.Schema || !json.Valid([]byte(got)) {
		t.Errorf("got %q", got)
	}
}
