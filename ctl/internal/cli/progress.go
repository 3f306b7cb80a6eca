package cli

import (
	"fmt"
	"io"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	redrawEvery = 50 * time.Millisecond
	eraseLine   = "\r\x1b[K"
)

var stageNames = map[pb.Stage]string{
	pb.Stage_STAGE_DISCOVER: "waiting for the mesh",
	pb.Stage_STAGE_LOGIN:    "starting agents",
	pb.Stage_STAGE_DESCRIBE: "reading the hosts",
	pb.Stage_STAGE_SWEEP:    "trying every path",
	pb.Stage_STAGE_TRACE:    "looking closer",
	pb.Stage_STAGE_SERVICES: "calling Services and DNS",
	pb.Stage_STAGE_RATES:    "measuring rates",
	pb.Stage_STAGE_DIAGNOSE: "diagnosing",
}

var holdNames = map[pb.Hold]string{
	pb.Hold_HOLD_ARP_RATE:         " (held to --arp-rate while hosts find their neighbours)",
	pb.Hold_HOLD_CONNECTION_LIMIT: " (waiting for room under a host's limit on connections)",
}

// meter keeps one line of progress on a terminal, and is silent anywhere else.
type meter struct {
	terminal io.Writer
	stage    pb.Stage
	hold     pb.Hold
	drawn    time.Time
}

func newMeter(w io.Writer) *meter {
	if _, isTerminal := terminalWidth(w); !isTerminal {
		w = io.Discard
	}
	return &meter{terminal: w}
}

func (m *meter) show(progress *pb.Progress) {
	newlyHeld := progress.GetHold() != m.hold && progress.GetHold() != pb.Hold_HOLD_UNSPECIFIED
	if progress.GetStage() == m.stage && !newlyHeld && time.Since(m.drawn) < redrawEvery {
		return
	}
	m.stage, m.hold, m.drawn = progress.GetStage(), progress.GetHold(), time.Now()
	line := stageNames[m.stage]
	if progress.GetTotal() > 0 {
		line += fmt.Sprintf(": %d of %d nodes", progress.GetDone(), progress.GetTotal())
	}
	fmt.Fprint(m.terminal, eraseLine, line, holdNames[m.hold])
}

func (m *meter) clear() { fmt.Fprint(m.terminal, eraseLine) }
