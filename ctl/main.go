// Command probemeshctl checks the network between the nodes of a cluster, and names the cause of
// each failure.
package main

import (
	"os"

	"github.com/probemesh/probemesh/ctl/internal/cli"
	"github.com/probemesh/probemesh/internal/base/command"
)

func main() { os.Exit(command.Main(cli.New())) }
