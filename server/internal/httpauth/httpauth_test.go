package httpauth_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/probemesh/probemesh/server/internal/httpauth"
)

const password = "0123456789abcdef"

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// secured returns a door's secrets, and a client that trusts its certificate.
func secured(t *testing.T) (httpauth.Config, *http.Client) {
	t.Helper()
	donor := httptest.NewTLSServer(nil)
	t.Cleanup(donor.Close)
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return httpauth.Config{
		Address:      "127.0.0.1:0",
		CertFile:     write(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		KeyFile:      write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		PasswordFile: write(t, []byte("\xef\xbb\xbf"+password+"\r\n")),
	}, donor.Client()
}

func serve(t *testing.T, config httpauth.Config) *httpauth.Door {
	t.Helper()
	d, err := httpauth.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	fine := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	routes := httpauth.Routes{Health: http.NewServeMux(), Metrics: http.NewServeMux(), Page: fine}
	routes.Health.Handle("/healthz", fine)
	routes.Metrics.Handle("/metrics", fine)
	stopped := make(chan error)
	go func() { stopped <- d.Serve(t.Context(), routes, slog.New(slog.DiscardHandler)) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	return d
}

func wantStatus(t *testing.T, client *http.Client, url string, want int, alter func(*http.Request)) {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	request.RequestURI = ""
	alter(request)
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	if response.StatusCode != want {
		t.Errorf("%s %s: got %s, want %d", request.Method, url, response.Status, want)
	}
}

func asIs(*http.Request) {}

func basic(password string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth("anybody", password) }
}

func TestMetricsOnLoopbackNeedNothingButItsOwnName(t *testing.T) {
	url := serve(t, httpauth.Config{Address: "127.0.0.1:0", OwnPasswordDir: t.TempDir()}).URL() + "/metrics"
	wantStatus(t, http.DefaultClient, url, http.StatusOK, asIs)
	wantStatus(t, http.DefaultClient, url, http.StatusOK, func(r *http.Request) { r.Host = "localhost:8000" })
	wantStatus(t, http.DefaultClient, url, http.StatusMisdirectedRequest, func(r *http.Request) { r.Host = "rebound.example" })
	wantStatus(t, http.DefaultClient, url, http.StatusMethodNotAllowed, func(r *http.Request) { r.Method = http.MethodPost })
}

func TestOwnPasswordIsKeptOnlyWhileNoOtherUserCanKnowIt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(path string) error
		kept   bool
	}{
		"open to the group": {func(path string) error { return os.Chmod(path, 0o660) }, true},
		"open to all":       {func(path string) error { return os.Chmod(path, 0o644) }, false},
		"emptied":           {func(path string) error { return os.Truncate(path, 0) }, false},
		"a link": {func(path string) error {
			return errors.Join(os.Rename(path, path+".target"), os.Symlink(path+".target", path))
		}, false},
	} {
		d := serve(t, httpauth.Config{Address: "127.0.0.1:0", OwnPasswordDir: t.TempDir()})
		before, err := httpauth.ReadPassword(d.PasswordFile())
		if err := errors.Join(err, c.change(d.PasswordFile()), d.Reload()); err != nil {
			t.Fatal(err)
		}
		after, err := httpauth.ReadPassword(d.PasswordFile())
		if info, _ := os.Lstat(d.PasswordFile()); err != nil || (after == before) != c.kept || info.Mode() != 0o600 {
			t.Errorf("%s: kept: %t; mode %v; %v", name, after == before, info.Mode(), err)
		}
		wantStatus(t, http.DefaultClient, d.URL(), http.StatusOK, basic(after))
		wantStatus(t, http.DefaultClient, d.URL(), http.StatusUnauthorized, asIs)
	}
}

func TestPassword(t *testing.T) {
	config, client := secured(t)
	d := serve(t, config)
	wantStatus(t, client, d.URL()+"/healthz", http.StatusOK, asIs)
	wantStatus(t, client, d.URL()+"/metrics", http.StatusUnauthorized, asIs)
	wantStatus(t, client, d.URL()+"/healthz/../metrics", http.StatusUnauthorized, asIs)
	wantStatus(t, client, d.URL(), http.StatusUnauthorized, basic(password+"0"))
	wantStatus(t, client, d.URL(), http.StatusOK, basic(password))
	wantStatus(t, client, d.URL(), http.StatusOK, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+password) })

	for _, step := range []struct {
		content string
		works   string
	}{{"", password}, {password + "-new", password + "-new"}} {
		if err := os.WriteFile(config.PasswordFile, []byte(step.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := d.Reload(); (err != nil) != (step.content == "") {
			t.Errorf("reloading %q: %v", step.content, err)
		}
		wantStatus(t, client, d.URL(), http.StatusOK, basic(step.works))
	}
	wantStatus(t, client, d.URL(), http.StatusUnauthorized, basic(password))
}

func TestRefusals(t *testing.T) {
	for want, spoil := range map[string]func(*httpauth.Config){
		"open to other hosts": func(c *httpauth.Config) { c.Address, c.PasswordFile = ":0", "" },
		"the whole network":   func(c *httpauth.Config) { c.Address, c.CertFile, c.KeyFile = "0.0.0.0:0", "", "" },
		"go together":         func(c *httpauth.Config) { c.KeyFile = "" },
		"both in PEM":         func(c *httpauth.Config) { c.KeyFile = c.CertFile },
		"needs 16":            func(c *httpauth.Config) { c.PasswordFile = write(t, []byte("short")) },
		"several lines":       func(c *httpauth.Config) { c.PasswordFile = c.KeyFile },
		"write it like":       func(c *httpauth.Config) { c.Address = "9049" },
	} {
		config, _ := secured(t)
		spoil(&config)
		if _, err := httpauth.Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
