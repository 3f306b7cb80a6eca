package compat

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/spec"
)

// Beside each spec is what it meant. The rules of its profiles are left out, since those follow their platforms.
func TestSavedSpecsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	for _, path := range kept(t, "specs/*.yaml") {
		want := new(pb.Spec)
		if err := prototext.Unmarshal([]byte(read(t, strings.TrimSuffix(path, ".yaml")+".txtpb")), want); err != nil {
			t.Fatal(err)
		}
		got, err := spec.Load(path, nil)
		if err != nil {
			t.Fatal(err)
		}
		got.Rules = each.Where(got.GetRules(), func(rule *pb.Rule) bool { return !rule.GetFromProfile() })
		origins := cmp.FilterPath(func(p cmp.Path) bool { return strings.HasSuffix(p.Last().String(), `origin"]`) }, cmp.Ignore())
		if diff := cmp.Diff(want, got, protocmp.Transform(), origins); diff != "" {
			t.Errorf("%s (-saved +now):\n%s", filepath.Base(path), diff)
		}
	}
}

func TestSavedSpecsUseEveryKey(t *testing.T) {
	t.Parallel()
	used := map[string]bool{}
	for _, path := range kept(t, "specs/*.yaml") {
		var document any
		if err := yaml.Unmarshal([]byte(read(t, path)), &document); err != nil {
			t.Fatal(err)
		}
		noteKeys(used, "spec", document)
	}

	type definition struct{ Properties map[string]any }
	var schema struct {
		definition
		Defs map[string]definition `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(spec.Schema), &schema); err != nil {
		t.Fatal(err)
	}
	schema.Defs["spec"] = schema.definition
	for name, definition := range schema.Defs {
		for key := range definition.Properties {
			if !used[name+"."+key] && !used[name+"s."+key] { // A rule stands under rules.
				t.Errorf("no spec in testdata/specs has the key %q of %s; add one that does", key, name)
			}
		}
	}
}

// noteKeys enters each key in a YAML value as PARENT.KEY.
func noteKeys(used map[string]bool, parent string, value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			noteKeys(used, parent, item)
		}
	case map[string]any:
		for key, item := range value {
			used[parent+"."+key] = true
			noteKeys(used, key, item)
		}
	}
}
