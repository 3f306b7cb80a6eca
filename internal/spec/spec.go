// Package spec reads spec files, and holds the profiles that are written in the same format.
package spec

import (
	_ "embed"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	version     = 1
	largestFile = 4 << 20
	// largestExpansion bounds the work that a small file can ask for by repeating a long value.
	largestExpansion = 2 * largestFile
)

// Schema is the format's JSON Schema.
//
//go:embed schema.json
var Schema string

// Load reads a spec with the profiles that it names. The path "-" stands for stdin.
// Its errors begin with the file's name and, where there is one, the line.
func Load(path string, stdin io.Reader) (*pb.Spec, error) {
	var text []byte
	var err error
	if path == "-" {
		path = "stdin"
		text, err = textfile.Decode(stdin, largestFile)
	} else {
		text, err = textfile.Read(path, largestFile)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: cannot read the spec: %w", path, err)
	}
	return load(path, text, func(name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return textfile.Read(name, largestFile)
	})
}

// opener returns the text of a file that a spec names.
type opener func(name string) ([]byte, error)

func load(file string, text []byte, open opener) (*pb.Spec, error) {
	doc, err := parse(file, text, open)
	if err != nil {
		return nil, err
	}
	if err := Include(doc.spec, doc.profiles...); err != nil {
		return nil, err
	}
	return doc.spec, nil
}

// document is one file, before the profiles that it names are included.
type document struct {
	spec        *pb.Spec
	profiles    []string
	description string
	sources     []string
}

func parse(file string, text []byte, open opener) (*document, error) {
	if hosts := hostsGroup.FindSubmatchIndex(text); hosts != nil && !versionLine.Match(text) {
		line := 1 + strings.Count(string(text[:hosts[2]]), "\n")
		return nil, fmt.Errorf("%s:%d: %s", file, line, notASpec("an Ansible inventory"))
	}
	roots, err := yamlfile.Parse(file, text)
	if err != nil {
		return nil, err
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s: the spec is empty; begin it with `version: %d`", file, version)
	}
	if err := recognize(roots[0]); err != nil {
		return nil, err
	}
	if len(roots) > 1 {
		return nil, roots[1].Errorf("a second document begins here, and a spec is one; merge it into the first")
	}
	r := &reader{open: open}
	doc := r.document(roots[0])
	return doc, r.err
}

func checkVersion(v yamlfile.Value) error {
	switch n, err := strconv.ParseFloat(strings.TrimPrefix(strings.ToLower(v.Text()), "v"), 64); {
	case err == nil && n == version:
		return nil
	case err == nil && n > version:
		return v.Errorf("the spec has version %s, and this release reads version %d; use a newer probemeshctl", v.Text(), version)
	default:
		return v.Errorf("this is not a version of the format; write `version: %d`", version)
	}
}

var specKeys = []string{
	"version", "description", "source", "networks", "vips", "exclude", "podRanges", "serviceRanges",
	"profiles", "nodes", "roles", "rules", "endpoints", "limits", "waivers",
}

func (r *reader) document(root yamlfile.Value) *document {
	top := r.object(root, "the spec", specKeys)
	s := &pb.Spec{
		Networks:  entries(r, top.get("networks"), r.network),
		Vips:      list(r, top.get("vips"), address),
		Exclude:   list(r, top.get("exclude"), prefixOrAddress),
		Nodes:     r.nodes(top.get("nodes")),
		Roles:     entries(r, top.get("roles"), r.role),
		Endpoints: entries(r, top.get("endpoints"), r.endpoint),
		Limits:    r.limits(top.get("limits")),
		Waivers:   entries(r, top.get("waivers"), r.waiver),
		ClusterRanges: slices.Concat(
			r.clusterRanges(top.get("podRanges"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_PODS),
			r.clusterRanges(top.get("serviceRanges"), pb.ClusterRangeKind_CLUSTER_RANGE_KIND_SERVICES)),
	}
	s.Rules = entries(r, top.get("rules"), func(f field) *pb.Rule { return r.rule(f, s.GetNetworks()) })
	return &document{
		spec:        s,
		profiles:    list(r, top.get("profiles"), profileName),
		description: one(r, top.get("description"), prose),
		sources:     list(r, top.get("source"), prose),
	}
}
