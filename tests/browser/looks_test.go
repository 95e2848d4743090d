package browser

import (
	"flag"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "play a longer scene, and keep a picture of each view in this `directory`")

var views = map[string]string{
	"overview":     "/",
	"clusterqueue": "/clusterqueues/training?range=6h",
	"localqueue":   "/namespaces/speech/localqueues/experiments?range=6h",
	"workload":     "/namespaces/speech/workloads/" + longName,
	"deleted":      "/namespaces/vision/workloads/retired",
	"search":       "/search?q=re",
	"system":       "/system",
	"armada":       "/armada",
	"armadaqueue":  "/namespaces/speech/armadaqueues/" + longName,
}

// faintText lists the texts whose contrast is under the 4.5 of WCAG's level AA. A canvas mixes the backgrounds.
const faintText = `(() => {
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true}), known = new Map();
	const luminance = (colors) => {
		if (!known.has(String(colors))) {
			for (const color of colors) canvas.fillStyle = color, canvas.fillRect(0, 0, 1, 1);
			const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
			known.set(String(colors), 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05);
		}
		return known.get(String(colors));
	};
	const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
	return [...document.body.querySelectorAll("*")].filter((e) => {
		if (![...e.childNodes].some((n) => n.data?.trim()) || !e.checkVisibility()) return false;
		const ratio = luminance([getComputedStyle(e)[e instanceof SVGElement ? "fill" : "color"]]) / luminance(behind(e));
		return Math.max(ratio, 1 / ratio) < 4.5;
	}).map((e) => e.textContent);
})()`

// inspect looks at the open page in both themes, and at phone width.
func (b *tab) inspect(name string) {
	b.t.Helper()
	for _, theme := range []string{"dark", "light"} {
		b.prefer(theme)
		b.want(faintText, "")
		b.photograph(name + "-" + theme)
	}
	b.resize(375, 700)
	if excess := b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"); excess != "0" {
		b.t.Errorf("%s is %s pixels too wide for a phone", name, excess)
	}
	b.photograph(name + "-phone")
	b.resize(1360, 900)
}

func (b *tab) photograph(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	check(b.t, err)
	check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
}
