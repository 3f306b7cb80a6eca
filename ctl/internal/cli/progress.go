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
	pb.Stage_STAGE_LOGIN:    "starting agents by SSH",
	pb.Stage_STAGE_DESCRIBE: "reading the hosts",
	pb.Stage_STAGE_SWEEP:    "sweeping",
	pb.Stage_STAGE_TRACE:    "tracing",
	pb.Stage_STAGE_DIAGNOSE: "diagnosing",
}

// meter keeps one line of progress on a terminal, and is silent anywhere else.
type meter struct {
	terminal io.Writer
	stage    pb.Stage
	drawn    time.Time
}

func newMeter(w io.Writer) *meter {
	if _, isTerminal := terminalWidth(w); !isTerminal {
		w = io.Discard
	}
	return &meter{terminal: w}
}

func (m *meter) show(progress *pb.Progress) {
	if progress.GetStage() == m.stage && time.Since(m.drawn) < redrawEvery {
		return
	}
	m.stage, m.drawn = progress.GetStage(), time.Now()
	line := stageNames[m.stage]
	if progress.GetTotal() > 0 {
		line += fmt.Sprintf(": %d of %d nodes", progress.GetDone(), progress.GetTotal())
	}
	fmt.Fprint(m.terminal, eraseLine, line)
}

func (m *meter) clear() { fmt.Fprint(m.terminal, eraseLine) }
