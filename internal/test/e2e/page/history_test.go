package page

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestTheHistoryAndItsComparisons(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2, 3)
	l.StartMesh()
	server := l.Operator.StartServer()
	ctl := l.Operator.Ctl("--server", "127.0.0.1")
	sound := ctl.Report("matrix", "--port", "6443").GetId()
	l.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	broken := ctl.Report("matrix", "--port", "6443").GetId()

	page := server.PageURL() + "/"
	b := open(t, l.Operator, page+"#run=&against=", "404")
	follow := func(fragment string) { b.do(chromedp.Navigate(page+"api/runs"), chromedp.Navigate(page+fragment)) }
	control := func(action, id string) string { return "[data-action=" + action + `][data-value="` + id + `"]` }
	b.await("#verdict", "✗", "FAIL")
	b.await("#history li:first-child", broken, "matrix", "changed", "n2's firewall rejects 6443/tcp")
	b.await("#history li:last-child", sound, "paths passed")

	t.Log("Showing the other run of a comparison keeps both, the earlier first.")
	b.activate(control("compare", sound))
	b.await("#diff", "earlier run "+sound, "later run "+broken, "Appeared", "As root on n2")
	b.shoot("history")
	b.activate(control("show", sound))
	b.await("#age", sound)
	b.await("#diff", "earlier run "+sound, "later run "+broken, "Appeared")
	b.wantFocusOn(control("show", sound))

	t.Log("A control that goes away leaves the focus nearby.")
	b.activate("[data-action=follow]")
	b.await("#age", broken)
	b.await("#diff", "That is the run shown.")
	b.wantFocusOn("#notice")

	t.Log("A link may name the runs in any order, and in any way.")
	follow("#run=" + sound + "&against=latest")
	b.await("#diff", "earlier run "+sound, "later run "+broken, "Appeared")
	follow("#run=" + sound + "&against=" + sound[:6])
	b.await("#diff", "That is the run shown.")
	follow("#run=zzz")
	b.await("#notice", "The run cannot be shown.", `"zzz"`)
}

// startProxy puts a reverse proxy before the host's server. While it has a stand-in, that answers.
func startProxy(t *testing.T, host *lab.Host, password string, standIn *atomic.Pointer[http.HandlerFunc]) string {
	t.Helper()
	var listener net.Listener
	target, err := url.Parse(lab.ServerURL)
	if err == nil {
		host.Do(func() { listener, err = net.Listen("tcp", "127.0.0.1:0") })
	}
	if err != nil {
		t.Fatal(err)
	}
	forward := &httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: host.Dial, DisableKeepAlives: true},
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target); r.Out.SetBasicAuth("reader", password) },
	}
	proxy := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := standIn.Load(); answer != nil {
			(*answer)(w, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	})}}
	proxy.Start()
	t.Cleanup(proxy.Close)
	return proxy.URL + "/"
}

func TestAProxysOwnPagesAreNotShown(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	l.StartMesh()
	server := l.Operator.StartServer()
	l.Operator.Ctl("--server", "127.0.0.1").Report("matrix", "--port", "6443")
	var standIn atomic.Pointer[http.HandlerFunc]
	b := open(t, l.Operator, startProxy(t, l.Operator, server.Password(), &standIn), "502")
	b.await("#verdict", "✓")

	for status, want := range map[int]string{http.StatusBadGateway: "A proxy in front of it answers with status 502.", http.StatusOK: "wants a login"} {
		standIn.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<html><body><h1>gateway</h1></body></html>")
		})))
		b.await("#notice", "The server cannot be reached.", want)
		b.lacks("#notice", "<")
		b.await("#verdict", "was PASS")
	}
	standIn.Store(nil)
	b.await("#verdict", "✓")
}
