package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/model/port"
)

// countedNotes says what was not sought for want of a port that takes many probes.
func (d *diagnosis) countedNotes() []string {
	var starved []path
	for way := range d.Pairs() {
		if len(way.To.Node.GetCountedPorts()) == 0 {
			continue
		}
		paths := d.Between(way)
		if !slices.ContainsFunc(paths, func(p path) bool { return p.Port.Number != 0 && !p.Counted() }) {
			starved = append(starved, each.Where(paths, func(p path) bool { return p.Counted() && d.Works(p) })...)
		}
	}
	if len(starved) == 0 {
		return nil
	}
	unsought := "Rare loss was"
	if slices.ContainsFunc(starved, func(p path) bool {
		return !slices.ContainsFunc(d.Between(p.Pair()), func(other path) bool { return !other.Counted() })
	}) {
		unsought = "Rare loss, faults of one slave and the exact packet size were"
	}
	ports := each.Distinct(starved, func(p path) port.Port { return p.Port })
	return []string{fmt.Sprintf("%s not sought on the way to %s: a host may ban a source that connects to %s often, so each sent two SYNs at most. Add an open port that is not counted.",
		unsought, nodeList(each.Map(starved, func(p path) *node { return p.Destination.Node })), words.List(port.Strings(ports)))}
}

// arpNotes explains a run that was noticeably slow.
func (d *diagnosis) arpNotes() []string {
	const noticeable = 3 * time.Second
	if waited := d.Report.GetArpWait().AsDuration(); waited >= noticeable {
		return []string{fmt.Sprintf("The run waited %s while hosts sought their neighbours, so as not to trip a switch's ARP inspection. Where there is none, raise --arp-rate.",
			waited.Round(time.Second))}
	}
	return nil
}
