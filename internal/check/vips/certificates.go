package vips

import (
	"crypto/x509"
	"fmt"
	"net"
	"slices"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/check"
	"github.com/probemesh/probemesh/internal/check/exchanges"
	"github.com/probemesh/probemesh/internal/model/finding"
)

// oddCertificates returns, by certificate, the requests that were shown one which no client can accept,
// where others were shown one without that flaw. It takes no authority to tell.
func (b *balancer) oddCertificates() (odd [][]*request) {
	if b.target.GetCaPem() != "" {
		return nil
	}
	certified := each.Where(b.requests, func(r *request) bool { return r.GetCertificate() != nil })
	someFits := slices.ContainsFunc(certified, func(r *request) bool { return b.flawOf(r.GetCertificate()) == "" })
	someIsCurrent := slices.ContainsFunc(certified, func(r *request) bool { return !b.hasExpired(r.GetCertificate()) })
	for _, same := range each.GroupBy(certified, func(r *request) string { return r.GetCertificate().GetFingerprint() }) {
		if c := same.Items[0].GetCertificate(); someFits && b.flawOf(c) != "" || someIsCurrent && b.hasExpired(c) {
			odd = append(odd, same.Items)
		}
	}
	return odd
}

func (b *balancer) flawOf(c *pb.Certificate) string {
	const mostListed = 32 // A certificate may have more names than its summary.
	names := x509.Certificate{DNSNames: c.GetNames(), IPAddresses: each.Map(c.GetAddresses(), net.ParseIP)}
	switch {
	case b.hasExpired(c):
		return "has expired"
	case names.VerifyHostname(b.target.Host) != nil && max(len(c.GetNames()), len(c.GetAddresses())) < mostListed:
		return "is not for " + b.target.Host
	default:
		return ""
	}
}

func (s *scene) hasExpired(c *pb.Certificate) bool {
	return c.GetNotAfter() != nil && s.Report.GetStarted().AsTime().After(c.GetNotAfter().AsTime())
}

// expiredAPIs finds the APIs that have no current certificate to compare with. A name that all of them
// lack proves nothing, since clients may call by another, as OpenShift's do.
func expiredAPIs(c *check.Case, s *scene) (found []*finding.Finding) {
	expired := each.Where(s.visits, func(v visit) bool {
		return v.target.GetKubernetesApi() && !v.target.Excused && v.target.GetCaPem() == "" && s.hasExpired(v.GetExchange().GetCertificate())
	})
	for _, api := range each.GroupBy(unexplained(c, expired), func(v visit) string { return v.target.HostPort() }) {
		found = append(found, &finding.Finding{
			Code: finding.TLSInvalid, Where: finding.Place{Ports: portsOf(api.Items)}, Visits: keysOf(api.Items),
			Message: fmt.Sprintf("the certificate of the API %s has expired", api.Key),
			Evidence: each.Distinct(api.Items, func(v visit) string {
				return "It is " + exchanges.DescribeCertificate(v.GetExchange().GetCertificate()) + "."
			}),
			Remedy: "Renew it on each API server, and restart those. If its dates are right, set the coordinator's clock.",
		})
	}
	return found
}
