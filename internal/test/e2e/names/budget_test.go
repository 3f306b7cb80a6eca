package names

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestStalledEndpointIsSpared(t *testing.T) {
	l := lab.NewPlain(t, 12)
	lb := balancer(l)
	stalled, sound := lb.ServeTCP(8080), lb.ServeTCP(6443)
	at := "://" + lab.Data(100)

	report := l.StartMesh().Report("check", endpoints(l, "http"+at+":8080/a", "http"+at+":8080/b", "tcp"+at+":6443")...).
		WantErrors(lab.Finding{Code: "service-stalled", Port: "8080/tcp", Text: "left 21 more paths"}).
		WantPaths(lab.Paths{Passed: 12, Failed: 3, Unchecked: 21})
	wantText(t, shown(l, report, "text"), "the exchange was not tried: 3 exchanges in a row")
	if clients := stalled.Clients(); len(clients) != 6 {
		t.Errorf("want a connection and a follow-up from each of three callers, got %v", clients)
	}
	if clients := sound.Clients(); len(clients) > 12 {
		t.Errorf("want one connection from each caller, got %v", clients)
	}
}

func TestEveryCallerOfABlockedEndpointFails(t *testing.T) {
	l := lab.NewPlain(t, 12)
	lb := balancer(l)
	lb.Firewall(lab.Input).Drop(lab.TCP(6443))
	syns := lb.Firewall(lab.Input).Drop(lab.TCP(22))
	ctl := l.StartMesh()

	ctl.Report("check", append(endpoints(l, "tls://"+lab.Data(100)+":6443"), "--probe-timeout", "300ms")...).
		WantErrors(lab.Finding{Code: "network-block", Port: "6443/tcp"}).WantPaths(lab.Paths{Failed: 12})

	// The patience would allow many more.
	ctl.Report("check", append(endpoints(l, "{url: 'tcp://"+lab.Data(100)+":22', from: n1}"), "--probe-timeout", "3s")...).
		WantErrors(lab.Finding{Code: "network-block", Port: "22/tcp", Text: "no answer in 900ms"})
	if sent := syns.Packets(); sent != 1 {
		t.Errorf("the login port got %d SYNs, want one", sent)
	}
}

func TestEachNodesLoopbackIsItsOwnService(t *testing.T) {
	l := lab.NewPlain(t, 5)
	for k := 1; k <= 4; k++ {
		l.Node(k).ServeTCP(8080)
	}
	answer(t, l.Node(5), 8080, "ok")

	l.StartMesh().Report("check", append(endpoints(l, "http://127.0.0.1:8080"), "--probe-timeout", "400ms")...).
		WantErrors(lab.Finding{Code: "service-stalled"}).WantPaths(lab.Paths{Passed: 1, Failed: 4})
}

func TestOneCallerBehindABlackHole(t *testing.T) {
	l := lab.NewPlain(t, 12)
	lb := balancer(l)
	answer(t, lb, 80, strings.Repeat("x", 8000))
	lb.Link("eth0").NoOffload()
	lb.Port("eth0").FromHost().Drop(lab.To(lab.Data(1)), lab.LongerThan(1300))

	l.StartMesh().Report("check", endpoints(l, "http://"+lab.Data(100))...).
		WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n1"}).WantPaths(lab.Paths{Passed: 11, Failed: 1})
}

func TestReplyWithoutEndPassesForEveryCaller(t *testing.T) {
	l := lab.NewPlain(t, 12)
	var requests atomic.Int32
	serveHTTP(t, balancer(l), 80, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, "the first event")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})

	l.StartMesh().Report("check", endpoints(l, "http://"+lab.Data(100))...).WantPass().WantPaths(lab.Paths{Passed: 12})
	if got := requests.Load(); got > 12+8 {
		t.Errorf("got %d requests, want one from each caller and at most 8 follow-ups", got)
	}
}

// answer runs a web server with one page.
func answer(t *testing.T, host *lab.Host, port uint16, page string) {
	t.Helper()
	serveHTTP(t, host, port, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
}

func serveHTTP(t *testing.T, host *lab.Host, port uint16, handler http.HandlerFunc) {
	t.Helper()
	server := &httptest.Server{Listener: host.Listen("", port), Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
}
