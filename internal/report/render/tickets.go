package render

import (
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

const (
	ticketHeading = "For the network team:"
	// mostTickets is how many of a folded entry's tickets it shows.
	mostTickets = 3
)

func (e entry) tickets() []*pb.Ticket {
	open := each.Where(e.findings, func(f *pb.Finding) bool { return f.GetTicket() != nil && !isWaived(f) })
	return each.AtMost(mostTickets, each.Map(open, (*pb.Finding).GetTicket))
}

// TicketCommands returns the lines that show a fault, with a comment before each node's.
func TicketCommands(ticket *pb.Ticket) (lines []string) {
	for _, node := range each.GroupBy(ticket.GetCommands(), (*pb.Command).GetNode) {
		lines = append(lines, "# to see it, as root on "+node.Key)
		lines = append(lines, each.Map(node.Items, (*pb.Command).GetCommand)...)
	}
	return lines
}

func (e entry) ticketLines() (lines []string) {
	for _, ticket := range e.tickets() {
		lines = append(lines, ticketHeading+" "+ticket.GetText())
		lines = append(lines, TicketCommands(ticket)...)
	}
	return lines
}

func (p *page) tickets(e entry) {
	for _, ticket := range e.tickets() {
		p.line(spaces(evidenceIndent), bold.of(ticketHeading))
		p.wrap(plain.of(ticket.GetText()), spaces(evidenceIndent))
		for _, line := range TicketCommands(ticket) {
			p.line(spaces(evidenceIndent), plain.of(line))
		}
	}
}

func markdownTickets(e entry) string {
	var text strings.Builder
	for _, ticket := range e.tickets() {
		fmt.Fprintf(&text, "**%s** %s\n\n", ticketHeading, prose(ticket.GetText()))
		if lines := TicketCommands(ticket); len(lines) > 0 {
			text.WriteString(codeBlock(strings.Join(each.Map(lines, inert), "\n")+"\n") + "\n")
		}
	}
	return text.String()
}
