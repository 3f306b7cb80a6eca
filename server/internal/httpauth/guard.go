package httpauth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/probemesh/probemesh/internal/base/shell"
)

func (d *Door) guard(routes Routes) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		behind := routes.Page
		if has(routes.Metrics, r) {
			behind = routes.Metrics
		}
		openMetrics := has(routes.Metrics, r) && d.config.PasswordFile == ""
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "This server is read-only. Order runs with probemeshctl --server.", http.StatusMethodNotAllowed)
		case has(routes.Health, r):
			routes.Health.ServeHTTP(w, r)
		case d.secrets.Load().accept(passwordOf(r)), openMetrics && namesLoopback(r.Host):
			admit(r)
			behind.ServeHTTP(w, r)
		case openMetrics:
			http.Error(w, "Without the password, ask for this server as localhost or 127.0.0.1.", http.StatusMisdirectedRequest)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="probemesh", charset="UTF-8"`)
			http.Error(w, d.passwordAdvice(), http.StatusUnauthorized)
		}
	})
}

func has(routes *http.ServeMux, r *http.Request) bool {
	_, pattern := routes.Handler(r)
	return pattern != ""
}

func (d *Door) passwordAdvice() string {
	switch {
	case d.config.PasswordFile != "":
		return "Give the password of --http-password-file, with any user name or as a bearer token."
	case d.config.OwnPasswordDir == "":
		return "The server could not write a password anywhere. Start it with --data-dir or --http-password-file."
	default: // Only loopback gets here, and the file is private.
		return "Give the server's password, with any user name or as a bearer token. On its host, this prints it:\n" +
			"probemesh-server password --data-dir " + shell.Quote(d.config.OwnPasswordDir)
	}
}

func passwordOf(r *http.Request) string {
	if _, password, ok := r.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// namesLoopback keeps out a web site that has pointed its own name at the browser's loopback.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	addr, _ := netip.ParseAddr(name)
	return addr.IsLoopback() || strings.EqualFold(name, "localhost")
}
