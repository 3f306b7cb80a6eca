package services

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// threeNodes returns a lab for a test that runs beside others.
func threeNodes(t *testing.T) *lab.Lab {
	t.Helper()
	t.Parallel()
	l := lab.New(t)
	l.Plain(1, 2, 3)
	return l
}

// certify returns a self-signed certificate for an address that takes several segments, and its PEM.
func certify(t *testing.T, address string, until time.Time) (*tls.Config, string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "api"}, NotAfter: until, IPAddresses: []net.IP{net.ParseIP(address)},
		EmailAddresses: slices.Repeat([]string{"padding@example.test"}, 200),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// serve runs a web server that knows no page, over TLS if there is a config.
func serve(t *testing.T, host *lab.Host, port uint16, config *tls.Config) {
	t.Helper()
	var listener net.Listener = host.Listen("0.0.0.0", port)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := &http.Server{Handler: http.NotFoundHandler(), ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It returns when the test ends.
	t.Cleanup(func() { server.Close() })
}

func wantNote(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !slices.ContainsFunc(report.GetNotes(), func(note string) bool { return strings.Contains(note, text) }) {
		t.Errorf("no note says %q:\n%s", text, report)
	}
}
