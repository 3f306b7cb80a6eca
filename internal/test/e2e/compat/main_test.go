package compat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// kept returns the absolute paths of some files in testdata.
func kept(t *testing.T, pattern string) []string {
	t.Helper()
	pattern, err := filepath.Abs(filepath.Join("testdata", pattern))
	if err != nil {
		t.Fatal(err)
	}
	paths, err := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatalf("nothing matches %s (%v)", pattern, err)
	}
	return paths
}
