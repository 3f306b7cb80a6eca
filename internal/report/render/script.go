package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

const scriptUsage = `#!/bin/sh
# The commands that mend what probemesh found. Read them, then run or paste the whole as root on
# each host below. A host knows its own part by its address and MAC, and runs no other.
# Running it again does no harm. If this file is mend.sh:
#
#   ansible all -i INVENTORY --become -m script -a mend.sh
#
# or:
#
`

// The parentheses keep a failure from ending a shell into which the script is pasted, and have
// the shell read all of it before it runs any.
const (
	scriptStart = `(
set -e
PATH=$PATH:/usr/sbin:/sbin
addresses=$(ip -o address) links=$(ip -o link)
holds() { echo "$addresses" | grep -qF -e " $1/" -e " $1 peer " && echo "$links" | grep -qF -e "$2"; }
`
	scriptEnd = `else
  echo 'probemesh has no commands for this host.'
fi
) </dev/null
`
)

// Script returns the findings' commands as one shell script, of which each host runs only its own part.
func Script(ev *evidence.Evidence) string {
	var logins, parts, left strings.Builder
	byNode := commandsByNode(ev.Report.GetFindings())
	slices.SortFunc(byNode, func(a, b each.Group[string, string]) int { return words.CompareNames(a.Key, b.Key) })
	nodes, keyword := each.Index(ev.Nodes, (*evidence.Node).GetName), "if"
	for _, commands := range byNode {
		if len(nodes[commands.Key]) == 0 || len(nodes[commands.Key][0].Endpoints) == 0 {
			fmt.Fprintf(&left, "#   %s has no address to know it by; `-o text` has its commands\n", inert(commands.Key))
			continue
		}
		node := nodes[commands.Key][0]
		// An address that may move is the last choice.
		own := slices.MinFunc(node.Endpoints, func(a, b *evidence.Endpoint) int { return cmp.Compare(a.Kind, b.Kind) })
		fmt.Fprintf(&logins, "#   ssh %s sudo sh <mend.sh\n", sshDestination(node))
		fmt.Fprintf(&parts, "\n# %s\n%s holds %s %s; then\n", inert(node.GetName()), keyword, shell.Quote(own.Held().String()), shell.Quote(own.Link.GetMac()))
		for _, command := range commands.Items {
			fmt.Fprintf(&parts, "  %s\n", inert(command))
		}
		keyword = "elif"
	}
	for _, f := range ev.Report.GetFindings() {
		if isError(f) && len(f.GetCommands()) == 0 {
			fmt.Fprintf(&left, "#   %s (%s)\n", inert(f.GetMessage()), inert(f.GetCode()))
		}
	}

	var rest string
	if left.Len() > 0 {
		rest = "#\n# Left to mend by hand:\n" + left.String()
	}
	if parts.Len() == 0 {
		return "#!/bin/sh\n# No finding of this run has commands.\n" + rest
	}
	return scriptUsage + logins.String() + rest + scriptStart + parts.String() + "\n" + scriptEnd
}

// sshDestination returns a word by which ssh reaches a node: as this run did, or else by its name.
func sshDestination(node *evidence.Node) string {
	target := cmp.Or(node.GetLogin().GetTarget(), node.GetName())
	if node.GetLogin().GetInPod() {
		target = node.GetName()
	}
	if hasPort := strings.Count(target, ":") == 1 || strings.Contains(target, "]:"); hasPort {
		target = "ssh://" + target
	}
	if shell.IsOption(target) {
		return "-- " + shell.Quote(target)
	}
	return shell.Quote(target)
}
