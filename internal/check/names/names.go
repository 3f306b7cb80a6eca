// Package names judges what the nodes make of names, their attempts on the spec's endpoints, which
// run no agent, and the proxies that would get the cluster's traffic.
package names

import (
	"slices"

	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// Check finds wrong and unknown names, the causes of endpoints that fail, and missing proxy exceptions.
var Check = check.Check{
	Rules: []check.Rule{
		{Rank: check.Names, Find: wrongNames},
		{Rank: check.Endpoints, Find: failedEndpoints},
		{Rank: check.Health, Find: interceptingProxies},
	},
	Visits:  reportVisits,
	Caveats: caveats,
}

func wrongNames(c *check.Case) []*finding.Finding {
	d := readDirectory(c)
	return slices.Concat(mismatchedNames(d), strayLocalhost(d), unknownNodeNames(d), cutShortNodeNames(d), glibcOnlyNames(d), silentNameServers(d))
}

func failedEndpoints(c *check.Case) []*finding.Finding {
	if len(c.Policy.Targets) == 0 {
		return nil
	}
	d := readDirectory(c)
	visits := d.visits()
	return append(loopingEndpoints(visits), failedVisits(d, visits)...)
}

func caveats(c *check.Case) []check.Caveat {
	d := readDirectory(c)
	return slices.Concat(unreadProxies(c), unusedNames(d), unknownLocalhost(d), unaskedNames(d), idleEndpoints(c), visitCaveats(d))
}

// among returns the place of a fault that some nodes share. It is on a node only if there is one.
func among(nodes []*evidence.Node) finding.Place {
	place := finding.Place{Peers: say.Names(nodes)}
	if len(place.Peers) == 1 {
		place.Node = place.Peers[0]
	}
	return place
}
