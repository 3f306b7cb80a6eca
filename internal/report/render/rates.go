package render

import (
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
)

// rates shows what --throughput has measured. Of a large network it lists the links that did not pass, and sums the others up.
func (p *page) rates(report *pb.Report) {
	for _, network := range each.GroupBy(report.GetRates(), (*pb.LinkRate).GetNetwork) {
		rows := [][]span{{bold.of("rates on " + network.Key), faint.of("sends"), faint.of("receives")}}
		var folded []*pb.LinkRate
		for _, link := range network.Items {
			out, in := rateVerdict(link.GetEgress()), rateVerdict(link.GetIngress())
			if len(network.Items) > mostUnfolded && max(out, in) == pb.Verdict_VERDICT_PASSED {
				folded = append(folded, link)
			} else {
				rows = append(rows, []span{plain.f("%s %s", link.GetNode(), link.GetInterface()), rateCell(link.GetEgress(), out), rateCell(link.GetIngress(), in)})
			}
		}
		hidden := max(len(rows)-1-mostRows, 0)
		if rows = rows[:len(rows)-hidden]; len(folded) > 0 {
			rows = append(rows, []span{plain.of(words.Count(len(folded), "link")),
				rateRange(each.Map(folded, (*pb.LinkRate).GetEgress)), rateRange(each.Map(folded, (*pb.LinkRate).GetIngress))})
		}
		p.gap()
		p.table(0, rows)
		if hidden > 0 {
			p.wrap(faint.f("%s did not fit; -o json has all.", words.Count(hidden, "more link")))
		}
	}
	if slices.ContainsFunc(report.GetRates(), func(link *pb.LinkRate) bool { return link.GetEgress().GetAtLeast() || link.GetIngress().GetAtLeast() }) {
		p.wrap(faint.of("≥ a processor, other traffic or the distance was the limit, so the link may carry more"))
	}
}

func rateVerdict(figure *pb.OneWayRate) pb.Verdict {
	switch {
	case figure == nil || figure.GetUnchecked() != "":
		return pb.Verdict_VERDICT_UNCHECKED
	case figure.GetLow():
		return pb.Verdict_VERDICT_FAILED
	default:
		return pb.Verdict_VERDICT_PASSED
	}
}

func rateCell(figure *pb.OneWayRate, verdict pb.Verdict) span {
	mark := marks[verdict]
	switch {
	case figure == nil:
		return mark.ink.f("%s not measured", mark.text)
	case figure.GetAtLeast():
		return mark.ink.f("%s ≥ %s", mark.text, say.Bits(float64(figure.GetBitsPerSecond())))
	default:
		return mark.ink.f("%s %s", mark.text, say.Bits(float64(figure.GetBitsPerSecond())))
	}
}

func rateRange(figures []*pb.OneWayRate) span {
	rates, mark := each.Map(figures, (*pb.OneWayRate).GetBitsPerSecond), marks[pb.Verdict_VERDICT_PASSED]
	if slices.ContainsFunc(figures, (*pb.OneWayRate).GetAtLeast) {
		mark.text += " ≥"
	}
	return mark.ink.f("%s %s to %s", mark.text, say.Bits(float64(slices.Min(rates))), say.Bits(float64(slices.Max(rates))))
}
