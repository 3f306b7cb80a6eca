package say

import (
	"cmp"
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/shell"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// FarEnd returns "leaf1 Ethernet3", or "" if LLDP has not told.
func FarEnd(link *pb.Link) string {
	return strings.TrimSpace(link.GetSwitchPort().GetSystem() + " " + link.GetSwitchPort().GetPort())
}

// CabledTo returns a sentence on where some cards lead, or "" if LLDP has told of none.
func CabledTo(cards ...evidence.Device) string {
	var parts []string
	for _, card := range cards {
		switch {
		case FarEnd(card.Link) == "":
		case parts == nil:
			parts = append(parts, fmt.Sprintf("%s is cabled to %s", card, FarEnd(card.Link)))
		default:
			parts = append(parts, fmt.Sprintf("%s to %s", card, FarEnd(card.Link)))
		}
	}
	if parts == nil {
		return ""
	}
	return words.List(parts) + "."
}

// Cable returns a sentence by which a card's switch port can be found.
func Cable(card evidence.Device) string {
	text := fmt.Sprintf("%s has MAC %s", card, cmp.Or(card.Link.GetMac(), "none"))
	if FarEnd(card.Link) != "" {
		text += ", and is cabled to " + FarEnd(card.Link)
	}
	return text + "."
}

// On returns a command for a ticket.
func On(node *evidence.Node, command shell.Command) finding.Command {
	return finding.Command{Node: node.GetName(), Line: strings.Join(each.Map(command, shell.Quote), " ")}
}

// Bits writes a rate in bits a second to three digits.
func Bits(rate float64) string {
	units := []string{"bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"}
	for rate >= 999.5 && len(units) > 1 {
		rate, units = rate/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", rate, units[0])
}
