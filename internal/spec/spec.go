// Package spec reads spec files, and holds the profiles that are written in the same format.
package spec

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/textfile"
	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

const (
	version     = 1
	largestFile = 4 << 20
	// mostNodes leaves room beside the most hosts that inventories may list.
	mostNodes = 20_000
	// largestExpansion bounds the work that a small file can ask for by repeating a long value.
	largestExpansion = 2 * largestFile
)

var errTooManyNodes = fmt.Errorf("there are more nodes than the limit of %d; give each cluster a spec and a run of its own", mostNodes)

// Schema is the format's JSON Schema.
//
//go:embed schema.json
var Schema string

// Load reads a spec with the profiles that it names. The path "-" stands for stdin.
// Its errors begin with the file's name and, where there is one, the line.
func Load(path string, stdin io.Reader) (*pb.Spec, error) { return LoadAll([]string{path}, stdin) }

// LoadAll is Load for several files, which it merges. Where two contradict each other, the error names both.
func LoadAll(paths []string, stdin io.Reader) (*pb.Spec, error) {
	var sources []source
	for _, path := range each.Distinct(paths, each.Itself) {
		s, err := readSource(path, stdin)
		if err != nil {
			return nil, err
		}
		sources = append(sources, s)
	}
	return load(sources...)
}

// source is the text of one spec.
type source struct {
	file string
	text []byte
	open opener
}

// opener returns the text of a file that a spec names.
type opener func(name string) ([]byte, error)

func readSource(path string, stdin io.Reader) (source, error) {
	var text []byte
	var err error
	if path == "-" {
		path = "stdin"
		text, err = textfile.Decode(stdin, largestFile)
	} else {
		text, err = textfile.Read(path, largestFile)
	}
	if errors.Is(err, textfile.ErrTooLarge) {
		err = fmt.Errorf("%w; list the nodes in an inventory, and let rules select them by role", err)
	}
	if err != nil {
		return source{}, fmt.Errorf("%s: cannot read the spec: %w", path, err)
	}
	return source{path, textfile.Unpaste(text), func(name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		return textfile.Read(name, largestFile)
	}}, nil
}

func load(sources ...source) (*pb.Spec, error) {
	roots := make([]yamlfile.Value, len(sources))
	var networks []*pb.Network // A rule may name one from any file.
	for i, s := range sources {
		root, err := rootOf(s.file, s.text)
		if err != nil {
			return nil, err
		}
		r := new(reader)
		roots[i], networks = root, append(networks, entries(r, field{Value: root.Get("networks"), key: "networks"}, r.network)...)
		if r.err != nil {
			return nil, r.err
		}
	}
	sum := &document{spec: new(pb.Spec)}
	for i, s := range sources {
		r := &reader{open: s.open, networks: networks}
		doc := r.document(roots[i])
		if r.err != nil {
			return nil, r.err
		}
		if err := cmp.Or(checkLimits(roots[:i], roots[i]), sum.add(doc)); err != nil {
			return nil, err
		}
		if nodes := sum.spec.GetNodes(); len(nodes) > mostNodes {
			return nil, fmt.Errorf("%s: %w", nodes[mostNodes].GetOrigin(), errTooManyNodes)
		}
	}
	if err := Include(sum.spec, each.Unique(sum.profiles)...); err != nil {
		return nil, err
	}
	return sum.spec, nil
}

// document is one file, before the profiles that it names are included.
type document struct {
	spec        *pb.Spec
	profiles    []string
	description string
	sources     []string
}

func parse(file string, text []byte, open opener) (*document, error) {
	root, err := rootOf(file, text)
	if err != nil {
		return nil, err
	}
	r := &reader{open: open}
	doc := r.document(root)
	return doc, r.err
}

// rootOf returns the one document of a spec.
func rootOf(file string, text []byte) (none yamlfile.Value, err error) {
	if hosts := hostsGroup.FindSubmatchIndex(text); hosts != nil && !versionLine.Match(text) {
		line := 1 + strings.Count(string(text[:hosts[2]]), "\n")
		return none, fmt.Errorf("%s:%d: %s", file, line, notASpec("an Ansible inventory"))
	}
	roots, err := yamlfile.Parse(file, text)
	if err != nil {
		return none, err
	}
	if len(roots) == 0 {
		return none, fmt.Errorf("%s: the spec is empty; begin it with `version: %d`", file, version)
	}
	if err := recognize(roots[0]); err != nil {
		return none, err
	}
	if len(roots) > 1 {
		return none, roots[1].Errorf("a second document begins here, and a spec is one; merge it into the first")
	}
	return roots[0], nil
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
	"version", "description", "source", "networks", "vips", "balancers", "exclude", "podRanges", "serviceRanges",
	"profiles", "nodes", "roles", "rules", "endpoints", "limits", "waivers",
}

func (r *reader) document(root yamlfile.Value) *document {
	top := r.object(root, "the spec", specKeys)
	s := &pb.Spec{
		Networks:  entries(r, top.get("networks"), r.network),
		Vips:      list(r, top.get("vips"), address),
		Balancers: list(r, top.get("balancers"), address),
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
	if r.networks == nil {
		r.networks = s.GetNetworks()
	}
	s.Rules = entries(r, top.get("rules"), func(f field) *pb.Rule { return r.rule(f, r.networks) })
	return &document{
		spec:        s,
		profiles:    list(r, top.get("profiles"), profileName),
		description: one(r, top.get("description"), prose),
		sources:     list(r, top.get("source"), prose),
	}
}
