// Package exchanges judges the TLS handshakes and HTTP requests that a run makes on paths whose
// packets get through.
//
// One connection cannot tell a service's fault from the network's. So a timeout is followed up with
// small segments, and if those work, with full ones again. A reset is followed up with a connection
// that says nothing, which shows a middlebox that reads the data. One that acknowledges a request and
// withholds a real service's whole reply still looks like a stalled service.
//
// Any TLS alert or HTTP status from a real service proves the path. From a stand-in only its whole
// answer does, since any other comes from something on the way.
package exchanges

import (
	"cmp"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
)

// Check finds the causes of failed exchanges, and holds each path that asks for one to its proof.
var Check = check.Check{
	Rules:   []check.Rule{{Rank: check.Exchanges, Find: failedExchanges}},
	Prove:   prove,
	Caveats: caveats,
}

func prove(c *check.Case) check.Question {
	return func(path evidence.Path) check.Answer {
		switch {
		case c.Speech(path) == pb.Speech_SPEECH_UNSPECIFIED || unattended(c, path):
			return check.NotAsked
		case c.Answered(path):
			return check.Proved
		default:
			return proveByTrouble(c, path)
		}
	}
}

// proveByTrouble judges an exchange that did not end well, or is not on record.
func proveByTrouble(c *check.Case, path evidence.Path) check.Answer {
	source, destination, x := path.Source.Node.GetName(), path.Destination.Node.GetName(), c.Trouble(path)
	switch fault := faultOn(c, path, x); {
	case x.GetWithheld() != "" || fault == Unconfirmed:
		return check.Open(WhyWithheld(x))
	case fault == Untried:
		return check.Open("the agent on " + source + " could not make the exchange: " + cmp.Or(x.GetError(), "it gave no result"))
	case c.Service(path).GetStandInExpired():
		return check.Open("the test listener on " + destination + " ran out of time before the exchange; check fewer ports or nodes at a time")
	case fault == Unconnected:
		return check.Open("a probe got through, and the exchange could not connect: " + x.GetError())
	case fault != Sound:
		return check.Open("the exchange failed: " + Describe(x))
	case mustVerify(c, path):
		return check.Open(destination + " showed no certificate to verify: " + cmp.Or(x.GetTlsAlert(), x.GetError()))
	default:
		return check.Proved
	}
}

// unattended reports whether a path has nothing at its end to speak to, and is judged as TCP.
func unattended(c *check.Case, path evidence.Path) bool {
	guessed := !path.StoodIn() && !path.Destination.Served(path.Port)
	return !path.Attended() || guessed && c.Trouble(path).GetEnd() == pb.ExchangeEnd_EXCHANGE_END_REFUSED
}

func mustVerify(c *check.Case, path evidence.Path) bool {
	return c.Policy.Authorities(c.Demand(path), path.Port) != ""
}

// caveats says where a pass shows less than the port's name suggests.
func caveats(c *check.Case) []check.Caveat {
	if !c.HasExchanges() {
		return nil
	}
	type remark struct{ format, label string }
	var order []remark
	servers := map[remark]map[*evidence.Node]bool{}
	for path := range c.Paths() {
		format := remarkOn(c, path)
		if format == "" {
			continue
		}
		r := remark{format, c.Label(path)}
		if servers[r] == nil {
			order, servers[r] = append(order, r), map[*evidence.Node]bool{}
		}
		servers[r][path.Destination.Node] = true
	}
	type note struct{ format, nodes string }
	alike := each.GroupBy(order, func(r remark) note {
		return note{r.format, say.Nodes(each.Where(c.Nodes, func(n *evidence.Node) bool { return servers[r][n] }))}
	})
	return each.Map(alike, func(group each.Group[note, remark]) check.Caveat {
		return check.Note(group.Key.format, words.List(each.Map(group.Items, func(r remark) string { return r.label })), group.Key.nodes)
	})
}

// remarkOn returns the format of a note, which takes a port and nodes, or "".
func remarkOn(c *check.Case, path evidence.Path) string {
	switch {
	case c.Speech(path) == pb.Speech_SPEECH_UNSPECIFIED || !c.Works(path):
		return ""
	case unattended(c, path):
		return "No exchange was made with %s on %s, where nothing listens. The paths were judged as TCP."
	case path.StoodIn() && mustVerify(c, path):
		return "No certificate was verified for %s on %s: a test listener held the port."
	case c.Answered(path) && c.Service(path).GetSample().GetTlsAlert() != "":
		return "%s on %s answers with a TLS alert. That proves the path, and not that the service is ready."
	default:
		return ""
	}
}
