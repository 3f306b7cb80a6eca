package page

import (
	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/report/render"
)

// Rate is the most that an interface or a slave was seen to carry.
type Rate struct {
	Node      string `json:"node"`
	Interface string `json:"interface"`
	Network   string `json:"network"`
	Sends     Figure `json:"sends"`
	Receives  Figure `json:"receives"`
}

// Figure is a rate in one direction.
type Figure struct {
	Mark   string `json:"mark"`
	Bits   uint64 `json:"bits"` // a second
	Text   string `json:"text"`
	Remark string `json:"remark,omitempty"`
}

func ratesOf(report *pb.Report) []Rate {
	return each.Map(report.GetRates(), func(link *pb.LinkRate) Rate {
		return Rate{
			Node: words.Clean(link.GetNode()), Interface: words.Clean(link.GetInterface()), Network: words.Clean(link.GetNetwork()),
			Sends: newFigure(link.GetEgress()), Receives: newFigure(link.GetIngress()),
		}
	})
}

func newFigure(rate *pb.OneWayRate) Figure {
	f := Figure{Mark: render.RateMark(rate), Bits: rate.GetBitsPerSecond(), Remark: words.Clean(rate.GetUnchecked())}
	switch {
	case rate == nil:
		f.Text = "not measured"
	case rate.GetAtLeast():
		f.Text = "≥ " + say.Bits(float64(f.Bits))
	default:
		f.Text = say.Bits(float64(f.Bits))
	}
	if rate.GetLow() {
		f.Remark = "expected " + say.Bits(float64(rate.GetExpectedBitsPerSecond()))
	}
	return f
}
