package door

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

func (d *Door) guard(open *http.ServeMux, guarded http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("X-Frame-Options", "DENY")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		_, openRoute := open.Handler(r)
		switch secrets := d.secrets.Load(); {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			w.Header().Set("Allow", "GET, HEAD")
			http.Error(w, "This server is read-only. Order runs with probemeshctl --server.", http.StatusMethodNotAllowed)
		case openRoute != "":
			open.ServeHTTP(w, r)
		case secrets.digest != nil && !secrets.accept(passwordOf(r)):
			w.Header().Set("WWW-Authenticate", `Basic realm="probemesh", charset="UTF-8"`)
			http.Error(w, "Give the password of --http-password-file, with any user name or as a bearer token.", http.StatusUnauthorized)
		case secrets.digest == nil && !namesLoopback(r.Host):
			http.Error(w, "Without --http-password-file, ask for this server as localhost or 127.0.0.1.", http.StatusMisdirectedRequest)
		default:
			admit(r)
			guarded.ServeHTTP(w, r)
		}
	})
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
