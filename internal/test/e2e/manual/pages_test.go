package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var repository = os.DirFS("../../../..")

// page is what a Markdown file refers to, and offers to be referred to.
type page struct {
	anchors map[string]bool
	links   []string
	code    []string // blocks and spans
	blocks  []block
}

// readPages returns the repository's pages by their paths.
func readPages(t *testing.T) map[string]page {
	t.Helper()
	pages := map[string]page{}
	err := walkSources(func(name string) error {
		if path.Ext(name) != ".md" {
			return nil
		}
		source, err := fs.ReadFile(repository, name)
		pages[name] = parsePage(source)
		return err
	})
	if _, found := pages["README.md"]; err != nil || !found {
		t.Fatalf("found %d pages, which must include README.md: %v", len(pages), err)
	}
	return pages
}

// walkSources calls f with each file of the repository, apart from test data and what is built.
func walkSources(f func(name string) error) error {
	return fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "testdata" || name == ".git" || name == "bin" || name == "dist"):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		return f(name)
	})
}

func parsePage(source []byte) page {
	p := page{anchors: map[string]bool{}}
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	section := ""
	visit(document, func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Heading:
			section = textOf(node, source)
			p.addAnchor(section)
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.CodeSpan:
			p.code = append(p.code, strings.ReplaceAll(textOf(node, source), "\n", " "))
		case *ast.FencedCodeBlock, *ast.CodeBlock:
			p.code = append(p.code, string(node.Lines().Value(source)))
			p.blocks = append(p.blocks, newBlock(node, source, section))
		}
	})
	return p
}

var punctuation = regexp.MustCompile(`[^\pL\pN _-]`)

// addAnchor names a heading as GitHub does.
func (p page) addAnchor(heading string) {
	stem := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := stem
	for repeat := 1; p.anchors[anchor]; repeat++ {
		anchor = fmt.Sprintf("%s-%d", stem, repeat)
	}
	p.anchors[anchor] = true
}

func textOf(node ast.Node, source []byte) string {
	var all strings.Builder
	visit(node, func(node ast.Node) {
		if piece, ok := node.(*ast.Text); ok {
			all.Write(piece.Value(source))
		}
	})
	return all.String()
}

func visit(node ast.Node, f func(ast.Node)) {
	f(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, f)
	}
}
