package names

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/base/words"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/say"
	"github.com/probemesh/probemesh/internal/model/evidence"
	"github.com/probemesh/probemesh/internal/model/finding"
	"github.com/probemesh/probemesh/internal/spec/plan"
)

// These rules are about how a host looks names up, whatever the name.

// cutShort reports whether the hosts line of nsswitch.conf kept the look-up from a source that knows the name.
func (a *answer) cutShort() bool {
	return a.GetNsswitch().GetSkipped() != pb.NameSource_NAME_SOURCE_UNSPECIFIED
}

func (a *answer) hostsLine() string { return a.GetNsswitch().GetHostsLine() }

// cutShortFinding words answers that have one hosts line.
func cutShortFinding(answers []*answer, nodes []*evidence.Node) *finding.Finding {
	skipped := words.List(each.Distinct(answers, func(a *answer) string {
		if a.GetNsswitch().GetSkipped() == pb.NameSource_NAME_SOURCE_DNS {
			return "DNS"
		}
		return "/etc/hosts"
	}))
	f := &finding.Finding{
		Code: finding.DNSFailure, Where: among(nodes),
		Message:  fmt.Sprintf("%s cannot resolve %s: nsswitch.conf never gets to %s", say.Nodes(nodes), nameList(answers), skipped),
		Evidence: []string{fmt.Sprintf("/etc/nsswitch.conf has %q.", answers[0].hostsLine())},
		Remedy:   "Have the hosts line of /etc/nsswitch.conf list files and dns, with no action that returns before them, as in \"hosts: files dns\".",
	}
	for _, source := range each.GroupBy(answers, func(a *answer) string { return a.GetNsswitch().GetOrigin() }) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("Asked directly, %s knows %s.", source.Key, nameList(source.Items)))
	}
	return f
}

// cutShortNodeNames warns of the hosts lines that fail only names of nodes. An endpoint's name fails its visits.
func cutShortNodeNames(d *directory) (found []*finding.Finding) {
	failing := map[string]bool{}
	for _, v := range d.visits() {
		if v.answer != nil && v.answer.cutShort() {
			failing[v.answer.hostsLine()] = true
		}
	}
	for _, line := range each.GroupBy(each.Where(d.peerAnswers(), (*answer).cutShort), (*answer).hostsLine) {
		if !failing[line.Key] {
			f := cutShortFinding(line.Items, askers(line.Items))
			f.Harmless, found = true, append(found, f)
		}
	}
	return found
}

// glibcOnlyNames is a warning, since nothing tells which programs will use a name.
func glibcOnlyNames(d *directory) (found []*finding.Finding) {
	glibcOnly := each.Where(d.answers, func(a *answer) bool { return a.GetNsswitch().GetGlibcOnly() })
	for _, line := range each.GroupBy(glibcOnly, (*answer).hostsLine) {
		answers, nodes := line.Items, askers(line.Items)
		found = append(found, &finding.Finding{
			Code: finding.DNSFailure, Where: among(nodes), Harmless: true,
			Message: fmt.Sprintf("on %s, only programs that use glibc can resolve %s", say.Nodes(nodes), nameList(answers)),
			Evidence: []string{
				fmt.Sprintf("/etc/nsswitch.conf has %q, and the answer came from %s.", line.Key, words.List(each.Distinct(answers, (*answer).GetOrigin))),
				"Static Go programs such as etcd, musl programs and containers read only /etc/hosts and DNS, and neither has an answer.",
			},
			Remedy: "Add the name to DNS or to /etc/hosts.",
		})
	}
	return found
}

func silentNameServers(d *directory) (found []*finding.Finding) {
	for _, alike := range each.GroupBy(d.Nodes, func(n *evidence.Node) string { return strings.Join(n.GetSilentNameServers(), " ") }) {
		servers := alike.Items[0].GetSilentNameServers()
		if len(servers) == 0 {
			continue
		}
		found = append(found, &finding.Finding{
			Code: finding.DNSFailure, Where: among(alike.Items), Harmless: true,
			Message: fmt.Sprintf("on %s, every look-up waits for %s %s, which %s not answer", say.Nodes(alike.Items),
				words.Agree(len(servers), "the name server", "the name servers"), words.List(servers), words.Agree(len(servers), "does", "do")),
			Evidence: []string{"A later server of /etc/resolv.conf answers. Programs ask it only after a timeout, of 5 seconds by default."},
			Remedy:   "Mend that server or the way to its port 53, or take it out of /etc/resolv.conf and of whatever writes that file.",
		})
	}
	return found
}

// strayLocalhost is lenient without a spec, as a mismatch is.
func strayLocalhost(d *directory) []*finding.Finding {
	elsewhere := func(addr netip.Addr) bool { return !addr.IsLoopback() && !addr.IsLinkLocalUnicast() }
	wrong := each.Where(d.localhost, func(a *answer) bool { return slices.ContainsFunc(a.addrs, elsewhere) })
	if len(wrong) == 0 {
		return nil
	}
	nodes := askers(wrong)
	return []*finding.Finding{{
		Code: finding.DNSMismatch, Where: among(nodes), Harmless: d.Policy.Spec == nil,
		Message: fmt.Sprintf("on %s, localhost leads to %s, and not to loopback", say.Nodes(nodes),
			words.List(each.Map(each.Where(addressesIn(wrong), elsewhere), d.whose))),
		Evidence: append(d.answerLines(wrong), "A cluster's programs reach each other and their health checks by that name."),
		Remedy:   "Give localhost the addresses 127.0.0.1 and ::1 in /etc/hosts and no other, and have files come first in /etc/nsswitch.conf.",
		Visits:   d.ledAstray(flawedName{flaw: misleading, name: plan.Localhost, wrong: wrong}),
	}}
}

func unknownLocalhost(d *directory) []check.Caveat {
	unknown := each.Where(d.localhost, (*answer).unresolved)
	if len(unknown) == 0 || d.Policy.Spec == nil {
		return nil
	}
	return []check.Caveat{check.Note("localhost does not resolve on %s. Add \"127.0.0.1 localhost\" to /etc/hosts there.", say.Nodes(askers(unknown)))}
}
