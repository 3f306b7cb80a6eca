package names

import (
	"fmt"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
)

func (d *directory) mismatchFinding(flawed []flawedName) *finding.Finding {
	var wrong, sound []*answer
	var owners []*evidence.Node
	for _, f := range flawed {
		wrong, sound = append(wrong, f.wrong...), append(sound, f.sound...)
		if f.owner != nil {
			owners = append(owners, f.owner)
		}
	}
	nodes, names := askers(wrong), words.Agree(len(flawed), "the name ", "the names ")+nameList(wrong)
	lead, addresses := names+words.Agree(len(flawed), " leads", " lead"), words.List(each.Map(addressesIn(wrong), d.whose))

	f := &finding.Finding{
		Code: finding.DNSMismatch, Where: among(nodes),
		Evidence: d.answerLines(slices.Concat(wrong, sound)), Remedy: "Correct " + whereToCorrect(wrong) + ".",
	}
	f.Where.Peers = append(f.Where.Peers, say.Names(owners)...)
	if len(nodes) != 1 && len(sound) == 0 { // All have it wrong, so it is the owner's matter.
		f.Where.Node = among(owners).Node
	}
	switch {
	case flawed[0].flaw == ownOnLoopback:
		f.Message = fmt.Sprintf("%s %s to loopback", say.Nodes(nodes), words.Agree(len(nodes), "resolves its own name", "resolve their own names"))
		f.Evidence = d.answerLines(wrong)
		f.Remedy = "Nothing, unless a service binds or advertises the address of its host's name. Then give the name the node's address in /etc/hosts."
	case flawed[0].flaw == outsideNetwork:
		f.Message = fmt.Sprintf("%s to %s, outside the cluster's network", lead, addresses)
		f.Remedy = "Nothing, if the cluster knows its nodes by address. Otherwise correct " + whereToCorrect(wrong) + "."
	case len(sound) > 0:
		f.Message = fmt.Sprintf("on %s, %s to %s, unlike on %s", say.Nodes(nodes), lead, addresses, say.Nodes(askers(sound)))
	case len(camps(flawed[0].wrong)) > 1:
		f.Message = fmt.Sprintf("%s disagree on %s", say.Nodes(nodes), names)
	case slices.ContainsFunc(flawed, d.confusesNodes):
		f.Message = fmt.Sprintf("%s to another machine: %s", lead, addresses)
	default:
		f.Message = fmt.Sprintf("%s to %s, which no node holds", lead, addresses)
	}
	return f
}

// answerLines gives a line to each distinct answer, with the nodes that got it.
func (d *directory) answerLines(answers []*answer) (lines []string) {
	const mostLines = 12
	groups := each.GroupBy(answers, func(a *answer) string {
		return fmt.Sprintf("%s is %s, from %s", a.name, words.List(each.Map(a.addrs, d.whose)), a.origin())
	})
	for _, alike := range each.AtMost(mostLines, groups) {
		lines = append(lines, fmt.Sprintf("On %s, %s.", say.Nodes(askers(alike.Items)), alike.Key))
	}
	if len(groups) > mostLines {
		lines = append(lines, fmt.Sprintf("-o json has %d more answers.", len(groups)-mostLines))
	}
	return lines
}

// whereToCorrect names the sources of wrong answers.
func whereToCorrect(answers []*answer) string {
	var places []string
	for _, source := range each.GroupBy(answers, (*answer).GetSource) {
		origins := each.Distinct(source.Items, (*answer).GetOrigin)
		if source.Key != pb.NameSource_NAME_SOURCE_HOSTS_FILE {
			places = append(places, "the records of "+words.List(origins))
			continue
		}
		file := origins[0]
		if len(origins) > 1 { // The line differs from node to node.
			file, _, _ = strings.Cut(file, ":")
		}
		places = append(places, file+" on "+say.Nodes(askers(source.Items)))
	}
	return words.List(places)
}
