// Package browser uses the dashboard in headless Chromium, as a person would.
package browser

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"usher.dev/usher/libs/eventlog/logtest"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility"
	"usher.dev/usher/services/visibility/access"
	"usher.dev/usher/tests/rig"
)

func TestDashboard(t *testing.T) {
	log, door := logtest.New(t), &gate{}
	r := startReplica(t, visibility.Config{Log: log.Config, Gate: door, PostgresURL: rig.Postgres(t)})
	if *screenshots == "" {
		play(log, 30*time.Minute, 10)
	} else {
		play(log, 7*time.Hour, 210)
	}
	armada := playArmada(log)
	r.await(fmt.Sprint("/api/v1/history/workloads?minSequence=", log.Sequence()))
	browser := startBrowser(t)

	t.Run("Looks", func(t *testing.T) {
		b := newTab(browser, t, r.url)
		for name, path := range views {
			b.open(path)
			b.want(`document.querySelector(".apology")?.innerText`, "undefined")
			b.inspect(name)
		}
	})
	t.Run("Keyboard", func(t *testing.T) { byKeyboard(newTab(browser, t, r.url)) })
	t.Run("Search", func(t *testing.T) { search(newTab(browser, t, r.url)) })
	t.Run("Theme", func(t *testing.T) { theme(newTab(browser, t, r.url)) })
	t.Run("Live", func(t *testing.T) { live(newTab(browser, t, r.url), log) })
	t.Run("Armada", func(t *testing.T) { followArmada(newTab(browser, t, r.url), log, armada) })
	t.Run("SignIn", func(t *testing.T) { signIn(newTab(browser, t, r.url, "status of 401"), door) })
	t.Run("Outages", func(t *testing.T) {
		empty := logtest.StartNATS(t)
		r := startReplica(t, visibility.Config{Log: empty, Gate: access.Open{}})
		b := newTab(browser, t, r.url, "net::ERR_")
		b.open("/")
		b.see("main", "Waiting to hear from the cluster")
		b.see("footer", "The log is empty")

		publish(t, empty, time.Now().Add(-50*time.Hour))
		b.see("#pulse", "Stale")
		b.see("#health", "The newest record is 2d2h old")
		b.inspect("stale")

		r.hangUp()
		b.see("#pulse", "Disconnected")
		b.see("#health", "Usher does not answer")
		publish(t, empty, time.Now().Add(time.Hour))
		r.listen()
		b.see("#pulse", "Live")
		b.want(`document.querySelector("#health").innerText`, "")
	})
}

func byKeyboard(b *tab) {
	b.open("/")
	b.press(kb.Tab)
	b.want("document.activeElement.innerText", "Skip to the content")
	b.press(kb.Enter)
	b.await("document.activeElement.id", "main")
	b.tabTo(`[href="/clusterqueues/training"]`)
	b.press(kb.Enter)
	b.see("figcaption", "48 nominal quota")

	b.tabTo(`.picker [href*="chart=cpu"]`)
	b.press(kb.Enter)
	b.see("figcaption", "384 nominal quota")
	b.want("[location.search, document.activeElement.innerText]", "?chart=cpu,cpu")
	b.tabTo(".plot")
	b.press(kb.Home + kb.ArrowRight)
	b.see("figcaption", b.eval(`document.querySelector(".when [data-values]").dataset.values.split("|")[1]`))
	b.do(chromedp.Evaluate[chromedp.Void]("history.back()"))
	b.see("figcaption", gpu)

	b.tabTo("#namespace")
	b.press("speech" + kb.Enter)
	b.await(`[...new Set([...document.querySelectorAll(".queue")].map((cell) => cell.innerText))].length + location.search`, "1?namespace=speech")
	b.tabTo(`#waiting [href*="` + longName + `"]`)
	b.press(kb.Enter)
	b.see("#verdict", "Not enough quota is free")
	b.see("#holders", "language/pretraining")
	b.see("#estimate", "within")
	b.see("#timeline", "Submitted")
}

func search(b *tab) {
	b.open("/system")
	b.pressSlash()
	b.press("vision/" + kb.Enter)
	b.see("h1", "“vision/”")
	b.see("#queues", "vision/experiments")
	b.see("#live", "vision/benchmarks")
	b.see("#deleted", "retired")
	b.do(chromedp.Click(chromedp.CSS("#deleted .name a")))
	b.see("#verdict", "no longer in the cluster")
	b.want(`[...document.querySelectorAll(".timeline b")].slice(-2).map((b) => b.innerText)`, "Finished,Deleted")
}

func theme(b *tab) {
	const background, light, dark = "getComputedStyle(document.body).backgroundColor", "rgb(244, 245, 248)", "rgb(13, 15, 20)"
	b.open("/system")
	b.want(background, light)
	b.do(chromedp.Click(chromedp.ID("theme")))
	b.want(background, dark)
	b.open("/workloads")
	b.want(background, dark)
	b.do(chromedp.Click(chromedp.ID("theme")))
	b.want(background, light)
	b.prefer("dark")
	b.want(background, dark)
}

func live(b *tab, log *logtest.Log) {
	const link = `document.querySelector('#waiting [href*="` + longName + `"]')`
	urgent := job(log, "speech", "experiments", "urgent", 16)
	urgent.GetWorkload().Priority = &logv1.Workload_PriorityValue{PriorityValue: 50}
	b.open("/clusterqueues/training?namespace=speech")
	log.Observe(urgent)
	b.see("#waiting tbody tr", "urgent")

	b.pressSlash()
	b.press("half typed")
	b.do(chromedp.Click(chromedp.CSS(".score summary")))
	b.eval(link + ".focus(), getSelection().selectAllChildren(" + link + ")")

	// Its row moves to the top, past the others.
	log.Change("speech", longName, func(w *logv1.Workload) { w.Priority = &logv1.Workload_PriorityValue{PriorityValue: 100} })
	b.see("#waiting tbody tr", longName)
	b.want("document.activeElement == "+link, "true")
	b.want("getSelection()", longName)
	b.want(`document.querySelector("#search").value`, "half typed")
	b.want(`document.querySelectorAll("details[open]").length`, "1")
	b.want("scrollY > 0", "true")
}

func signIn(b *tab, door *gate) {
	door.closed.Store(true)
	defer door.closed.Store(false)
	b.open("/clusterqueues/training?range=15m")
	b.see("main", "kubectl create token")
	b.signIn("wrong")
	b.see("#refusal", "does not accept that token")
	b.inspect("signin")
	b.signIn(speechToken)
	b.see("#user", "sam")
	b.want("[location.pathname, location.search, document.cookie]", "/clusterqueues/training,?range=15m,")
	b.see(".minis", "other tenants")
	b.want(`document.documentElement.outerHTML.match(/language|vision|robotics/)`, "null")
	b.inspect("tenant")
	b.eval(`fetch("/api/v1/system").then((response) => window.answered = response.status)`)
	b.await("window.answered", "401")

	door.expired.Store(true)
	b.see("#refusal", "Your token has expired")
	b.do(chromedp.Click(chromedp.CSS("#signout button")))
	b.await("location.pathname + '$'", "/$")
	door.expired.Store(false)
	b.open("/system")
	b.want(`[document.querySelector("h1").innerText, document.querySelector("#refusal")]`, "Sign in,")
}
