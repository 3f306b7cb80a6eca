package watch

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestAnotherHostReadsOnlyWithTLSAndThePassword(t *testing.T) {
	s := newSite(t, 1)
	donor := httptest.NewTLSServer(nil) // It lends its certificate, and a client that trusts it.
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	writePEM := func(name, kind string, der []byte) string {
		return s.WriteFile(name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	const password = "a-password-for-readers"
	server := s.Node(1).StartServer("--http-listen", ":9049", "--log-level", "debug", "--http-password-file", s.WriteFile("password", password+"\n"),
		"--http-cert-file", writePEM("cert.pem", "CERTIFICATE", donor.Certificate().Raw), "--http-key-file", writePEM("key.pem", "PRIVATE KEY", key))

	client := donor.Client()
	transport := client.Transport.(*http.Transport)
	transport.DialContext, transport.TLSClientConfig.ServerName = s.Operator.Dial, donor.Certificate().DNSNames[0]
	defer transport.CloseIdleConnections()
	for start, want := range map[string]int{
		"https://reader:" + password + "@": http.StatusOK,
		"https://reader:guess@":            http.StatusUnauthorized,
		"https://":                         http.StatusUnauthorized,
		"http://reader:" + password + "@":  http.StatusBadRequest,
	} {
		for _, path := range []string{"/", "/metrics", "/api/runs"} {
			response, err := client.Get(start + lab.Mgmt(1) + ":9049" + path)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			if response.StatusCode != want {
				t.Errorf("%s…%s: status %d, want %d", start, path, response.StatusCode, want)
			}
		}
	}
	if result := server.Stop().WantStatus(0); strings.Contains(result.Stderr, password) {
		t.Errorf("the log has the password:\n%s", result)
	}
}
