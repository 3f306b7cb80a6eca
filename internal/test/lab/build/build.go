// Package build compiles the programs that labs run. It works from any folder inside the module.
package build

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
)

const module = "github.com/probemesh/probemesh"

// Binary is the file name of one of the product's programs.
type Binary string

// The product's programs.
const (
	Agent  Binary = "probemesh-agent"
	Server Binary = "probemesh-server"
	Ctl    Binary = "probemeshctl"
)

var folders = map[Binary]string{Agent: "agent", Server: "server", Ctl: "ctl"}

// Flavor is a way to compile.
type Flavor string

// The flavors.
const (
	Static Flavor = "static" // as `make build` does, whose cached packages it shares
	Race   Flavor = "race"
)

// OwnFlavor returns Race if the running program has the race detector.
func OwnFlavor() Flavor {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return Race
	}
	return Static
}

// Product builds the three programs into a folder.
func Product(ctx context.Context, flavor Flavor, into string) error {
	for binary, folder := range folders {
		if err := Program(ctx, flavor, folder, filepath.Join(into, string(binary))); err != nil {
			return err
		}
	}
	return nil
}

// Program builds the main package in a folder of the module.
func Program(ctx context.Context, flavor Flavor, folder, output string) error {
	return run(ctx, flavor, []string{"build"}, output, module+"/"+folder)
}

// Tests builds the tests of the package in the current folder.
func Tests(ctx context.Context, flavor Flavor, output string) error {
	return run(ctx, flavor, []string{"test", "-c", "-vet=off"}, output, ".")
}

// ownTags returns the build tags of the running program, on which it depends what tests it has.
func ownTags() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "-tags" {
				return setting.Value
			}
		}
	}
	return ""
}

func run(ctx context.Context, flavor Flavor, verb []string, output, target string) error {
	flags, cgo := []string{"-race=false", "-trimpath", "-tags=grpcnotrace," + ownTags()}, "0"
	if flavor == Race {
		flags, cgo = []string{"-race"}, "1"
	}
	// Debugging information doubles the time to link, and stack traces do without it.
	cmd := exec.CommandContext(ctx, "go", slices.Concat(verb, flags, []string{"-ldflags=-s -w", "-o", output, target})...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED="+cgo)
	if printed, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", target, err, printed)
	}
	return nil
}
