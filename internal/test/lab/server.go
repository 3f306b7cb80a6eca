package lab

import (
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/probemesh/probemesh/internal/transport/trust"
)

// ServerURL is where a server's own host finds its page, unless --http-listen says otherwise.
const ServerURL = "http://127.0.0.1:9049"

// StartServer starts probemesh-server on the host, asking the Seed, and waits until it listens.
// flags come last, so they override those.
func (h *Host) StartServer(flags ...string) *Process {
	l := h.lab
	l.t.Helper()
	server := h.Start(l.ServerPath(), slices.Concat([]string{"--token-file", trust.OperatorFile, "--mesh", l.Seed}, flags)...)
	server.daemon = true
	server.AwaitLog("msg=started")
	return server
}

// ServerURLWith is ServerURL with a password.
func ServerURLWith(password string) string {
	return strings.Replace(ServerURL, "//", "//reader:"+password+"@", 1)
}

var passwordFile = regexp.MustCompile(`password_file=(\S+)`)

// Password returns that of a server's page, from the file that its log names.
func (p *Process) Password() string {
	p.host.lab.t.Helper()
	p.AwaitLog("password_file=")
	return strings.TrimSpace(p.host.Must("cat", passwordFile.FindStringSubmatch(p.Log())[1]))
}

// PageURL is ServerURL with the password of this server.
func (p *Process) PageURL() string {
	p.host.lab.t.Helper()
	return ServerURLWith(p.Password())
}

// Get fetches a URL from the host, and returns the status and the body.
func (h *Host) Get(url string) (status int, body string) {
	h.lab.t.Helper()
	client := http.Client{Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get(url)
	h.check(err, "fetching %s", url)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	h.check(err, "reading %s", url)
	return response.StatusCode, string(text)
}
