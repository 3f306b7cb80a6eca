package render

import (
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// commandsByNode returns the commands of the findings that are not waived, each once for its node.
func commandsByNode(findings []*pb.Finding) (byNode []each.Group[string, string]) {
	var all []*pb.Command
	for _, f := range findings {
		if !isWaived(f) {
			all = append(all, f.GetCommands()...)
		}
	}
	for _, node := range each.GroupBy(all, (*pb.Command).GetNode) {
		byNode = append(byNode, each.Group[string, string]{Key: node.Key, Items: each.Distinct(node.Items, (*pb.Command).GetCommand)})
	}
	return byNode
}

// commands writes what mends some findings. A command is never wrapped, so that it can be pasted.
func (p *page) commands(findings []*pb.Finding) {
	for _, node := range commandsByNode(findings) {
		p.line(spaces(evidenceIndent), faint.f("# as root on %s", node.Key))
		for _, command := range node.Items {
			p.line(spaces(evidenceIndent), plain.of(command))
		}
	}
}

// markdownCommands returns a code block for each node that some findings have commands for.
func markdownCommands(findings []*pb.Finding) string {
	var text strings.Builder
	for _, node := range commandsByNode(findings) {
		lines := append([]string{"# as root on " + node.Key}, node.Items...)
		text.WriteString(codeBlock(strings.Join(each.Map(lines, inert), "\n")+"\n") + "\n")
	}
	return text.String()
}
