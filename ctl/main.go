// Command probemeshctl checks the network between the nodes of a cluster, and names the cause of
// each failure.
package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/probemesh/probemesh/ctl/internal/cli"
	"github.com/probemesh/probemesh/internal/base/command"
)

func main() {
	root := cli.New()
	if filepath.Base(os.Args[0]) == cli.PluginName {
		root.Use, root.Annotations = cli.PluginName, map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl probemesh"}
	}
	os.Exit(command.Main(root))
}
