package page

import (
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/check/vips"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/report/render"
)

// VIP is a virtual IP, as the nodes see it.
type VIP struct {
	Address string   `json:"address"`
	Holders []string `json:"holders"`
	Moved   bool     `json:"moved,omitempty"`
	// Lines gives the nodes that see it alike: how they hold it, their VRRP, who answers them, and their neighbour entry.
	Lines []render.Line `json:"lines"`
	// Findings is the positions of those that name it.
	Findings []int `json:"findings,omitempty"`
}

func vipsOf(ev *evidence.Evidence) []VIP {
	return each.Map(vips.Overviews(ev), func(o vips.Overview) VIP {
		vip := VIP{Address: words.Clean(o.Addr.String()), Holders: cleaned(say.Names(o.Holders)), Moved: o.Moved}
		for _, alike := range o.Sights {
			sight := alike.Key
			vip.Lines = append(vip.Lines, render.Line{Cells: cleaned([]string{say.Nodes(alike.Items), sight.Holding, sight.VRRP, sight.Answers, sight.Entry})})
		}
		for i, f := range ev.Report.GetFindings() {
			if names(f, o.Addr) {
				vip.Findings = append(vip.Findings, i)
			}
		}
		return vip
	})
}

// names reports whether a finding's message has an address, with or without a port.
func names(f *pb.Finding, addr netip.Addr) bool {
	isBreak := func(r rune) bool { return strings.ContainsRune(" ,()/", r) }
	return slices.ContainsFunc(strings.FieldsFunc(f.GetMessage(), isBreak), func(word string) bool {
		withPort, _ := netip.ParseAddrPort(word)
		return word == addr.String() || withPort.Addr() == addr
	})
}
