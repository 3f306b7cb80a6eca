package inventory

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/base/yamlfile"
)

// repeated joins a format for each number below count.
func repeated(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func allocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestPastALimitLittleIsRead(t *testing.T) {
	const mostAllocated = 128 << 20
	for want, text := range map[string]string{
		"more keys and values, or more lines, than the limit of 5000000; " + giveLess: "all: [" + strings.Repeat("a,", yamlfile.MostValues) + "]",
		"nested deeper than the limit of 200 levels; ":                                `{"all": ` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + "}",
		"aliases stand for more than the limit of 268435456 bytes; ":                  "a: &a " + strings.Repeat("x", 1<<19) + "\nb: [" + strings.Repeat("*a, ", 600) + "]",
		"aliases stand for more than the limit of 1000000 values; ":                   strings.Repeat("---\na: &a ["+strings.Repeat("x, ", 1000)+"]\nb: ["+strings.Repeat("*a, ", 600)+"]\n", 2),
		"more lines than the limit of 1000000; ":                                      "[g]\n" + strings.Repeat("n\n", mostLines),
		"stdin:2: the line is longer than the limit of 1048576 bytes; ":               "[g]\nn" + strings.Repeat(" a=1", longestLine/4),
		"stdin:2: there are more variables than the limit of 2500000; ":               "[g]\nn[1:10000] a=[" + strings.Repeat("1,", 300) + "1]",
		"the table has more cells than the limit of 5000000; ":                        "name,ip" + strings.Repeat(",", 2000) + "\n" + repeated(3000, "n%d\n"),
	} {
		var err error
		allocated := allocatedBy(func() { _, err = loadText(text) })
		if err == nil || !strings.Contains(err.Error(), want) || allocated > mostAllocated {
			t.Errorf("got %.200v after %d MiB, want %q", err, allocated>>20, want)
		}
	}
}

func TestAFileThatIsTooLargeIsNotRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nodes")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, MostBytes+1); err != nil {
		t.Fatal(err)
	}
	var err error
	if allocated := allocatedBy(func() { _, err = Load([]string{path}, nil) }); allocated > MostBytes/2 {
		t.Errorf("it took %d MiB", allocated>>20)
	}
	expectError(t, err, path+": it is larger than the limit of 268435456 bytes; "+giveLess)
}

func TestMemoryFollowsTheHosts(t *testing.T) {
	for name, text := range map[string]func(hosts int) string{
		"a template that names a group": func(hosts int) string {
			return "[all:vars]\napi_endpoint={{ groups['g'][0] }}\n[g]\n" + repeated(hosts, "n%d\n")
		},
		"Terraform's map of machines": func(hosts int) string {
			return "workers:\n sensitive: false\n type: map\n value:\n" + repeated(hosts, "  n%d: {private_ip: '2001:db8::1:%[1]d'}\n")
		},
		"one host, listed again and again": func(hosts int) string { return strings.Repeat("n1\n", hosts) },
	} {
		cost := func(hosts int) uint64 { return allocatedBy(func() { mustLoad(t, text(hosts)) }) }
		if few, many := cost(100), cost(1000); many > 20*few {
			t.Errorf("%s: ten times the hosts take %d times the memory", name, many/few)
		}
	}
}
