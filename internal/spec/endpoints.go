package spec

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/base/secret"
)

var endpointKeys = []string{"from", "url", "ca", "status"}

func (r *reader) endpoint(f field) *pb.ExternalEndpoint {
	endpoint := &pb.ExternalEndpoint{From: []string{"all"}, Origin: f.Origin()}
	if f.IsScalar() {
		// A comma in a password must not make two URLs of its halves.
		if strings.Contains(f.Text(), "@") {
			f.text = f.Text()
		}
		endpoint.Url = one(r, f, endpointURL)
		return endpoint
	}
	o := r.object(f.Value, "an endpoint", endpointKeys)
	if from := filter(r, o.get("from"), selector); from != nil {
		endpoint.From = from
	}
	endpoint.Url = one(r, o.need("url", "tcp://registry.example:5000"), endpointURL)
	if scheme, _, _ := strings.Cut(endpoint.GetUrl(), ":"); o.get("ca").written && scheme != "tls" && scheme != "https" {
		r.fail(o.get("ca").Value, "ca: %s has no certificate to verify; use tls:// or https://, or remove ca", scheme)
	}
	endpoint.CaPem = one(r, o.get("ca"), r.authorities)
	if scheme, _, _ := strings.Cut(endpoint.GetUrl(), ":"); o.get("status").written && (scheme == "tcp" || scheme == "tls") {
		r.fail(o.get("status").Value, "status: %s has no status; use http:// or https://, or remove status", scheme)
	}
	endpoint.Statuses = filter(r, o.get("status"), httpStatus)
	return endpoint
}

func httpStatus(text string) (uint32, error) {
	const least, most = 200, 599
	n, err := strconv.ParseUint(text, 10, 32)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not an HTTP status; write a number from %d to %d, or a list such as [200, 401]", text, least, most)
	}
	return uint32(n), nil
}

// withoutCredentials hides what may be a user and a password.
func withoutCredentials(text string) string {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		return "..." + text[at:]
	}
	return text
}

// endpointURL never quotes the URL in an error, since it may hold a secret.
func endpointURL(text string) (string, error) {
	// A password with "/" or "#" in it would parse as a port and a path, so any "@" counts.
	if strings.Contains(text, "@") {
		return "", errors.New(`it has credentials, which reports would show; remove them, or write an "@" of the path as %40`)
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"tcp", "tls", "http", "https"}, u.Scheme) {
		return "", errors.New("want tcp://HOST:PORT, tls://HOST:PORT, or an http:// or https:// URL")
	}
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(u.Host, "[") {
		return "", errors.New("put an IPv6 address in brackets, as in tcp://[2001:db8::1]:5000")
	}
	isHTTP := strings.HasPrefix(u.Scheme, "http")
	if n, err := strconv.ParseUint(u.Port(), 10, 16); (err != nil || n == 0) && (u.Port() != "" || !isHTTP) {
		return "", fmt.Errorf("want a port from 1 to 65535, as in %s://HOST:5000", u.Scheme)
	}
	if !isHTTP {
		if strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
			return "", fmt.Errorf("%s:// takes no path; remove it, or use http:// or https://", u.Scheme)
		}
		u.Path = ""
	}
	u.Host = strings.ToLower(u.Host)
	return u.String(), nil
}

// authorities returns a file's certificates alone: a key that shares the file must not travel.
func (r *reader) authorities(path string) (string, error) {
	if strings.Contains(path, "-----BEGIN") || secret.HasKey(path) {
		return "", errors.New("want the name of a file; save the certificates in one beside the spec")
	}
	text, err := r.open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %q, which is taken relative to the spec: %w", path, err)
	}
	r.size += len(text)
	var kept strings.Builder
	for _, piece := range bytes.Split(text, []byte(beginCertificate))[1:] {
		// Decode wants lines without indentation.
		block, _ := pem.Decode(slices.Concat([]byte(beginCertificate+"\n"), trimLines(piece)))
		if block == nil || block.Type != "CERTIFICATE" {
			return "", fmt.Errorf("%q has a certificate that is cut short or damaged; export it again", path)
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "", fmt.Errorf("%q has a damaged certificate (%w); export it again", path, err)
		}
		kept.Write(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: block.Bytes}))
	}
	if kept.Len() == 0 {
		return "", fmt.Errorf("%q holds no certificate in PEM; give the file that has %q in it", path, beginCertificate)
	}
	return kept.String(), nil
}

const beginCertificate = "-----BEGIN CERTIFICATE-----"

func trimLines(text []byte) (trimmed []byte) {
	for line := range bytes.Lines(bytes.TrimSpace(text)) {
		trimmed = append(append(trimmed, bytes.TrimSpace(line)...), '\n')
	}
	return trimmed
}
