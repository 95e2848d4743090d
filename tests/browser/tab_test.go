package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"usher.dev/usher/tests/rig"
)

func findChromium(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), name)); err == nil {
			return path
		}
	}
	t.Fatal("there is no Chromium: run this through `hack/with browser`, or set CHROMIUM to its path")
	return ""
}

// startBrowser starts one with a tab. As root, chromedp turns off the sandbox, without which Chromium would not start.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// These spare the processor: no animation, and no renderers for the address bar or in reserve.
		chromedp.Flag("disable-smooth-scrolling", true), chromedp.Flag("force-prefers-reduced-motion", true),
		chromedp.Flag("disable-features", "Translate,BackForwardCache,SpareRendererForSitePerProcess,WebUIOmniboxPopup,WebUIOmniboxAimPopup"))
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	browser, _ := chromedp.NewContext(allocator)
	check(t, chromedp.Do(browser))
	t.Cleanup(func() { check(t, chromedp.Cancel(browser)) })
	return browser
}

// tab is the browser, for the length of one case.
type tab struct {
	t    *testing.T
	ctx  context.Context
	site string
}

// newTab fails the case if the console gets any message but those that have one of the expected texts.
// Exceptions, failed requests and violations of the content security policy all show there.
func newTab(browser context.Context, t *testing.T, site string, expected ...string) *tab {
	t.Helper()
	ctx, cancel := context.WithTimeout(browser, 2*rig.Patience)
	b := &tab{t, ctx, site}
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for m, err := range messages {
			if err != nil {
				return
			}
			surprise := m.Type != "debug"
			for _, text := range expected {
				surprise = surprise && !strings.Contains(m.Text, text)
			}
			if surprise {
				t.Errorf("the console has: %s (%s)", m.Text, m.URL)
			}
		}
	}()
	t.Cleanup(func() {
		b.do(chromedp.Navigate("about:blank"))
		cancel()
		<-done
	})
	b.resize(1360, 900)
	b.prefer("light")
	return b
}

func (b *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	check(b.t, chromedp.Do(b.ctx, actions...))
}

func (b *tab) resize(width, height int64) {
	b.t.Helper()
	scale := 1.0
	if *screenshots != "" {
		scale = 1.5
	}
	b.do(chromedp.EmulateViewport(width, height, chromedp.EmulateScale(scale)))
}

// prefer sets the system's theme.
func (b *tab) prefer(theme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
	})
	check(b.t, err)
}

// open waits for the page's panels too.
func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.site + path))
	b.await(`document.querySelectorAll(".loading").length`, "0")
}

func (b *tab) try(expression string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	value, err := b.try(expression)
	check(b.t, err)
	return value
}

func (b *tab) want(expression, value string) {
	b.t.Helper()
	if got := b.eval(expression); got != value {
		b.t.Errorf("%s is %q, want %q", expression, got, value)
	}
}

// await waits until an expression's value has that part.
func (b *tab) await(expression, part string) {
	b.t.Helper()
	rig.Eventually(b.t, fmt.Sprintf("%q in %s", part, expression), func() error {
		got, err := b.try(expression)
		if err == nil && !strings.Contains(got, part) {
			err = fmt.Errorf("it is %q", got)
		}
		return err
	})
}

// see waits until the element shows the text.
func (b *tab) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.readyState == "complete" && document.querySelector(%q).innerText`, selector), text)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// pressSlash sends one event, as a keyboard does. chromedp's would type the character even if the page prevents that.
func (b *tab) pressSlash() {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"})
	check(b.t, err)
}

// tabTo presses Tab until the focus is on a match, which must show it.
func (b *tab) tabTo(selector string) {
	b.t.Helper()
	for range 100 {
		if b.press(kb.Tab); b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			b.want("getComputedStyle(document.activeElement).outlineStyle", "solid")
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.await("document.activeElement.id", "token")
	b.press(token + kb.Enter)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
