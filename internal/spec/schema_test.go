package spec

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

func validator(t *testing.T) func(text string) error {
	t.Helper()
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", must(jsonschema.UnmarshalJSON(strings.NewReader(Schema)))); err != nil {
		t.Fatal(err)
	}
	schema := must(compiler.Compile("schema.json"))
	return func(text string) error {
		return schema.Validate(must(jsonschema.UnmarshalJSON(strings.NewReader(toJSON(text)))))
	}
}

func TestSchemaAndParserAcceptEverySampleProfileAndExample(t *testing.T) {
	validate := validator(t)
	texts := append(examples(t), read("testdata/full.yaml"))
	for _, name := range ProfileNames() {
		texts = append(texts, must(LookupProfile(name)).Text)
	}
	for _, text := range texts {
		if _, err := withSampleCA(text); err != nil {
			t.Errorf("the parser refuses\n%s\n%v", text, err)
		}
		if err := validate(text); err != nil {
			t.Errorf("the schema refuses\n%s\n%v", text, err)
		}
	}
}

// TestEachMistakeHasItsMessage shows that the parser refuses these too.
func TestSchemaRefusesMistakesOfShape(t *testing.T) {
	validate := validator(t)
	for _, pattern := range []string{
		"key-*", "rule-*", "expect*", "version-*", "url-credentials*", "url-scheme", "port", "port-mapping", "cidr", "mtu",
		"duration", "percentage", "waiver-no-reason", "waiver-empty-ports", "kubernetes", "ansible-yaml",
	} {
		files := must(filepath.Glob("testdata/bad/" + pattern + ".yaml"))
		if files == nil {
			t.Errorf("no sample matches %s", pattern)
		}
		for _, file := range files {
			if validate(read(file)) == nil {
				t.Errorf("the schema accepts %s", file)
			}
		}
	}
}

func TestSchemaHasTheParsersKeysAndChoices(t *testing.T) {
	type definition struct {
		Properties map[string]struct{ Enum []string }
	}
	var schema struct {
		definition
		Defs map[string]definition `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(Schema), &schema); err != nil {
		t.Fatal(err)
	}
	same := func(what string, got, want []string) {
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			t.Errorf("%s: the schema has %q, and the parser %q", what, got, want)
		}
	}
	schema.Defs["spec"] = schema.definition
	for what, keys := range map[string][]string{
		"spec": specKeys, "network": networkKeys, "node": nodeKeys, "role": roleKeys,
		"rule": ruleKeys, "endpoint": endpointKeys, "limits": limitKeys, "waiver": waiverKeys,
	} {
		same(what, slices.Collect(maps.Keys(schema.Defs[what].Properties)), keys)
	}
	same("state", schema.Defs["node"].Properties["state"].Enum, slices.Collect(maps.Keys(states)))
	same("expect", schema.Defs["rule"].Properties["expect"].Enum, slices.Collect(maps.Keys(expectations)))
}
