package hosts

import (
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

func changedAddresses(c *check.Case) (caveats []check.Caveat) {
	changed := each.Where(c.Endpoints, func(e *evidence.Endpoint) bool { return e.Change != "" })
	for _, change := range each.Distinct(changed, func(e *evidence.Endpoint) string { return e.Node.GetName() + "'s " + e.Change }) {
		caveats = append(caveats, check.Note("%s during the run, so its paths are unchecked. Run again once the host has settled.", change))
	}
	return caveats
}

func expiredStandIns(c *check.Case) []check.Caveat {
	late := each.Where(c.Nodes, (*evidence.Node).GetStandInsExpired)
	if len(late) == 0 {
		return nil
	}
	return []check.Caveat{check.Note("The run outlasted the test listeners on %s. "+
		"Later probes met closed ports, which cannot show that a connection survives its handshake.", say.Nodes(late))}
}

// pacedSweep explains a run that was slow for the sake of a kernel's table.
func pacedSweep(c *check.Case) []check.Caveat {
	pacing := c.Report.GetPacing()
	names, known := evidence.KernelTables[pacing.GetTable().GetKind()]
	if !known {
		return nil
	}
	return []check.Caveat{check.Note(
		"The probes were spread over %s, so that they would not overflow %s's %s of %d entries. For a quicker run, raise %s or use %s.",
		pacing.GetSweep().AsDuration().Round(time.Second), pacing.GetNode(), names.Name, pacing.GetTable().GetLimit(), names.Sysctl, c.Policy.FewerPairs())}
}

// pacedARP explains a run that was noticeably slow for the sake of the switches.
func pacedARP(c *check.Case) []check.Caveat {
	const noticeable = 3 * time.Second
	waited := c.Report.GetArpWait().AsDuration()
	if waited < noticeable {
		return nil
	}
	return []check.Caveat{check.Note("The run waited %s while hosts sought their neighbours, so as not to trip a switch's ARP inspection. "+
		"Where there is none, raise --arp-rate.", waited.Round(time.Second))}
}
