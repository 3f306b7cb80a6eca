package render

import (
	"fmt"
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

// Block is the commands that some nodes share.
type Block struct {
	Nodes []string `json:"nodes"`
	Lines []string `json:"lines"`
}

// Blocks returns what mends some findings. A waived one has no commands.
func Blocks(findings ...*pb.Finding) []Block {
	type nodeCommands = each.Group[string, string]
	alike := each.GroupBy(commandsByNode(findings), func(node nodeCommands) string { return fmt.Sprintf("%q", node.Items) })
	return each.Map(alike, func(group each.Group[string, nodeCommands]) Block {
		return Block{each.Map(group.Items, func(node nodeCommands) string { return node.Key }), group.Items[0].Items}
	})
}

// commandBlocks returns lines to paste: a comment that names nodes, and then their commands.
func commandBlocks(findings []*pb.Finding) [][]string {
	return each.Map(Blocks(findings...), func(block Block) []string {
		return append([]string{"# as root on " + strings.Join(block.Nodes, ", ")}, block.Lines...)
	})
}

// commands writes what mends some findings. A command is never wrapped, so that it can be pasted.
func (p *page) commands(findings []*pb.Finding) {
	for _, block := range commandBlocks(findings) {
		p.line(spaces(evidenceIndent), faint.of(block[0]))
		for _, command := range block[1:] {
			p.line(spaces(evidenceIndent), plain.of(command))
		}
	}
}

// markdownCommands returns the blocks of some findings, as far as they leave room for other causes.
func markdownCommands(findings []*pb.Finding) string {
	var text strings.Builder
	for _, block := range commandBlocks(findings) {
		code := codeBlock(strings.Join(each.Map(block, inert), "\n")+"\n") + "\n"
		if text.Len()+len(code) > sectionSize/4 {
			return text.String() + "More commands did not fit; `-o script` has them all.\n\n"
		}
		text.WriteString(code)
	}
	return text.String()
}
