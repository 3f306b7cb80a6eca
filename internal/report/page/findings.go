package page

import (
	"fmt"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/diagnose"
	"github.com/probemesh/probemesh/internal/report/render"
)

// Finding is one cause.
type Finding struct {
	// Key is the same for the same cause in the next run, so that the reader's choice can outlast a run.
	Key      string         `json:"key"`
	Code     string         `json:"code"`
	Fails    bool           `json:"fails"` // the run
	Node     string         `json:"node"`
	Message  string         `json:"message"`
	Evidence []string       `json:"evidence"`
	Suspects []Suspect      `json:"hops,omitempty"`
	Remedy   string         `json:"remedy"`
	Commands []render.Block `json:"blocks,omitempty"`
	// TicketText is a paragraph for the network team, and TicketCommands what shows the fault. They are
	// copied apart, since the paragraph has the names that switches give themselves.
	TicketText     string   `json:"ticketText,omitempty"`
	TicketCommands []string `json:"ticketCommands,omitempty"`
	Waived         string   `json:"waived,omitempty"`
	Paths          uint32   `json:"paths"`
}

// Suspect is a place between routers where a finding's packets are lost.
type Suspect struct {
	Hop   uint32 `json:"hop"`
	After string `json:"after"`
	Next  string `json:"next"` // an address, or words for what follows
	Tally string `json:"tally"`
}

func findingsOf(report *pb.Report) []Finding {
	alike := map[string]int{}
	return each.Map(report.GetFindings(), func(f *pb.Finding) Finding {
		key := words.Clean(strings.Join([]string{f.GetCode(), f.GetNode(), f.GetInterface(), enumWord(f.GetDirection())}, " "))
		alike[key]++
		return Finding{
			Key: fmt.Sprint(key, " ", alike[key]), Code: words.Clean(f.GetCode()), Fails: diagnose.Fails(f, report.GetRequest()),
			Node: words.Clean(f.GetNode()), Message: words.Clean(f.GetMessage()), Evidence: cleaned(f.GetEvidence()),
			Suspects: each.Map(f.GetSuspects(), newSuspect), Remedy: words.Clean(f.GetRemedy()),
			Commands: each.Map(render.Blocks(f), func(b render.Block) render.Block {
				return render.Block{Nodes: cleaned(b.Nodes), Lines: cleaned(b.Lines)}
			}),
			TicketText: words.Clean(f.GetTicket().GetText()), TicketCommands: cleaned(render.TicketCommands(f.GetTicket())),
			Waived: words.Clean(f.GetWaived()), Paths: f.GetPaths(),
		}
	})
}

func cleaned(texts []string) []string { return each.Map(texts, words.Clean) }

func newSuspect(s *pb.Suspect) Suspect {
	suspect := Suspect{Hop: s.GetHop(), After: words.Clean(s.GetAfter())}
	switch {
	case s.GetRefuses():
		suspect.Tally = "It refuses them itself"
		return suspect
	case s.GetNext() != "":
		suspect.Next = words.Clean(s.GetNext())
	case s.GetSilentNext():
		suspect.Next = "a silent router, or beyond"
	case s.GetLast():
		suspect.Next = "the receiver"
	default:
		suspect.Next = "the next hop"
	}
	suspect.Tally = fmt.Sprintf("%d of %s lost, in %s", s.GetLost(), words.Count(s.GetSent(), "packet"), words.Count(s.GetFailingFlows(), "flow"))
	if s.GetPassingFlows() > 0 {
		suspect.Tally += fmt.Sprintf("; %s through that router lost none", words.Count(s.GetPassingFlows(), "other flow"))
	}
	return suspect
}
