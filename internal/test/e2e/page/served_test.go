package page

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/probemesh/probemesh/internal/test/lab"
)

const spec = `version: 1
rules:
  - {from: all, to: all, ports: [6443/tcp, 10250/tcp]}
`

func TestTheServedPageFollowsAFault(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2, 3, 4)
	l.StartMesh()
	server := l.Operator.StartServer("--spec", l.WriteFile("spec.yaml", spec), "--every", "2s", "--data-dir", "data")
	b := open(t, l.Operator, server.PageURL()+"/", "net::ERR_CONNECTION_", "net::ERR_EMPTY_RESPONSE")
	b.await("#verdict", "PASS")
	b.await("#age", " s ago")
	sound, link := b.text("#age code"), evaluate[string](b, "location.href")

	b.focus("#map")
	b.press(kb.ArrowDown + kb.ArrowRight + kb.ArrowRight)
	b.await("#cell", "n1 → n3", "Passed.")
	l.Node(3).Link("eth0").SetMAC("02:00:00:00:03:03")
	for _, k := range []int{1, 2, 4} {
		l.Node(k).Link("eth0").SetNeighbor(lab.Data(3), "02:00:00:00:03:03")
	}
	fault := l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443), lab.On("eth0"))
	b.await("#findings", "n3's firewall drops 6443/tcp")
	b.await("#cell", "n1 → n3")
	b.wantFocusOn("#map")
	b.click("#networks button:has(.failed)")
	b.await("#cell", "n1 → n3", "Failed:")

	compare := `[data-action=compare][data-value="` + sound + `"]`
	evaluate[bool](b, `document.querySelector(%q).focus(), true`, compare)
	b.press(kb.Enter)
	b.await("#diff", "Appeared: n3's firewall drops", "Meanwhile: n3 eth0 mac", "→ 02:00:00:00:03:03")
	b.shoot("served")

	fault.Remove()
	b.await("#verdict", "PASS")
	b.await("#diff", "Neither run has a finding.")
	b.wantFocusOn(compare)

	t.Log("A shared link stays on its run, and says so.")
	b.do(chromedp.Navigate(lab.ServerURL+"/api/runs"), chromedp.Navigate(link))
	b.await("#notice", "Not live.")
	if shown := b.text("#age code"); !strings.Contains(link, "run="+shown) {
		t.Errorf("%s shows the run %s", link, shown)
	}
	b.click("[data-action=follow]")
	b.await("#verdict", "✓")

	t.Log("A pass does not look current once the server is gone.")
	server.Stop()
	b.await("#notice", "The server cannot be reached.")
	b.await("#verdict", "was PASS")

	t.Log("Nor once it is back, and checks nothing.")
	l.Operator.StartServer("--data-dir", "data")
	b.await("#notice", "Stale.")
	b.await("#verdict", "was PASS")
}

func TestANarrowPassDoesNotStandForTheNetwork(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	l.StartMesh()
	l.Node(2).Firewall(lab.Input).Reject(lab.TCP(6443))
	server := l.Operator.StartServer()
	ctl := l.Operator.Ctl("--server", "127.0.0.1")
	ctl.Report("nodes")
	ctl.Report("matrix", "--port", "6443")
	last := ctl.Report("nodes").GetId()

	b := open(t, l.Operator, server.PageURL()+"/")
	b.await("#history", last)
	b.await("#verdict", "FAIL")

	for range 30 { // As many as the page lists.
		ctl.Report("nodes")
	}
	b.await("#notice", "Not the whole network.")
	b.await("#verdict", "was PASS")
}

func TestThePageTellsOfADamagedHistory(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2)
	l.StartMesh()
	server := l.Operator.StartServer("--data-dir", "data")
	ctl := l.Operator.Ctl("--server", "127.0.0.1")
	ctl.Report("matrix", "--port", "6443")
	b := open(t, l.Operator, server.PageURL()+"/")
	b.await("#verdict", "PASS")

	l.Operator.Must("dd", "if=/dev/zero", "of=data/history.db", "bs=4k", "count=2", "conv=notrunc")
	b.await("#damage", "may be missing", "data/history-aside-")
	b.await("#history", "Delete that file")
	b.await("#verdict", "✓")
	b.shoot("damaged")
}
