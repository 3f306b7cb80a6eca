package causes

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// outcome is what became of one case.
type outcome struct {
	seed     uint64
	network  string
	faults   []*fault
	missed   []*fault
	findings []*pb.Finding
	wrong    []*pb.Finding // errors that match no fault
	paths    lab.Paths
}

// judge gives each fault a finding of its own. A second finding for one fault is a wrong one.
func judge(seed uint64, w *network, faults []*fault, report lab.Report) *outcome {
	o := &outcome{seed: seed, network: w.String(), faults: faults, findings: report.GetFindings(), paths: report.Paths()}
	left := slices.Clone(o.findings)
	for _, f := range faults {
		if i := slices.IndexFunc(left, f.want.matches); i >= 0 {
			left = slices.Delete(left, i, i+1)
		} else {
			o.missed = append(o.missed, f)
		}
	}
	o.wrong = slices.DeleteFunc(left, func(f *pb.Finding) bool { return !isError(f) })
	return o
}

func (o *outcome) perfect() bool { return len(o.missed) == 0 && len(o.wrong) == 0 }

// credited is how many faults count as named. Each wrong error costs one, but a fault that was
// given the wrong name is not charged twice.
func (o *outcome) credited() int { return max(0, len(o.faults)-max(len(o.missed), len(o.wrong))) }

func (o *outcome) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %s; paths %+v", o.seed, o.network, o.paths)
	for _, f := range o.faults {
		label := "named "
		if slices.Contains(o.missed, f) {
			label = "MISSED"
		}
		fmt.Fprintf(&text, "\n%s  %v", label, f)
	}
	for _, f := range o.findings {
		label := "warned"
		if slices.Contains(o.wrong, f) {
			label = "WRONG "
		} else if isError(f) {
			label = "found "
		}
		fmt.Fprintf(&text, "\n%s  %s %s %s %s peers=%v ports=%v: %s", label, f.GetCode(), f.GetNode(), f.GetInterface(),
			strings.TrimPrefix(f.GetDirection().String(), "DIRECTION_"), f.GetPeers(), f.GetPorts(), f.GetMessage())
	}
	return text.String()
}

type score struct {
	cases, faults, credited, wrong int
	sound, falseAlarms             int
	planted, missed                map[string]int // by kind
}

func tally(outcomes []*outcome) score {
	s := score{cases: len(outcomes), planted: map[string]int{}, missed: map[string]int{}}
	for _, o := range outcomes {
		s.faults += len(o.faults)
		s.credited += o.credited()
		s.wrong += len(o.wrong)
		if len(o.faults) == 0 {
			s.sound++
			s.falseAlarms += min(1, len(o.wrong))
		}
		for _, f := range o.faults {
			s.planted[f.kind]++
		}
		for _, f := range o.missed {
			s.missed[f.kind]++
		}
	}
	return s
}

func (s score) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%-42s planted  named\n", "fault")
	for _, name := range slices.Sorted(maps.Keys(s.planted)) {
		fmt.Fprintf(&text, "%-42s %7d %6d\n", name, s.planted[name], s.planted[name]-s.missed[name])
	}
	fmt.Fprintf(&text, "%d cases; %d errors match no fault; %d of %d sound networks got an error\n", s.cases, s.wrong, s.falseAlarms, s.sound)
	if s.faults > 0 {
		fmt.Fprintf(&text, "score: %d of %d faults, %.1f%%", s.credited, s.faults, 100*float64(s.credited)/float64(s.faults))
	}
	return text.String()
}
