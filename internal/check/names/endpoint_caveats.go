package names

import (
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/spec/roster"
)

// idleEndpoints keeps a run from passing if no node tried an endpoint that must answer.
func idleEndpoints(c *check.Case) (caveats []check.Caveat) {
	const format = "The endpoint %s is not checked: %s."
	for _, e := range c.Policy.Spec.GetEndpoints() {
		if !c.TriedEndpoints() && !e.GetOfCluster() {
			caveats = append(caveats, check.Unchecked(true, format, e.GetUrl(), "the release that made this report probed only nodes"))
		}
	}
	for _, target := range c.Policy.Targets {
		// What a cluster offers to joining nodes is not missed when all have joined.
		forJoining := target.GetOfCluster() && slices.Equal(target.GetFrom(), []string{roster.Candidate})
		if target.Sources.Len() == 0 && !target.Excused && !forJoining && c.Policy.Only == nil {
			caveats = append(caveats, check.Unchecked(true, format, target.GetUrl(), "no node is "+strings.Join(target.GetFrom(), " or ")))
		}
	}
	return caveats
}

// visitCaveats points out the endpoints that need not answer yet, and the certificates that were taken on trust.
func visitCaveats(d *directory) []check.Caveat {
	var excused, unverified []string
	for _, v := range d.visits() {
		if v.target.Excused && v.outcome() != answered {
			excused = append(excused, fmt.Sprintf("The endpoint %s need not answer while no node has joined. Check again once one has.", v.target.GetUrl()))
		}
		if v.target.GetCaPem() == "" && v.GetExchange().GetCertificate() != nil {
			unverified = append(unverified, unverifiedNote(v, d.Report.GetStarted().AsTime()))
		}
	}
	return each.Map(each.Unique(slices.Concat(excused, unverified)), func(note string) check.Caveat { return check.Caveat{Note: note} })
}

func unverifiedNote(v *visit, now time.Time) string {
	c := v.GetExchange().GetCertificate()
	note := fmt.Sprintf("The certificate of %s is not verified, for want of a ca: %s.", v.service(), exchanges.DescribeCertificate(c))
	switch {
	case now.After(c.GetNotAfter().AsTime()):
		note += " It has expired."
	case now.Before(c.GetNotBefore().AsTime()):
		note += " It is not valid yet."
	}
	names := x509.Certificate{DNSNames: c.GetNames(), IPAddresses: each.Map(c.GetAddresses(), net.ParseIP)}
	if names.VerifyHostname(v.host()) != nil {
		note += " It is not for " + v.host() + "."
	}
	return note
}
