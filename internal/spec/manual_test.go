package spec

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/manual"
)

func TestManualIsCurrent(t *testing.T) {
	var profiles strings.Builder
	for _, name := range ProfileNames() {
		describeProfile(&profiles, must(LookupProfile(name)))
	}
	manual.CheckSection(t, "../../docs/profiles.md", "Ports of each profile", profiles.String())
	manual.CheckSection(t, "../../docs/spec.md", "Keys", describeKeys(t))
}

func describeProfile(b *strings.Builder, profile Profile) {
	fmt.Fprintf(b, "\n### %s\n\n%s.", profile.Name, profile.Description)
	for _, source := range profile.Sources {
		fmt.Fprintf(b, " ([source](%s))", source)
	}
	b.WriteString("\n")

	own := profile.doc.spec
	var facts []string
	if included := each.Map(profile.doc.profiles, func(name string) string { return fmt.Sprintf("[%s](#%[1]s)", name) }); len(included) > 0 {
		facts = append(facts, "Includes "+strings.Join(included, ", ")+".")
	}
	for _, role := range own.GetRoles() {
		if others := role.GetOtherwise(); len(others) > 0 {
			facts = append(facts, fmt.Sprintf("If no node has the role `%s`, it goes to `%s`.", role.GetName(), strings.Join(others, "`, or else `")))
		}
		if role.GetRequired() {
			facts = append(facts, fmt.Sprintf("Needs the role `%s`.", role.GetName()))
		}
	}
	if latency := own.GetLimits().GetLatency(); latency != nil {
		facts = append(facts, fmt.Sprintf("Limits latency to %v.", latency.AsDuration()))
	}
	if len(facts) > 0 {
		fmt.Fprintf(b, "\n%s\n", strings.Join(facts, "\n"))
	}

	if len(own.GetRules()) > 0 {
		b.WriteString("\n| From | To | Ports | Expect | Purpose |\n|---|---|---|---|---|\n")
	}
	for _, rule := range own.GetRules() {
		fmt.Fprintf(b, "| %s | %s | %s | %s | %s |\n",
			strings.Join(rule.GetFrom(), ", "), strings.Join(rule.GetTo(), ", "), portsOf(rule), expectationOf(rule), rule.GetPurpose())
	}
}

func portsOf(rule *pb.Rule) string {
	ports := strings.Join(rule.GetPorts(), ", ")
	if rule.GetNetwork() != "" {
		return ports + " in " + rule.GetNetwork()
	}
	return ports
}

func expectationOf(rule *pb.Rule) string {
	_, word, _ := strings.Cut(strings.ToLower(rule.GetExpect().String()), "_")
	return strings.Replace(word, "unspecified", "open", 1)
}

// schemaObject is read as YAML, whose nodes keep the order of the keys.
type schemaObject struct {
	Description string
	Required    []string
	Properties  yaml.Node
	Definitions yaml.Node `yaml:"$defs"`
}

// describeKeys has a table for the spec itself, and one for each kind of entry.
func describeKeys(t *testing.T) string {
	t.Helper()
	var top schemaObject
	if err := yaml.Unmarshal([]byte(read("schema.json")), &top); err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	table := func(title string, object schemaObject) {
		fmt.Fprintf(&b, "\n### %s\n\n| Key | Value |\n|---|---|\n", title)
		for key, property := range members(t, object.Properties) {
			if slices.Contains(object.Required, key) {
				property.Description += " Required."
			}
			fmt.Fprintf(&b, "| `%s` | %s |\n", key, property.Description)
		}
	}
	table("Top-level keys", top)
	for name, definition := range members(t, top.Definitions) {
		if len(definition.Properties.Content) > 0 {
			table("Keys under `"+strings.TrimSuffix(name, "s")+"s`", definition)
		}
	}
	return b.String()
}

func members(t *testing.T, mapping yaml.Node) iter.Seq2[string, schemaObject] {
	return func(yield func(string, schemaObject) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			var member schemaObject
			if err := pair[1].Decode(&member); err != nil {
				t.Fatal(err)
			}
			if !yield(pair[0].Value, member) {
				return
			}
		}
	}
}
