package simulation

import (
	"time"

	"usher.dev/usher/libs/state"
)

// offerFaults offers those that strike a process or the log. Those that strike a
// request, an append or a watch are the mishaps where each is sent.
func (w *world) offerFaults() {
	p := pick(w, w.processes)
	if p.fold != nil {
		w.offer(0.04*w.mood("crashes"), func() { w.say("%s is killed", p.name); p.crash() })
		w.offer(0.04*w.mood("lost locks"), func() { w.say("%s loses its locks", p.name); p.loseLocks() })
		w.offer(0.06*w.mood("freezes"), func() { w.say("%s freezes", p.name); p.frozen = true; p.loseLocks() })
		w.offer(0.02, func() {
			p.fold.Read(func(s *state.State) { w.log.snapshots = append(w.log.snapshots, w.log.encode(s)) })
		})
	}
	w.offer(0.01*w.mood("long pauses"), func() { w.pass(time.Duration(w.rand.Int64N(int64(30 * time.Second)))) })
	if w.uses.policy.PodsReady != nil {
		w.offer(0.1*w.mood("outages"), w.ingestOutage)
	}
	w.offer(0.004*w.mood("lost logs"), w.loseLog)
}

// ingestOutage holds ingest up wherever it is, for longer than pods have to get ready,
// while all else goes on. Its caches may go on too, as when only the log is out of its reach.
func (w *world) ingestOutage() {
	w.say("ingest is out")
	for _, wait := range []time.Duration{0, readyTimeout + time.Second} {
		w.pass(wait)
		for range 40 {
			for _, p := range w.processes {
				if p.service != "ingest" {
					p.offerWork()
				} else if p.fold != nil && !p.frozen {
					p.offerFeeds()
				}
			}
			w.offerControllers()
			w.offer(0.2, w.touchJob)
			w.choose()
		}
	}
	w.noteOutage()
	w.say("ingest is back")
}

// loseLog restores a backup of any age, or none. It grants what the real ingest waits for
// before a rebuild: that the old history's starts have landed, and that its caches are current.
func (w *world) loseLog() {
	w.stop()
	for len(w.late) > 0 {
		take(w, &w.late)()
	}
	length := w.rand.IntN(2) * w.rand.IntN(len(w.log.records)+1)
	w.say("the log is cut back to %d records", length)
	w.notePreemptionAcross("a lost log")
	w.log.rewind(length)
	w.rebuilding = true
}
