package kube

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// object is a document or an item of a list.
type object struct {
	yamlfile.Value
	kind string
}

func (o object) name() string { return o.Get("metadata", "name").Text() }

// is reports whether the object has a kind and, where it names its API group, one of the groups.
// Other projects have kinds called Node, Machine and Cluster too.
func (o object) is(kind string, groups ...string) bool {
	if !strings.EqualFold(o.kind, kind) {
		return false
	}
	group, _, named := strings.Cut(strings.ToLower(o.Get("apiVersion").Text()), "/")
	return !named || len(groups) == 0 || slices.Contains(groups, group)
}

var plainKind = regexp.MustCompile(`^[A-Za-z0-9]{1,63}$`)

func (o object) printableKind() string {
	if !plainKind.MatchString(o.kind) {
		return "a document without a kind"
	}
	return o.kind
}

// kindOf returns the kind that a value states, or that its list implies, or that its shape shows.
func kindOf(v yamlfile.Value, implied string) string {
	if kind := cmp.Or(v.Get("kind").Text(), implied); kind != "" {
		return kind
	}
	switch {
	case v.Get("baseDomain").IsScalar():
		return "InstallConfig"
	case v.Get("rendezvousIP").IsScalar():
		return "AgentConfig"
	case v.Get("items").IsList():
		return "List"
	case v.Get("metadata", "name").Text() == "":
		return ""
	case v.Get("status", "hardware").Present(), v.Get("spec", "bootMACAddress").Present():
		return "BareMetalHost"
	case v.Get("spec", "infrastructureRef").Present() && v.Get("spec", "bootstrap").Present(), v.Get("status", "nodeRef").Present():
		return "Machine"
	case v.Get("status", "nodeInfo").Present(), v.Get("status", "addresses").Present():
		return "Node"
	}
	return ""
}

func isList(kind string) bool { return strings.EqualFold(kind[max(0, len(kind)-len("List")):], "List") }

// unpack returns the objects of a document, with lists opened.
func unpack(v yamlfile.Value, implied string) ([]object, error) {
	items := v
	if !v.IsList() {
		if err := checkSeparated(v); err != nil {
			return nil, err
		}
		kind := kindOf(v, implied)
		if !plainKind.MatchString(kind) && (v.Get("apiVersion").Present() || v.Get("metadata").Present()) {
			return nil, v.Errorf("this object has no valid kind, and its fields do not tell; write one, such as `kind: Node`")
		}
		if !isList(kind) {
			return []object{{v, kind}}, nil
		}
		if token := v.Get("metadata", "continue"); token.Text() != "" {
			return nil, token.Errorf("this is only one page of a longer list; fetch it whole, as `kubectl get` does")
		}
		items, implied = v.Get("items"), kind[:len(kind)-len("List")]
	}
	var objects []object
	for _, item := range items.Items() {
		found, err := unpack(item, implied)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// checkSeparated refuses documents that were run together, of which only the last would be read.
func checkSeparated(v yamlfile.Value) error {
	seen := map[string]bool{}
	for _, field := range v.Fields() {
		switch key := strings.ToLower(field.Key.Text()); key {
		case "apiversion", "kind", "metadata", "items", "hosts":
			if seen[key] {
				return field.Key.Errorf("%s is given twice; if a new document begins here, put a line of --- before it", field.Key.Text())
			}
			seen[key] = true
		}
	}
	return nil
}
