package size

import (
	"slices"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Choice picks the path of each pair that gets its one full-size packet.
type Choice struct {
	ev    *evidence.Evidence
	suits func(evidence.Path) bool
	// chosen is by destination. Most of an address's peers have the same choice.
	chosen map[*evidence.Endpoint]port.Port
}

func newChoice(ev *evidence.Evidence, suits func(evidence.Path) bool) Choice {
	return Choice{ev, suits, map[*evidence.Endpoint]port.Port{}}
}

// ForSweep chooses before any path is known to work. In the sweep, a packet that arrives costs
// a fraction of what it does in the trace, which sends those that did not.
func ForSweep(ev *evidence.Evidence) Choice {
	return newChoice(ev, func(path evidence.Path) bool {
		plain := path.Port.IsTCP() || path.Port.IsUDP() || path.Port.IsICMP()
		return plain && check.TakesPadding(path) && !path.Counted() && !path.Borrowed()
	})
}

// Among returns the gentlest path that suits, given the ports that the pair needs.
func (c Choice) Among(pair evidence.Pair, ports []port.Port) (path evidence.Path, found bool) {
	path = pair.On(c.chosen[pair.To])
	if slices.Contains(ports, path.Port) && !path.Counted() && c.suits(path) {
		return path, true
	}
	if path, found = gentlest(c.ev, pair, c.suits); found {
		c.chosen[pair.To] = path.Port
	}
	return path, found
}

func gentlest(ev *evidence.Evidence, pair evidence.Pair, suits func(evidence.Path) bool) (path evidence.Path, found bool) {
	if choices := check.Gentlest(each.Where(ev.Between(pair), suits)); len(choices) > 0 {
		return choices[0], true
	}
	return path, false
}
