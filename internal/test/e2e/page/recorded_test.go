package page

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/probemesh/probemesh/gen/probemesh/v1"
	"github.com/probemesh/probemesh/internal/test/lab"
)

// recording returns a run of the lab that package replay keeps.
func recording(t *testing.T, name string) *pb.Report {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := os.Open(filepath.Join("..", "..", "replay", "testdata", name+".json.gz"))
	check(err)
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	check(err)
	text, err := io.ReadAll(unpacked)
	check(err)
	report := new(pb.Report)
	check(protojson.Unmarshal(text, report))
	return report
}

// gallery shows many runs in one browser, which takes longer to start than they to load.
type gallery struct {
	browser
	lab *lab.Lab
}

func newGallery(t *testing.T) gallery {
	t.Helper()
	l := newLab(t)
	return gallery{open(t, l.Operator, "file://"+l.Dir+"/"+l.WriteFile("empty.html", "")), l}
}

// show runs a subtest on the page of a report, which is diagnosed first.
func (g gallery) show(name string, report *pb.Report, look func(b browser)) {
	g.t.Run(name, func(t *testing.T) {
		b := browser{t, g.ctx}
		b.do(desktop, chromedp.Navigate(saved(t, g.lab, name+".html", report)))
		look(b)
	})
}

func (g gallery) replay(name string, look func(b browser)) { g.show(name, recording(g.t, name), look) }

const (
	firstFinding = "#findings .finding h3 button"
	shownNetwork = "#networks [aria-pressed=true]"
)

// pasted returns what the clipboard holds.
func (b browser) pasted() string {
	b.t.Helper()
	evaluate[bool](b, `document.body.appendChild(document.createElement("textarea")).focus(), true`)
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}}); err != nil {
		b.t.Fatal(err)
	}
	return evaluate[string](b, `(field => (field.remove(), field.value))(document.activeElement)`)
}

func TestWhatThePageShowsOfEachCheck(t *testing.T) {
	g := newGallery(t)

	g.replay("pods-forward-chains", func(b browser) {
		b.await(shownNetwork, "pod network", "6 affected")
		b.activate(firstFinding)
		b.await("#cell .steps", "out flannel.1", "inside 8472/", "→ 198.51.100.1", "in flannel.1", "lost on n1", "IP_INADDRERRORS", "net.ipv4.ip_forward is off")
		b.shoot("pods")
		b.find("198.19.131.2")
		b.await("#cell", "→ n3", "chain FORWARD: reject")
	})

	g.replay("nodes-with-stale-service-rules-or-none", func(b browser) {
		b.await("#services", "ClusterIP", "198.19.64.20", "service-rules")
		b.lacks("#endpoints", "ClusterIP")
		b.activate("[data-action=pods]")
		b.find("n2")
		b.await("#cell", "pod → pod", "pod → node", "Passed.")
		b.shoot("services")
	})

	podless := recording(t, "nodes-with-stale-service-rules-or-none")
	podless.GetNodes()[1].GetProbePod().Host = nil
	g.show("a-node-without-a-probe-pod", podless, func(b browser) {
		b.activate("[data-action=pods]")
		b.find("n2")
		b.await("#spoken", "n2", ": unchecked")
	})

	g.replay("two-masters-behind-a-firewall", func(b browser) {
		b.await("#vips", "198.51.100.100 is held by n1, n2", "at once", "eth0 02:00:5e:10:00:06", "router ID 51, priority 255, multicast", "priority 100")
		b.shoot("vips")
	})
	g.replay("stale-entry-after-a-failover", func(b browser) {
		b.await("#vips h3", "held by n2")
		b.await("#vips tr:last-child", "n3", "02:00:5e:10:00:0a (n2)", "02:00:5e:10:00:06 (n1)")
	})

	g.replay("a-dead-link-below-a-spine", func(b browser) {
		b.await(".suspects", "after hop 2", "198.19.102.10", "64 of 64 packets lost")
		b.activate(firstFinding)
		b.await(".ways .suspect", "198.19.102.10")
		b.await(".ways", "not seen again")
		b.lacks(".ways .suspect", "198.19.1.254")
		b.shoot("hops")
	})

	g.replay("a-slow-slave", func(b browser) {
		b.await("#rates tr:has(.rate.failed)", "n3 eth1", "1.92 Mbit/s", "expected 9.6 Mbit/s")
		b.lacks("#rates tr:has(.rate.failed)", "eth0")
		b.await(".remedy", "For n3: Check the cable")
		b.activate(firstFinding)
		b.shoot("rates")
	})

	g.replay("kernel-gives-its-own-reason", func(b browser) {
		b.activate(firstFinding)
		b.await("#cell", "The request is lost at the kernel of n2.", "TCP_MINTTL in tcp_v4_rcv", "n1 routes it", "dev eth0", "n2 gets it on")
		b.shoot("kernel")
	})

	g.replay("bond-lacp-slave-that-loses-what-it-sends", func(b browser) {
		b.activate(firstFinding)
		b.await("#cell .diagram", "slave")
		b.await("#cell dl", "bond0 > eth")
		b.await("#nodes", "802.3ad")
		b.shoot("bond")
	})

	g.replay("expected-node-is-missing", func(b browser) {
		b.await(shownNetwork, "1 node absent")
		b.find("n9")
		b.await("#cell", "Unchecked: n9 is missing.")
	})

	g.replay("what-stops-an-endpoint", func(b browser) {
		b.await("#endpoints", "tcp://198.51.100.1:5000", "refused", "service-absent", "route-conflict")
		b.lacks("#contents", "Pods", "Rates", "History")
		b.activate("#contents [data-value=endpoints]")
		b.wantFocusOn("#endpoints")
	})
}

func TestCommandsAreCopiedAsTheyStand(t *testing.T) {
	g, report := newGallery(t), recording(t, "pods-forward-chains")
	g.show("commands", report, func(b browser) {
		const third = "#findings .finding:nth-child(3) "
		var lines []string
		for _, command := range report.GetFindings()[2].GetCommands() {
			lines = append(lines, command.GetCommand())
		}
		want := strings.Join(lines, "\n")

		b.await(third+".block", "As root on n3")
		b.activate(third + "[data-action=copy]")
		b.await("#spoken", "Copied")
		b.wantFocusOn(third + "[data-action=copy]")
		if got := b.pasted(); got != want || want == "" {
			b.t.Errorf("the clipboard has %q, want %q", got, want)
		}
		b.click(third + "pre")
		b.lacks("#lit", "lit")

		b.t.Log("A page that came by plain HTTP has no clipboard, so the text is selected.")
		evaluate[bool](b, `delete Navigator.prototype.clipboard`)
		b.activate(third + "[data-action=copy]")
		b.await("#spoken", "Ctrl-C")
		if got := evaluate[string](b, `String(getSelection())`); got != want {
			b.t.Errorf("the selection is %q, want %q", got, want)
		}
	})

	g.replay("a-dead-link-below-a-spine", func(b browser) {
		b.activate("[data-action=copy]")
		b.await("#spoken", "Copied")
		if ticket := b.pasted(); !strings.Contains(ticket, "Captures on both hosts") || strings.Contains(ticket, "traceroute -n") {
			b.t.Errorf("the ticket is %q", ticket)
		}
		b.activate("[data-action=copy][data-value^=proof]")
		b.await("[data-action=copy][data-value^=proof]", "Copied")
		if commands := b.pasted(); !strings.Contains(commands, "\ntraceroute -n") || strings.Contains(commands, "Captures") {
			b.t.Errorf("the commands are %q", commands)
		}
		b.activate("[aria-expanded][data-value^=proof]")
		b.await(".block pre:not(.cut)", "traceroute")
	})
}

func TestNoFailedPathIsDrawnAsSound(t *testing.T) {
	g := newGallery(t)
	g.replay("black-hole-on-one-pair-of-many-broken", func(b browser) {
		b.focus("#map")
		b.press("nn")
		b.await("#cell", "n11 → n4", "The same cause shows in the other direction: n4 → n11", "is lost at the wire")
		b.shoot("reverse")
	})
	for _, name := range []string{
		"a-slow-slave", "bond-802-3ad-deaf-slave", "bond-both-ends-bonded-1", "duplicate-mac", "service-on-loopback", "a-blocked-range-is-tried-where-something-listens",
	} {
		g.replay(name, func(b browser) {
			const mostCells = 6
			b.focus("#map")
			for range mostCells {
				b.press("n")
				b.await("#cell", "→")
				if evaluate[bool](b, `!!document.querySelector("#cell:has(.diagram):not(:has(.stop.lost, .barred))")`) {
					b.t.Errorf("no loss is marked:\n%s", b.text("#cell"))
				}
			}
		})
	}
}

// collisions lists the labels of the drawings that overlap, that break a word or leave the window, and any sideways scrolling.
const collisions = `(() => {
	const texts = document.createTreeWalker(document.getElementById("cell"), NodeFilter.SHOW_TEXT), labels = [], faults = [];
	while (texts.nextNode()) {
		const text = texts.currentNode, range = new Range();
		range.selectNode(text);
		if (text.parentElement.closest(".diagram, .steps")) labels.push(...[...range.getClientRects()].map(box => ({text, box})));
		if (text.parentElement.matches(".diagram *") && !text.data.includes(" ") && range.getClientRects().length > 1) faults.push(text.data + " is broken");
	}
	const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
	labels.forEach((a, i) => labels.slice(0, i).forEach(b => a.text !== b.text && meet(a.box, b.box) && faults.push(a.text.data + " meets " + b.text.data)));
	if (labels.length === 0) faults.push("nothing is drawn");
	if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
	return faults;
})()`

func TestTheDrawingsFitAPhone(t *testing.T) {
	g := newGallery(t)
	for _, name := range []string{
		"bond-lacp-slave-that-loses-what-it-sends", "only-the-handshake-gets-through-on-the-host", "pods-forward-chains", "a-dead-link-below-a-spine",
		"two-masters-behind-a-firewall",
	} {
		g.replay(name, func(b browser) {
			b.do(phone)
			b.activate(firstFinding)
			b.await("#cell", "probe")
			if faults := evaluate[[]string](b, "%s", collisions); len(faults) > 0 {
				b.t.Error(faults)
			}
			b.shoot("phone-" + name)
		})
	}
}
