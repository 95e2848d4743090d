package browser

import (
	"fmt"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"usher.dev/usher/libs/eventlog/logtest"
	armadapb "usher.dev/usher/proto/armada"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	"usher.dev/usher/services/visibility/visibilitytest"
)

const markup = "<img src=x onerror=alert(1)>"

// playArmada logs 1,000 queues, of which the first few have something to show.
func playArmada(log *logtest.Log) visibilitytest.Armada {
	armada := visibilitytest.Connect(log, "language", "speech", "vision")
	armada["legacy"] = &armadapb.Queue{Name: "legacy", PriorityFactor: 1}
	objects := []*logv1.Object{
		visibilitytest.Queue("speech", longName, visibilitytest.OnlyReport, visibilitytest.ManageAll),
		visibilitytest.Queue("language", "inference"), visibilitytest.Queue("vision", "inference"),
		visibilitytest.Queue("language", "legacy"), visibilitytest.Queue("robotics", "grasping"),
		visibilitytest.Queue("vision", "labelling", func(q *logv1.ArmadaQueue) { q.Definition, q.Defect = nil, "spec.priorityFactor must be at least 1" }),
	}
	for len(objects) < 1000 {
		objects = append(objects, visibilitytest.Queue("vision", fmt.Sprintf("project-%03d", len(objects))))
	}
	log.Observe(objects...)
	armada.Sync(log)

	log.Wait(time.Minute)
	delete(armada, "project-007")
	armada["inference"].PriorityFactor = 1
	edited := armada[longName]
	edited.Cordoned, edited.ResourceLimitsByPriorityClassName = true, nil
	edited.Labels["tier"], edited.Labels["note"] = markup, strings.Repeat("unbroken", 40)
	for i := range 4 {
		edited.Labels[fmt.Sprint("extra-", i)] = "yes"
	}
	armada.Sync(log)
	return armada
}

func followArmada(b *tab, log *logtest.Log, armada visibilitytest.Armada) {
	const rows = `document.querySelectorAll(".armada tbody tr").length + location.search`
	b.open("/armada")
	b.do(chromedp.Click(chromedp.CSS(`.picker [href*="NotReady"]`)))
	b.await(rows, "5?reason=NotReady")
	b.do(chromedp.Click(chromedp.CSS(`.armada [href*="` + longName + `"]`)))
	b.see("#drift", "cordoned")
	b.do(chromedp.Click(chromedp.CSS("#drift summary")))
	b.see("#drift", markup)

	log.Observe(visibilitytest.Queue("speech", longName, visibilitytest.ManageAll, func(q *logv1.ArmadaQueue) { q.Generation++ }))
	armada.Sync(log)
	log.Observe(visibilitytest.Link("connection refused", "language", "speech", "vision"))
	b.see("#notices", "connection refused")
	b.see("#changes li", "Repaired")
	b.want(`[document.querySelector("#drift"), document.querySelector("main img")]`, ",")
	b.photograph("armadaqueue-repaired")
}
