package deploy

import (
	"io/fs"
	"os"
	"regexp"
	"testing"
)

func TestNothingThatIsShippedHasAPlaceholder(t *testing.T) {
	placeholder := regexp.MustCompile(`example\.(com|org|net)|\.invalid\b|REPLACE|CHANGE.?ME|TODO|: VERSION|\[yyyy\]`)
	paths := []string{"../LICENSE"}
	must(t, fs.WalkDir(os.DirFS(deployFolder), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	for _, path := range paths {
		if found := placeholder.FindString(read(t, deployFolder, path)); found != "" {
			t.Errorf("%s has %q", path, found)
		}
	}
}
