package vips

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
	"math/big"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/base/each"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// backend is a web server whose behaviour a test can change.
type backend struct {
	status      atomic.Int32 // zero to hang
	certificate atomic.Pointer[tls.Certificate]
	server      *http.Server
}

// serve speaks TLS if there is a certificate.
func serve(t *testing.T, h *lab.Host, certificate *tls.Certificate) *backend {
	t.Helper()
	b := new(backend)
	b.status.Store(http.StatusOK)
	b.certificate.Store(certificate)
	b.server = &http.Server{ErrorLog: log.New(io.Discard, "", 0), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if status := b.status.Load(); status != 0 {
			w.WriteHeader(int(status))
			return
		}
		<-r.Context().Done()
	})}
	var listener net.Listener = h.Listen("", 6443)
	if certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return b.certificate.Load(), nil }})
	}
	go func() { _ = b.server.Serve(listener) }()
	t.Cleanup(func() { b.server.Close() })
	return b
}

// authority issues certificates that verify against ca.pem.
type authority struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey
}

func template(name string) *x509.Certificate {
	return &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
}

func newAuthority(l *lab.Lab) authority {
	a, root := authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}, template("ca")
	root.IsCA, root.BasicConstraintsValid = true, true
	a.root = must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key))))
	l.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})))
	return a
}

func (a authority) issue(addresses ...string) *tls.Certificate {
	return a.sign(template("api"), addresses)
}

func (a authority) issueExpired(addresses ...string) *tls.Certificate {
	leaf := template("api")
	leaf.NotAfter = leaf.NotBefore.Add(time.Minute)
	return a.sign(leaf, addresses)
}

func (a authority) sign(leaf *x509.Certificate, addresses []string) *tls.Certificate {
	leaf.IPAddresses = each.Map(addresses, net.ParseIP)
	return &tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, leaf, a.root, a.key.Public(), a.key))}, PrivateKey: a.key}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
