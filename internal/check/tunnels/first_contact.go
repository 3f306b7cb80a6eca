package tunnels

import (
	"fmt"
	"slices"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/cut"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/model/port"
)

// Connection tracking keeps one entry for both directions of a protocol without ports. Once a packet
// has gone one way, those the other way pass a stateful firewall as replies. So a pair's two ways are
// swept one after the other, and only the first is a test.

// firstContacts is how often a first way that failed is tried again, before the second opens it.
const firstContacts = 5

// IsSecondWay reports whether a path must wait until its reverse has been judged. Among three or more
// addresses, each is the first receiver of some.
func IsSecondWay(ev *evidence.Evidence, path evidence.Path) bool {
	if !path.Port.IsBare() {
		return false
	}
	from, to := path.Source.Position, path.Destination.Position
	upwards, odd := from < to, (from+to)%2 == 1
	return upwards != odd && ev.Demand(evidence.Path{Source: path.Destination, Destination: path.Source, Port: path.Port}) != nil
}

// FirstContacts returns the round that repeats, under witness, some of the first ways that the sweep lost.
func FirstContacts(ev *evidence.Evidence, patience time.Duration) check.Round {
	round, sample := check.Round{Patience: patience, Gap: patience / (4 * firstContacts)}, check.NewQuota(check.MostPeers)
	for doubt := range ev.Doubts() {
		if doubt.Port.IsBare() && doubt.Vanished() && doubt.Witnessed() && !doubt.Interrupted() && sample.Admits(doubt.Path) {
			order := check.Order{Flow: evidence.Flow{Path: doubt.Path}, Purpose: pb.Purpose_PURPOSE_FIRST_CONTACT, Method: pb.Method_METHOD_SOCKET}
			round.Orders = append(round.Orders, slices.Repeat([]check.Order{order}, firstContacts)...)
		}
	}
	return round
}

func isFirstContact(p *evidence.Probe) bool { return p.Purpose() == pb.Purpose_PURPOSE_FIRST_CONTACT }

// admittedOnlyAsReplies finds the paths that lost every probe until their destination had sent, and none after.
func admittedOnlyAsReplies(c *check.Case) (found []*finding.Finding) {
	lost := c.Unclaimed(func(p *evidence.Probe) bool {
		if !isFirstContact(p) || p.LastSeen != evidence.WireOut {
			return false
		}
		probes := each.Where(c.On(p.Path), (*evidence.Probe).Ordinary)
		return c.Works(p.Path) && !slices.ContainsFunc(probes, func(other *evidence.Probe) bool { return other.Lost() != isFirstContact(other) })
	})
	for _, protocol := range each.GroupBy(lost, func(p *evidence.Probe) port.Port { return p.Port }) {
		opensFirst := func(way evidence.Pair) bool {
			path := evidence.Path{Source: way.From, Destination: way.To, Port: protocol.Key}
			return c.Needed(path) && c.Swept(path) && !IsSecondWay(c.Evidence, path)
		}
		for _, block := range cut.InEachNetwork(c.Evidence, cut.Failure{Probes: protocol.Items, Way: (*evidence.Probe).Pair, Works: opensFirst}) {
			found = append(found, describeOneWayState(c, block))
		}
	}
	return found
}

func describeOneWayState(c *check.Case, block *cut.Cut) *finding.Finding {
	paths, protocol := each.Distinct(block.Probes, check.PathOf), block.Probes[0].Port
	receivers := each.Set(each.Map(paths, func(path evidence.Path) *evidence.Endpoint { return path.Destination }))
	f := &finding.Finding{
		Code: finding.NetworkBlock, Where: block.Place(), Claims: block.Probes, Breaks: finding.Paths(paths),
		Message: fmt.Sprintf("%s from %s reaches %s only as a reply", protocol, say.Sources(paths), say.Destinations(paths)),
		Evidence: append([]string{fmt.Sprintf("%s left and never arrived. Once the other end had sent %s, all got through.",
			words.Count(len(block.Probes), "probe"), protocol)}, Hints(c, block.Probes)...),
		Remedy: "A stateful firewall on the way lets only one side begin. Allow the protocol in both directions.",
		Affects: func(path evidence.Path) bool {
			return path.Port == protocol && receivers[path.Destination] && IsSecondWay(c.Evidence, path)
		},
	}
	if len(receivers) == 1 {
		f.Where = finding.On(paths[0].Destination.Device()).Ingress()
	}
	return f
}

// secondWays qualifies a pass of a protocol without ports.
func secondWays(c *check.Case) []check.Caveat {
	passed := each.Where(portsIn(c.Evidence, port.Port.IsBare), func(p port.Port) bool {
		return slices.ContainsFunc(c.Endpoints, func(e *evidence.Endpoint) bool { return slices.ContainsFunc(slices.Collect(c.Into(e, p)), c.Works) })
	})
	if len(passed) == 0 {
		return nil
	}
	return []check.Caveat{check.Routine("Of each pair's probes of %s, only those that went first can show a stateful firewall between the hosts, "+
		"and only if none had passed it in the ten minutes before.", words.List(port.Strings(passed)))}
}
