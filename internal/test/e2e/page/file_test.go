package page

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/probemesh/probemesh/internal/test/lab"
)

// markup is as much as an agent takes for its name: no space, comma or colon.
const markup = `</script><img/src=x/onerror=alert(1)><!--"'&amp;{{run}}`

func TestTheFileOfALabRun(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2, 3, 4)
	l.Node(3).Firewall(lab.Input).Drop(lab.TCP(6443), lab.On("eth0"))
	l.Node(2).Port("eth0").ToHost().Drop(lab.From(lab.Data(1)), lab.TCPReply(10250))
	l.Node(4).StartAgent("--name", markup)
	l.StartMesh().Run("matrix", "--port", "6443,10250", "-o", "html=run.html").WantStatus(1)

	b := open(t, l.Operator, "file://"+filepath.Join(l.Dir, "run.html"))
	b.await("#verdict", "FAIL", "2 causes")
	b.await("#findings", "firewall-block", "network-block", "n3's firewall drops 6443/tcp", "→ ")
	b.await("#nodes", markup, lab.Data(4))
	if made := evaluate[int](b, `document.querySelectorAll("img").length`); made > 0 {
		t.Errorf("a name became %d elements", made)
	}

	t.Log("The keyboard's first stop leads to the first finding, and that lights only its own cells.")
	failed := len(b.painted("--failed"))
	b.press(kb.Tab + kb.Enter + kb.Tab + kb.Enter)
	b.wantFocusOn(`.finding button[aria-pressed=true]`)
	b.await("#lit", "3 paths lit")
	b.await("#cell", "The request is lost at the firewall of n3.", "chain input")
	if lit := len(b.painted("--failed")); lit == 0 || lit >= failed {
		t.Errorf("%d of %d failed pixels are lit", lit, failed)
	}
	b.shoot("markup")

	b.click(".finding:nth-child(2) ul")
	b.await("#cell", "n2 → n1", "The answer is lost at the wire.")

	t.Log("The map works by keys.")
	b.focus("#map")
	b.press(kb.ArrowLeft)
	b.await("#spoken", "n2 to "+markup+": pass")
	b.await("#cell", "Passed.")
	b.press(kb.Escape + "n")
	b.await("#spoken", markup+" to n3: fail")
	b.wantFocusOn("#map")

	t.Log("And by the pointer, one port at a time.")
	b.focus("#port")
	b.press("10250")
	first := b.painted("--failed")[0]
	b.do(chromedp.MouseClickXY(first.X+3, first.Y+3))
	b.await("#cell", "n2 → n1")
	if text := b.text("#cell .choices"); strings.Contains(text, "6443") {
		t.Errorf("another port is offered: %s", text)
	}
}

func TestRunsWithLittleToShow(t *testing.T) {
	l := newLab(t)
	l.Plain(1, 2, 3)
	ctl := l.StartMesh()
	ctl.Run("nodes", "-o", "html=run.nodes.html").WantStatus(0)
	ctl.Run("probe", "n1", "n2", "--port", "8472/udp", "-o", "html=run.probe.html").WantStatus(0)
	l.WriteFile("hosts.txt", "n1\nn2\nn3\nn9\n")
	ctl.Run("check", "--spec", l.WriteFile("spec.yaml", spec), "--inventory", "hosts.txt", "--wait", "0s", "-o", "html=run.check.html").WantStatus(1)

	files := "file://" + l.Dir + "/run."
	b := open(t, l.Operator, files+"nodes.html")
	b.await("#nodes", lab.Data(3))

	b.do(chromedp.Navigate(files + "probe.html"))
	b.click("#affected")
	b.await("#scale", "0 nodes")

	b.do(chromedp.Navigate(files + "check.html"))
	b.focus("#map")
	b.press("n")
	b.await("#cell", "Unchecked: n9 is missing.")
}
