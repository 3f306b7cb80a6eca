package page

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/vishvananda/netns"

	"github.com/probemesh/probemesh/internal/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

const (
	// shotsVariable names a folder for screenshots. Without it none are taken.
	shotsVariable = "PROBEMESH_SHOTS"
	patience      = time.Minute
)

var (
	credentials = regexp.MustCompile(`//[^/]*@`)

	desktop = chromedp.EmulateViewport(1360, 900)
	phone   = chromedp.EmulateViewport(390, 844)
)

// browser is Chromium on a lab host. It fails the test if the page asks for anything outside its
// home, or writes to the console.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newLab(t *testing.T) *lab.Lab {
	t.Helper()
	lab.Need(t, "chromium", "nsenter")
	return lab.New(t)
}

// open shows a URL. The console may have only lines that contain one of the tolerated texts.
func open(t *testing.T, host *lab.Host, url string, tolerated ...string) browser {
	t.Helper()
	var stack netns.NsHandle
	var err error
	host.Do(func() { stack, err = netns.GetFromPath("/proc/thread-self/ns/net") })
	nsenter, lookErr := exec.LookPath("nsenter")
	if err != nil || lookErr != nil {
		t.Fatal(err, lookErr)
	}
	t.Cleanup(func() { stack.Close() })

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.Flag("no-proxy-server", true),
		chromedp.StartTimeout(patience), chromedp.Env("HOME="+t.TempDir()), chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
			cmd.Path, cmd.Args = nsenter, append([]string{nsenter, fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), stack)}, cmd.Args...)
		}))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	b := browser{t, ctx}
	var reading sync.WaitGroup
	t.Cleanup(func() { closeTab(); stopBrowser(); reading.Wait() })

	console, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	reading.Go(func() {
		for message, err := range console {
			if err == nil && !slices.ContainsFunc(tolerated, func(text string) bool { return strings.Contains(message.Text, text) }) {
				t.Errorf("the console says: %s", message)
			}
		}
	})
	home := credentials.ReplaceAllString(url[:strings.LastIndex(url, "/")+1], "//")
	reading.Go(func() {
		for sent, err := range requests {
			if err == nil && !strings.HasPrefix(credentials.ReplaceAllString(sent.Request.URL, "//"), home) && sent.Request.URL != "data:," {
				t.Errorf("the page asked for %s", sent.Request.URL)
			}
		}
	})
	b.do(desktop, chromedp.Navigate(url))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b browser, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// text returns what the elements show, and what a screen reader is told of their pictures.
func (b browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, `[...document.querySelectorAll(%q)].map(e =>
		[e.innerText, ...[...e.querySelectorAll(".diagram")].map(d => d.ariaLabel)].join(" ")).join("\n")`, selector)
}

// await waits until the elements show each of the texts.
func (b browser) await(selector string, texts ...string) {
	b.t.Helper()
	deadline, tick := time.Now().Add(patience), time.Tick(50*time.Millisecond)
	for _, want := range texts {
		for !strings.Contains(b.text(selector), want) {
			if (<-tick).Before(deadline) {
				continue
			}
			if last := b.text(selector); !strings.Contains(last, want) { // On a busy machine one look can outlast the deadline.
				b.t.Fatalf("%s lacks %q:\n%s", selector, want, last)
			}
		}
	}
}

func (b browser) click(selector string) { b.t.Helper(); b.do(chromedp.Click(chromedp.CSS(selector))) }
func (b browser) focus(selector string) { b.t.Helper(); b.do(chromedp.Focus(chromedp.CSS(selector))) }
func (b browser) press(keys string)     { b.t.Helper(); b.do(chromedp.KeyEvent(keys)) }

// lacks fails if the elements show any of the texts.
func (b browser) lacks(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		if shown := b.text(selector); strings.Contains(shown, text) {
			b.t.Errorf("%s shows %q:\n%s", selector, text, shown)
		}
	}
}

// activate presses a control by the keyboard.
func (b browser) activate(selector string) { b.t.Helper(); b.focus(selector); b.press(kb.Enter) }

// find looks for a node on the map.
func (b browser) find(text string) {
	b.t.Helper()
	b.focus("#find")
	evaluate[bool](b, `document.activeElement.select(), true`)
	b.press(text + kb.Enter)
}

func (b browser) wantFocusOn(selector string) {
	b.t.Helper()
	if !evaluate[bool](b, `document.activeElement.matches(%q)`, selector) {
		b.t.Errorf("the focus is not on %s, but on %.200s", selector, evaluate[string](b, `document.activeElement.outerHTML`))
	}
}

// point is a place in the window.
type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

// painted returns where the map has exactly the colour of a CSS variable, in reading order.
func (b browser) painted(variable string) []point {
	b.t.Helper()
	return evaluate[[]point](b, `(() => {
		const canvas = document.getElementById("map"), hex = getComputedStyle(canvas).getPropertyValue(%q), points = [];
		canvas.scrollIntoView({block: "center"});
		const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d"), box = canvas.getBoundingClientRect();
		copy.drawImage(canvas, 0, 0);
		const wanted = parseInt(hex.slice(1) + "ff", 16), pixels = new DataView(copy.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
		for (let i = 0; i < pixels.byteLength / 4 && points.length < 10000; i++) {
			if (pixels.getUint32(4 * i) === wanted) points.push({x: box.x + i %% canvas.width, y: box.y + Math.floor(i / canvas.width)});
		}
		return points;
	})()`, variable)
}

// shoot saves the whole page in light and in dark.
func (b browser) shoot(name string) {
	b.t.Helper()
	folder := os.Getenv(shotsVariable)
	if folder == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
			b.t.Fatal(err)
		}
		evaluate[bool](b, `scrollTo(0, 0), true`)
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		if err == nil {
			err = os.WriteFile(filepath.Join(folder, name+"-"+scheme+".png"), picture, 0o644)
		}
		if err != nil {
			b.t.Fatal(err)
		}
	}
}
