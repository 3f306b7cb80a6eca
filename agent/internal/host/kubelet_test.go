package host

import (
	"os"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestAKubeletIsKnownByItsName(t *testing.T) {
	lab.New(t) // It proves that this is a sandbox, where no real one is seen.
	rename := func(name string) {
		if err := os.WriteFile("/proc/self/comm", []byte(name), 0); err != nil {
			t.Fatal(err)
		}
	}
	defer rename(readText("/proc/self/comm"))
	for name, want := range map[string]bool{"kubelet": true, "kubelet-helper": false} {
		if rename(name); RunsKubelet() != want {
			t.Errorf("with a process named %s: got %v, want %v", name, !want, want)
		}
	}
}
