package services

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// toFirstNode returns the flags that check a port of n1 from all other nodes, on one network.
func toFirstNode(l *lab.Lab, port, more string) []string {
	spec := fmt.Sprintf("version: 1\nrules:\n  - {from: all, to: n1, network: %s/24, ports: [%s]}\n%s", lab.Data(0), port, more)
	return []string{"-f", l.WriteFile("spec.yaml", spec)}
}

func wantReason(t *testing.T, report lab.Report, text string) {
	t.Helper()
	if !strings.Contains(report.String(), "unchecked: "+text) {
		t.Errorf("no path is unchecked because %q:\n%s", text, report)
	}
}

func TestStalledServiceIsSpared(t *testing.T) {
	l := lab.NewPlain(t, 13)
	service, login := l.Node(1).ServeTCP(8080), l.Node(1).ServeTCP(2222)
	ctl := l.StartMesh()

	// It is also an endpoint of all thirteen nodes.
	report := ctl.Report("check", toFirstNode(l, "8080/http", "endpoints: ['http://"+lab.Data(1)+":8080']\n")...).
		WantErrors(lab.Finding{Code: "service-stalled", Node: "n1", Port: "8080/http", Text: "left 9 more paths"}).
		WantPaths(lab.Paths{Failed: 3, Unchecked: 9 + 13})
	wantReason(t, report, "the exchange was not tried: 3 exchanges in a row")
	if requests := strings.Count(service.Received(), "GET /"); requests != 6 {
		t.Errorf("the service got %d requests, want one and a follow-up from each of three callers", requests)
	}

	report = ctl.Report("check", toFirstNode(l, "2222/http", "")...).WantPaths(lab.Paths{Unchecked: 12})
	wantReason(t, report, "the exchange timed out, and was not repeated to learn why: connections to 2222/tcp may be counted")
	if requests := strings.Count(login.Received(), "GET /"); requests != 3 {
		t.Errorf("the login port got %d requests, want one from each of three callers", requests)
	}
}

func TestSlowServiceGetsEveryCallerFewAtATime(t *testing.T) {
	l := lab.NewPlain(t, 13)
	var mu sync.Mutex
	var requests, open, mostOpen int
	count := func(change int) {
		mu.Lock()
		defer mu.Unlock()
		open += change
		requests, mostOpen = requests+max(change, 0), max(mostOpen, open)
	}
	server := &http.Server{ErrorLog: log.New(io.Discard, "", 0), ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			count(1)
			defer count(-1)
			<-time.After(300 * time.Millisecond) // the service's work
		})}
	listener := l.Node(1).Listen("", 8080)
	go func() { _ = server.Serve(listener) }() // It returns when the test ends.
	t.Cleanup(func() { server.Close() })

	l.StartMesh().Report("check", append(toFirstNode(l, "8080/http", ""), "--probe-timeout", "3s")...).WantPass().WantPaths(lab.Paths{Passed: 12})
	mu.Lock()
	defer mu.Unlock()
	if requests != 12 || mostOpen > 8 {
		t.Errorf("the service got %d requests and %d at once, want 12 and at most 8", requests, mostOpen)
	}
}

func TestBlackHolesWithinAndBeyondTheBudget(t *testing.T) {
	l := lab.NewPlain(t, 13)
	config, _ := certify(t, lab.Data(1), tomorrow)
	serve(t, l.Node(1), 6443, config)
	l.Node(1).Link("eth0").NoOffload()
	replies := l.Node(1).Port("eth0").FromHost()
	ctl, spec := l.StartMesh(), toFirstNode(l, "6443/tls", "")

	replies.Drop(lab.To(lab.Data(13)), lab.TCPReply(6443), lab.LongerThan(1300))
	ctl.Report("check", spec...).WantErrors(lab.Finding{Code: "mtu-blackhole", Text: "do not reach n13"}).WantPaths(lab.Paths{Passed: 11, Failed: 1})

	// Without its follow-up, a black hole looks like a stall.
	replies.Drop(lab.TCPReply(6443), lab.LongerThan(1300))
	report := ctl.Report("check", spec...).WantErrors(lab.Finding{Code: "mtu-blackhole", Node: "n1"}).WantPaths(lab.Paths{Failed: 8, Unchecked: 4})
	wantReason(t, report, "the exchange timed out, and was not repeated to learn why")
}
