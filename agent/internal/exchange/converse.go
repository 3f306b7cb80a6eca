package exchange

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
)

var errForeign = errors.New("the answer is in another protocol")

// converse returns nil if the service answered in the protocol.
func (c *call) converse() error {
	switch c.request.Speech {
	case pb.Speech_SPEECH_UNSPECIFIED:
		return nil
	case pb.Speech_SPEECH_HTTP:
		return c.settle(c.get(c), "HTTP")
	case pb.Speech_SPEECH_TLS, pb.Speech_SPEECH_HTTPS:
		secured, err := c.shakeHands()
		// The path or the query may be a secret, which is not for a server that has failed to prove itself.
		disproved := c.account.GetCertificate().GetVerdict() > pb.CertificateVerdict_CERTIFICATE_VERDICT_VALID
		if err != nil || disproved || c.request.Speech == pb.Speech_SPEECH_TLS {
			return c.settle(err, "TLS")
		}
		return c.settle(c.get(secured), "TLS")
	default:
		return errors.ErrUnsupported
	}
}

// settle tells an answer that the client did not like from a failure to get one.
func (c *call) settle(err error, spoken string) error {
	remote, _ := errors.AsType[*net.OpError](err)
	switch heard := protocolOf(c.opening); {
	case err == nil:
		return nil
	case remote != nil && remote.Op == "remote error":
		c.account.TlsAlert = strings.TrimPrefix(remote.Err.Error(), "tls: ")
		return nil
	case heard != spoken && (heard != "" || len(c.opening) >= len("HTTP/")):
		c.account.SpokenInstead = heard
		return errForeign
	case c.broken != nil:
		return c.broken
	case c.account.GetStep() == pb.ExchangeStep_EXCHANGE_STEP_REQUEST:
		return errForeign
	default: // Such as a certificate that cannot be parsed. It did arrive.
		c.account.Error = clip(err.Error())
		return nil
	}
}

func protocolOf(opening []byte) string {
	for prefix, name := range map[string]string{"HTTP/": "HTTP", "SSH-": "SSH", "\x15\x03": "TLS", "\x16\x03": "TLS"} {
		if bytes.HasPrefix(opening, []byte(prefix)) {
			return name
		}
	}
	return ""
}

func (c *call) shakeHands() (*tls.Conn, error) {
	c.account.Step = pb.ExchangeStep_EXCHANGE_STEP_HANDSHAKE
	secured := tls.Client(c, &tls.Config{
		ServerName: c.request.serverName(),
		// The hello's random number is the first that is drawn. The keys come after it.
		Rand:       io.MultiReader(strings.NewReader(c.request.Label), rand.Reader),
		MinVersion: tls.VersionTLS10,
		// Without a post-quantum key the hello fits any link, so its loss is never a matter of size.
		CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521},
		// A bad certificate is a result to report.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			c.account.TlsVersion, c.account.Certificate = tls.VersionName(state.Version), c.request.examine(state.PeerCertificates)
			return nil
		},
	})
	if err := secured.Handshake(); err != nil {
		return nil, err
	}
	c.account.HandshakeMicros = c.elapsed()
	return secured, nil
}

func (c *call) get(conn io.ReadWriter) error {
	c.account.Step = pb.ExchangeStep_EXCHANGE_STEP_REQUEST
	host := net.JoinHostPort(c.request.serverName(), strconv.Itoa(int(c.request.Address.Port())))
	host = strings.TrimSuffix(host, map[pb.Speech]string{pb.Speech_SPEECH_HTTP: ":80", pb.Speech_SPEECH_HTTPS: ":443"}[c.request.Speech])
	_, sendErr := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: %s\r\nConnection: close\r\n\r\n",
		oneWord(cmp.Or(c.request.Path, "/")), oneWord(host), strings.TrimSuffix("probemesh/"+c.request.Label, "/"))
	// A service that has hung up may have said why.
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // Closing it would read on; the connection is reset instead.
	if err != nil {
		return errors.Join(err, sendErr)
	}
	c.account.Step, c.account.HttpStatus = pb.ExchangeStep_EXCHANGE_STEP_BODY, uint32(reply.StatusCode)
	_, err = io.Copy(io.Discard, io.LimitReader(reply.Body, mostBody))
	return err
}

// oneWord keeps an order from adding lines of its own to a request.
func oneWord(text string) string {
	return strings.NewReplacer(" ", "%20", "\r", "%0D", "\n", "%0A").Replace(text)
}
