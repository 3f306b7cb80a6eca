package exchange

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/each"
)

// These bound what a service can put into a report.
const (
	mostNames   = 32
	longestText = 256
)

// clip also makes text valid UTF-8, without which a message cannot be sent.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), longestText)], "?") }

// examine sums up the first certificate of a chain, and verifies it if there are roots.
func (r Request) examine(chain []*x509.Certificate) *pb.Certificate {
	if len(chain) == 0 {
		return nil
	}
	leaf := chain[0]
	fingerprint := sha256.Sum256(leaf.Raw)
	summary := &pb.Certificate{
		Subject: clip(leaf.Subject.String()), Issuer: clip(leaf.Issuer.String()),
		Names:     each.Map(leaf.DNSNames[:min(len(leaf.DNSNames), mostNames)], clip),
		Addresses: each.Map(leaf.IPAddresses[:min(len(leaf.IPAddresses), mostNames)], net.IP.String),
		NotBefore: timestamp(leaf.NotBefore), NotAfter: timestamp(leaf.NotAfter),
		Fingerprint: hex.EncodeToString(fingerprint[:]),
	}
	if r.Roots != nil {
		var err error
		if summary.Verdict, err = r.verify(leaf, chain[1:], time.Now()); err != nil {
			summary.Error = clip(strings.TrimPrefix(err.Error(), "x509: "))
		}
	}
	return summary
}

// timestamp leaves out a date that JSON could not hold.
func timestamp(t time.Time) *timestamppb.Timestamp {
	if stamp := timestamppb.New(t); stamp.IsValid() {
		return stamp
	}
	return nil
}

func (r Request) verify(leaf *x509.Certificate, others []*x509.Certificate, now time.Time) (pb.CertificateVerdict, error) {
	options := x509.VerifyOptions{Roots: r.Roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, other := range others {
		options.Intermediates.AddCert(other)
	}
	_, err := leaf.Verify(options)
	switch _, unknown := errors.AsType[x509.UnknownAuthorityError](err); {
	case now.After(leaf.NotAfter):
		return pb.CertificateVerdict_CERTIFICATE_VERDICT_EXPIRED, err
	case now.Before(leaf.NotBefore):
		return pb.CertificateVerdict_CERTIFICATE_VERDICT_NOT_YET_VALID, err
	case unknown:
		return pb.CertificateVerdict_CERTIFICATE_VERDICT_UNKNOWN_AUTHORITY, err
	case err != nil:
		return pb.CertificateVerdict_CERTIFICATE_VERDICT_INVALID, err
	}
	err = leaf.VerifyHostname(r.serverName())
	if err != nil && !slices.ContainsFunc(r.Aliases, func(alias string) bool { return leaf.VerifyHostname(alias) == nil }) {
		return pb.CertificateVerdict_CERTIFICATE_VERDICT_WRONG_NAME, err
	}
	return pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID, nil
}
