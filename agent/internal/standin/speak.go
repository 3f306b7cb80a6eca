package standin

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

const (
	// replySize takes several segments, fills one of a jumbo frame, and fits TCP's first window.
	replySize = 10_000
	// mostRequest bounds what a stand-in reads from a client.
	mostRequest = 8 << 10
	name        = "probemesh stand-in"
)

// Answered reports whether an exchange got a stand-in's whole answer, and not another's in its place.
func Answered(x *pb.Exchange) bool {
	secured := x.GetHandshakeMicros() > 0 && x.GetCertificate().GetSubject() == "CN="+name
	return x.GetEnd() == pb.ExchangeEnd_EXCHANGE_END_ANSWERED && x.GetBytesReceived() >= replySize &&
		(secured || x.GetHttpStatus() == http.StatusServiceUnavailable)
}

// throwaway has a certificate that is for no name, and that nobody has reason to trust.
var throwaway = sync.OnceValues(func() (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	forExamples := asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 32473, 1} // RFC 5612
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Unix(0, 0), NotAfter: time.Unix(0, 0),
		ExtraExtensions: []pkix.Extension{{Id: forExamples, Value: make([]byte, replySize)}},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		MinVersion:   tls.VersionTLS12, SessionTicketsDisabled: true,
	}, err
})

// peeked is a connection that is read through a buffer.
type peeked struct {
	net.Conn
	buffer *bufio.Reader
}

func (p peeked) Read(data []byte) (int, error) { return p.buffer.Read(data) }

// speak answers one TLS handshake or HTTP request, and returns when the client has hung up: until
// then the kernel may have to send the answer again.
func speak(conn net.Conn) {
	const tlsHandshake = 0x16
	request := bufio.NewReader(io.LimitReader(conn, mostRequest))
	opening, err := request.Peek(1)
	switch {
	case err != nil:
	case opening[0] == tlsHandshake:
		var config *tls.Config
		if config, err = throwaway(); err == nil {
			err = tls.Server(peeked{conn, request}, config).Handshake()
		}
	case opening[0] == http.MethodGet[0]:
		_, err = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nServer: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%-*s",
			name, replySize, replySize, "This is a network check, and not the service.")
	default:
		return
	}
	if err == nil {
		_, _ = io.Copy(io.Discard, request) // It ends with the client's reset.
	}
}
